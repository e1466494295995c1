"""This module reads labelled pairs with their reference texts."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

Authors = dict[str, list[list[str]]]  # Each author's texts, by work.


@dataclass(frozen=True)
class Problems:
    pairs: list[list[str]]
    labels: np.ndarray
    reference: list[str]
    authors: Sequence[list] = ()  # Of each pair, where they are known.

    def subset(self, mask: np.ndarray) -> "Problems":
        pairs, authors = (list(compress(each, mask)) for each in (self.pairs, self.authors))
        return replace(self, pairs=pairs, labels=self.labels[mask], authors=authors)


def rows(file: Path) -> list[dict]:
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def by_author(file: Path) -> Authors:
    works = defaultdict(lambda: defaultdict(list))
    for row in rows(file):
        works[row["author"]][row["work"]].append(row["text"])
    return {author: list(own.values()) for author, own in works.items()}


def read(folder: Path) -> Problems:
    truth = {row["id"]: row for row in rows(folder / "truth.jsonl")}
    pairs, file = rows(folder / "pairs.jsonl"), folder / "reference.jsonl"
    return Problems(
        [row["pair"] for row in pairs],
        np.array([truth[row["id"]]["same"] for row in pairs], int),
        [row["text"] for row in rows(file)] if file.exists() else [],
        [truth[row["id"]].get("authors") for row in pairs],
    )


def by_name(problems: Problems) -> dict[object, list[str]]:
    """Return each author's distinct texts."""
    found = defaultdict(dict)
    for pair, names in zip(problems.pairs, problems.authors, strict=True):
        for text, name in zip(pair, names, strict=True):
            found[name][text] = None
    return {name: list(own) for name, own in found.items()}
