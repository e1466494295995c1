"""Nights of a watch list, run in the current folder."""

import json
from pathlib import Path

import pandas as pd

from tests import corpora


class Nights:
    """Runs `raypan nightly --known`, each time on the next day."""

    def __init__(self, raypan, command):
        self.raypan, self.command, self.day = raypan, command, 0

    def __call__(self, *more, status=0):
        self.day += 1
        done = self.raypan(*self.command, "--date", f"2026-01-{self.day:02}", *more, status=status)
        self.said = done.err
        return json.loads(done.out or "{}")


def write(name, rows):
    return corpora.write_jsonl(Path(name), rows)


def published(batch=None):
    rows = pd.read_parquet("out").to_dict("records")
    return [row for row in rows if batch in (None, row["batch"])]


def current():
    """The current matches, by their pairs."""
    rows = pd.read_parquet("out/_current.parquet").to_dict("records")
    found = {(row["id"], row["candidate"]): row for row in rows}
    assert len(found) == len(rows)
    return found
