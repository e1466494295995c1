"""Texts of known authorship, and pairs drawn from them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import table_of
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class AuthoredText:
    key: int
    author: str
    work: str | None
    topic: str | None


def known_texts(corpus: Corpus) -> list[AuthoredText]:
    """The corpus's table of texts, or else what its pairs say of their authors. Sorted by key."""
    return known_in(corpus.known if len(corpus.known) else corpus.records)


def known_in(table: pa.Table) -> list[AuthoredText]:
    """A text's author comes from the first row that has the text."""
    found: dict[int, AuthoredText] = {}
    for row in table.filter(table["authors"].is_valid()).to_pylist():
        blank = [None] * len(row["texts"])
        columns = row["texts"], row["authors"], row["works"] or blank, row["topics"] or blank
        for key, author, work, topic in zip(*columns, strict=True):
            found.setdefault(key, AuthoredText(key, author, work, topic))
    return [found[key] for key in sorted(found)]


def by_source(texts: Iterable[AuthoredText]) -> dict[str, list[list[AuthoredText]]]:
    """Each author's texts, grouped by work; without works, by topic; without either, singly."""
    by_author: dict[str, list[AuthoredText]] = defaultdict(list)
    for text in texts:
        by_author[text.author].append(text)
    grouped = {}
    for author, own in sorted(by_author.items()):
        by_topic = not any(text.work for text in own) and len({text.topic for text in own}) > 1
        sources: dict[object, list[AuthoredText]] = defaultdict(list)
        for text in own:
            sources[(text.topic if by_topic else text.work) or text.key].append(text)
        grouped[author] = list(sources.values())
    return grouped


class PairSampler:
    """Draws positive pairs across works or topics, and negative pairs within a topic.

    Both kinds of pair draw evenly on the same authors, so an author says nothing of the label.
    """

    def __init__(self, texts: Sequence[AuthoredText]) -> None:
        authors = by_source(texts)
        if not authors:
            raise UserError(
                "this needs to know the authors: a table of text and author,"
                " or PAN's truth file with its authors"
            )
        if sum(len(sources) > 1 for sources in authors.values()) < 2:
            authors = by_source(
                AuthoredText(text.key, text.author, str(text.key), text.topic) for text in texts
            )
        self.authors = {name: sources for name, sources in authors.items() if len(sources) > 1}
        if len(self.authors) < 2:
            raise UserError(
                "too few authors: pairs of both kinds take two authors with two texts each, and"
                f" {len(self.authors)} of these {len(authors)} have that many"
            )
        self.names = list(self.authors)
        self._topics: dict[str | None, dict[str, list[AuthoredText]]] = defaultdict(dict)
        for name, sources in self.authors.items():
            for text in (text for source in sources for text in source):
                self._topics[text.topic].setdefault(name, []).append(text)
        self._writers = {topic: list(writers) for topic, writers in self._topics.items()}

    def same(
        self, rng: np.random.Generator, author: str | None = None
    ) -> tuple[AuthoredText, AuthoredText]:
        sources = self.authors[author or _pick(self.names, rng)]
        first, second = rng.choice(len(sources), 2, replace=False)
        return _pick(sources[first], rng), _pick(sources[second], rng)

    def different(
        self, rng: np.random.Generator, within_topic: bool = True
    ) -> tuple[AuthoredText, AuthoredText]:
        first = self.same(rng)[0]
        within_topic = within_topic and len(self._writers[first.topic]) > 1
        other = first.author
        while other == first.author:
            other = _pick(self._writers[first.topic] if within_topic else self.names, rng)
        if within_topic:
            return first, _pick(self._topics[first.topic][other], rng)
        return first, self.same(rng, other)[0]

    def draw(self, same: int, different: int, rng: np.random.Generator) -> pa.Table:
        pairs = [self.same(rng) for _ in range(same)]
        return records_of(pairs + [self.different(rng) for _ in range(different)])

    def balanced(self, count: int, rng: np.random.Generator) -> pa.Table:
        return self.draw(count // 2, count - count // 2, rng)


def records_of(pairs: Iterable[tuple[AuthoredText, AuthoredText]]) -> pa.Table:
    return table_of(
        [
            {
                "id": f"drawn-{number}-{first.key:x}-{second.key:x}",
                "texts": [first.key, second.key],
                "topics": [first.topic, second.topic],
                "authors": [first.author, second.author],
                "works": [first.work, second.work],
                "labels": [int(first.author == second.author)],
            }
            for number, (first, second) in enumerate(pairs)
        ]
    )


def _pick(options: Sequence[T], rng: np.random.Generator) -> T:
    return options[int(rng.integers(len(options)))]


def fitting_sample(corpus: Corpus, count: int, seed: int) -> Corpus:
    sample = corpus.sample(count, seeded_rng(seed, "fitting sample"))
    same = int(np.count_nonzero(sample.labels))
    if same in (0, len(sample)):
        hint = ". Raise model.sample" if len(sample) < len(corpus) else ""
        raise UserError(
            f"fitting takes pairs of both kinds, but {same} of the {len(sample)} training pairs"
            f" that it read have one author{hint}"
        )
    return sample
