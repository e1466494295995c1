"""The sets that the constants of `adapt` and of the stylometric model are tuned on.

None has a text of the test splits or of the genres that docs/results.md reports on.
"""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from raypan.utils.hashing import seeded_rng

_PAIRS, _REFERENCE = 600, 200

Authors = dict[str, list[list[str]]]  # Each author's texts, by work.


@dataclass(frozen=True)
class Problems:
    pairs: list[list[str]]
    labels: np.ndarray
    reference: list[str]


def rows(file: Path) -> list[dict]:
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def by_author(file: Path) -> Authors:
    works = defaultdict(lambda: defaultdict(list))
    for row in rows(file):
        works[row["author"]][row["work"]].append(row["text"])
    return {author: list(own.values()) for author, own in works.items()}


def problems(authors: Authors, name: str) -> Problems:
    """Half of the authors make the pairs, and the others are the reference."""
    rng = seeded_rng("development", name)
    names = list(rng.permutation([each for each, works in authors.items() if works[1:]]))
    asked, others = names[::2], names[1::2]

    def text(work: list[str]) -> str:
        return work[rng.integers(len(work))]

    def two_works(author: str) -> list[list[str]]:
        return [authors[author][n] for n in rng.choice(len(authors[author]), 2, replace=False)]

    labels, pairs = np.arange(_PAIRS) % 2, []
    for label in labels:
        first, second = rng.choice(asked, 2, replace=False)
        works = two_works(first) if label else [two_works(first)[0], two_works(second)[0]]
        pairs.append(list(map(text, works)))
    rest = [each for author in others for work in authors[author] for each in work]
    return Problems(pairs, labels, [rest[n] for n in rng.permutation(len(rest))[:_REFERENCE]])


def cut(authors: Authors, least: int, most: int) -> Authors:
    rng = seeded_rng("lengths", least, most)

    def piece(text: str) -> str:
        return text[: round(least * (most / least) ** rng.random())]

    return {name: [list(map(piece, work)) for work in own] for name, own in authors.items()}


def joined(authors: Authors, count: int) -> Authors:
    return {
        name: [["\n".join(w[0] for w in own[n : n + count])] for n in range(0, len(own) - 2, count)]
        for name, own in authors.items()
    }


def comments(folder: Path) -> Authors:
    """In a style-change document, the paragraphs between two changes are one author's."""
    found = {}
    for file in sorted(folder.glob("problem-*.txt")):
        changes = json.loads(file.with_name(f"truth-{file.stem}.json").read_text())["changes"]
        lines = zip(np.cumsum([0, *changes]), file.read_bytes().decode().split("\n"), strict=False)
        for number, run in groupby(lines, lambda each: each[0]):
            texts = [text for _, text in run]
            halves = " ".join(texts[: len(texts) // 2]), " ".join(texts[len(texts) // 2 :])
            if min(map(len, halves)) >= 500:
                found[f"{file.stem}/{number}"] = [[half] for half in halves]
    return found


def development_sets(data: Path) -> dict[str, Problems]:
    books = by_author(data / "gutenberg/validation/texts.jsonl")
    posts = by_author(data / "blogs/validation/texts.jsonl")
    sets = {
        "books, 1,000 characters": cut(books, 1000, 1000),
        "books, 4,000 characters": cut(books, 4000, 4000),
        "books, mixed lengths": cut(books, 500, 20_000),
        "blogs, one post": posts,
        "blogs, three posts": joined(posts, 3),
        "comments": comments(data / "pan23/hard/train"),
    }
    return {name: problems(authors, name) for name, authors in sets.items()}


def genres(data: Path) -> dict[str, Problems]:
    found = {}
    for folder in sorted((data / "genres").iterdir()):
        truth = {row["id"]: row["same"] for row in rows(folder / "truth.jsonl")}
        pairs = rows(folder / "pairs.jsonl")
        labels = np.array([truth[row["id"]] for row in pairs], int)
        reference = [row["text"] for row in rows(folder / "reference.jsonl")]
        found[folder.name] = Problems([row["pair"] for row in pairs], labels, reference)
    return found
