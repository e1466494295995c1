"""This module measures contenders in turn, so that a machine's drift cancels in their ratio."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median


@dataclass(frozen=True)
class Bench:
    """A bench holds the folders and options that every benchmark is given."""

    corpus: Path  # PAN 2020's layout: train, validation and test, each with a texts.jsonl.
    pan23: Path  # PAN 2023's levels.
    work: Path  # For inputs, models and outputs.
    runs: int
    gpu_only: bool = False  # Leaves out the CPU's row where there is one for each device.


@dataclass(frozen=True)
class Row:
    work: str
    against: str
    target: str
    ratios: Sequence[float] = ()  # One for each turn. Without any, it was not measured.
    detail: str = ""

    def cells(self) -> list[str]:
        measured = "not measured"
        if ratios := self.ratios:
            measured = f"{median(ratios):.3g} ({min(ratios):.3g} to {max(ratios):.3g})"
        return [self.work, self.against, self.target, measured, self.detail]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turn(runs: int, *contenders: Callable[[], object]) -> list[list[float]]:
    """Return each contender's seconds in each turn."""
    turns = [[seconds(each) for each in contenders] for _ in range(runs)]
    return [list(own) for own in zip(*turns, strict=True)]


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    return [first / second for first, second in zip(above, below, strict=True)]
