"""How long a worker is blocked on its data loader."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch

from raypan.training import distributed

T = TypeVar("T")


@dataclass
class StepTimer:
    """Adds up the seconds of waiting and of stepping, without validations and checkpoints."""

    first: float = 0  # For the first batch, with the loader's start. It is not in `waited`.
    waited: float = 0
    stepped: float = 0

    @property
    def seconds(self) -> float:
        return self.waited + self.stepped

    def timed(self, loader: Iterable[T]) -> Iterator[T]:
        asked = time.monotonic()
        for number, item in enumerate(loader):
            if number:
                self.waited += time.monotonic() - asked
            else:
                self.first = max(self.first, time.monotonic() - asked)
                distributed.wait_for_all()  # Or another worker's first wait would count as a step.
            yield item
            asked = time.monotonic()

    @contextmanager
    def stepping(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.stepped += time.monotonic() - started

    def since(self, earlier: "StepTimer") -> "StepTimer":
        return StepTimer(self.first, self.waited - earlier.waited, self.stepped - earlier.stepped)

    def worst(self, device: torch.device) -> dict[str, float]:
        """Return the longest waits of any worker. Every worker must call it."""
        share = self.waited / (self.seconds or 1)
        share, first = distributed.largest([share, self.first], device)
        return {"data_wait": round(share, 5), "first_batch_seconds": round(first, 2)}
