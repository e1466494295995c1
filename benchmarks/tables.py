"""Folders of many small tables, whose cost must grow no faster than their number."""

import csv
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks import inputs
from benchmarks.commands import raypan
from benchmarks.measure import Bench, Row, ratios
from raypan.seeds import stream

_COUNTS = (1_000, 10_000, 100_000)
_CHARACTERS = 600


def _folder(bench: Bench, count: int) -> Path:
    """Each table is one pair, and no text occurs twice."""
    folder = bench.work / f"tables-{count}"
    if folder.exists():
        return folder
    texts, rng = inputs.texts_of(bench.corpus / "test"), stream("tables")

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
    """In one process and with the cheapest model, so that little else hides the files' cost."""
    model = bench.work / "tetragram"
    if not (model / "metrics.json").exists():
        data = inputs.first_pairs(bench.corpus / "train", bench.work, 400)
        settings = f"data.train={data}", "data.split.method=pairs", f"output={model}"
        raypan(bench.work, "train", "verification/tetragram", *settings)
    job = *command, "-m", model / "model", "-o", "out", "--local"
    folders = [_folder(bench, count) for count in _COUNTS]
    turns = [
        [raypan(bench.work, *job, "-i", each).seconds for each in folders]
        for _ in range(bench.runs)
    ]
    for (few, below), (many, above) in pairwise(
        zip(_COUNTS, zip(*turns, strict=True), strict=True)
    ):
        work = f"{command[0]} on {many:,} tables: time"
        detail = f"{median(above):.1f} and {median(below):.1f} s"
        yield Row(work, f"{few:,}", "At most 11", ratios(above, below), detail)


BENCHMARKS = {
    "tables": lambda bench: small_tables(bench, "score"),
    "tables-nightly": lambda bench: small_tables(bench, "nightly", "--settle=0"),
}
