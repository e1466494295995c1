"""This module reads texts with their authors, for the benchmarks of attribution and grouping."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.common.problems import Authors, by_author, rows
from raypan.utils.hashing import seeded_rng

_MOST_WORKS, _REFERENCE = 12, 200


@dataclass(frozen=True)
class Authored:
    texts: list[str]
    authors: np.ndarray  # Numbers from 0. Where it is known, in order of time.
    reference: list[str]

    @classmethod
    def of(cls, texts: dict[str, object], reference: list[str]) -> "Authored":
        numbers: dict[object, int] = {}
        authors = [numbers.setdefault(name, len(numbers)) for name in texts.values()]
        return cls(list(texts), np.array(authors), reference)

    def of_author(self, author: int, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(np.flatnonzero(self.authors == author))


def genres(data: Path) -> dict[str, Authored]:
    """Return the genres that name their authors."""
    found = {}
    for folder in sorted((data / "genres").iterdir()):
        authors = {row["id"]: row.get("authors") for row in rows(folder / "truth.jsonl")}
        if all(authors.values()):
            pairs = rows(folder / "pairs.jsonl")
            sides = (zip(row["pair"], authors[row["id"]], strict=True) for row in pairs)
            reference = [row["text"] for row in rows(folder / "reference.jsonl")]
            found[folder.name] = Authored.of(dict(each for two in sides for each in two), reference)
    return found


def long_books(data: Path) -> Authored:
    """Return excerpts of the default model's own kind, by authors that it has not seen."""
    test, train = (by_author(data / f"gutenberg/{name}/texts.jsonl") for name in ("test", "train"))
    return _excerpts(test, train, 20_000, 20_000)


def _excerpts(
    authors: Authors, others: Authors, least: int, most: int, pieces: int = 1
) -> Authored:
    """Some pieces of each work. The reference has one of each of the first works of `others`."""
    rng = seeded_rng("excerpts", least, most)

    def excerpts(work: list[str], count: int) -> list[str]:
        text, size = " ".join(work), round(least * (most / least) ** rng.random())
        starts = rng.permutation(max(len(text) // size, 1))[:count] * size
        return [text[start : start + size] for start in starts]

    works = [(name, work) for name, own in authors.items() if own[1:] for work in own[:_MOST_WORKS]]
    texts = {text: name for name, work in works for text in excerpts(work, pieces)}
    reference = [excerpts(work, 1)[0] for own in others.values() for work in own[:2]]
    return Authored.of(texts, reference[:_REFERENCE])
