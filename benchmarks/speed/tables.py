"""These benchmarks check that the cost of many small tables grows no faster than their number."""

import csv
import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.speed import inputs
from benchmarks.speed.commands import raypan
from benchmarks.speed.measure import Bench, Row, ratios
from raypan.utils.hashing import seeded_rng

_COUNTS = (1_000, 10_000, 100_000)
_CHARACTERS = 600


def _folder(bench: Bench, count: int) -> Path:
    """Each table is one pair, and no text occurs twice."""
    folder = bench.work / f"tables-{count}"
    if folder.exists():
        return folder
    texts, rng = inputs.texts_of(bench.corpus / "test"), seeded_rng("tables")

    def passage(number: int) -> str:
        text = texts[rng.integers(len(texts))]["text"]
        start = rng.integers(len(text) - _CHARACTERS)
        return f"{text[start : start + _CHARACTERS]} {number}"

    with inputs.making(folder) as draft:
        for number in range(count):
            with (draft / f"{number:06}.csv").open("w", newline="", encoding="utf-8") as file:
                row = number, passage(number), passage(-number)
                csv.writer(file).writerows([("id", "text1", "text2"), row])
    return folder


def small_tables(bench: Bench, *command: str) -> Iterator[Row]:
    """Time a command in one process with the cheapest model, so that the files' cost shows."""
    model = bench.work / "tetragram"
    if not (model / "metrics.json").exists():
        data = inputs.first_pairs(bench.corpus / "train", bench.work, 400)
        settings = f"data.train={data}", "data.split.method=pairs", f"output={model}"
        raypan(bench.work, "train", "verification/tetragram", *settings)
    job = *command, "-m", model / "model", "-o", "out", "--local"
    folders = [_folder(bench, count) for count in _COUNTS]
    turns = [[_costs(bench, *job, "-i", each) for each in folders] for _ in range(bench.runs)]
    for kind in turns[0][0]:
        by_count = ([turn[n][kind] for turn in turns] for n in range(len(_COUNTS)))
        for (few, below), (many, above) in pairwise(zip(_COUNTS, by_count, strict=True)):
            work = f"{command[0]} on {many:,} tables: {kind}"
            detail = f"{median(above):.1f} and {median(below):.1f} s"
            yield Row(work, f"{few:,}", "At most 11", ratios(above, below), detail)


def _costs(bench: Bench, *arguments: object) -> dict[str, float]:
    """Other programs on the machine add less to the CPU time than to the time."""
    before, cost, after = os.times(), raypan(bench.work, *arguments), os.times()
    user = after.children_user - before.children_user
    return {"time": cost.seconds, "CPU time": user + after.children_system - before.children_system}


BENCHMARKS = {
    "tables": lambda bench: small_tables(bench, "score"),
    "tables-nightly": lambda bench: small_tables(bench, "nightly", "--settle=0"),
}
