"""Hashes of one side of a split, to find what it shares with the other side."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import chunks

CHARACTERS_READ = 250_000_000  # From each side. A larger one is sampled.
SHORTEST_PARAGRAPH = 100  # In characters. Anyone may write a shorter one by chance.
_LONGEST_PARAGRAPH = 1000
_BATCH_CHARACTERS = 8_000_000


@dataclass(frozen=True)
class Contents:
    """The authors of a corpus, and the hashes of its texts, records and paragraphs."""

    authors: set[str]
    texts: np.ndarray
    records: dict[tuple[int, ...], list[tuple[int, ...]]]  # By texts, the labels of each copy.
    paragraphs: np.ndarray  # Of the texts that were read, end to end.
    paragraphs_in_text: np.ndarray

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        tables = corpus.records, corpus.known
        authors = {name for table in tables for name in flat(table, "authors") if name}
        keys = corpus.keys()
        hashes = [np.empty(0, np.int64)]
        counts: list[int] = []
        for texts in _sample(corpus, keys):
            each = [[key_of(paragraph) for paragraph in paragraphs(text)] for text in texts]
            hashes.append(np.array([key for own in each for key in own], np.int64))
            counts += map(len, each)
        return cls(authors, keys, _copies(corpus), np.concatenate(hashes), np.array(counts, int))

    def share_found_in(self, other: "Contents") -> np.ndarray:
        """Return, for each text that was read, the share of its paragraphs that `other` has."""
        sizes = self.paragraphs_in_text
        owners = np.repeat(np.arange(len(sizes)), sizes)
        found = np.bincount(owners, np.isin(self.paragraphs, other.paragraphs), len(sizes))
        return np.asarray(found / np.maximum(sizes, 1))


def paragraphs(text: str) -> Iterator[str]:
    """Yield the lines, or a long line's sentences: PAN's verification texts have no line breaks."""
    for line in text.split("\n"):
        for part in line.split(". ") if len(line) > _LONGEST_PARAGRAPH else (line,):
            if len(part := part.strip()) >= SHORTEST_PARAGRAPH:
                yield part


def _sample(corpus: Corpus, keys: np.ndarray) -> Iterator[list[str]]:
    """Take the texts with the lowest hashes, so that both sides tend to take a shared text."""
    lengths = corpus.store.lengths(keys).astype(np.int64)
    taken = np.cumsum(lengths) <= CHARACTERS_READ
    size = max(1, int(_BATCH_CHARACTERS * taken.sum() // max(lengths[taken].sum(), 1)))
    return map(corpus.store.texts, chunks(corpus.store.in_file_order(keys[taken]), size))


def _copies(corpus: Corpus) -> dict[tuple[int, ...], list[tuple[int, ...]]]:
    """A record read backwards, such as a swapped pair, is the same record."""
    found = defaultdict(list)
    columns = corpus.records["texts"].to_pylist(), corpus.records["labels"].to_pylist()
    for texts, labels in zip(*columns, strict=True):
        step = 1 if texts <= texts[::-1] else -1
        found[tuple(texts[::step])].append(tuple(labels[::step]))
    return dict(found)
