"""Texts of known authorship, and the pairs and pieces that are drawn from them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import SCHEMA, flat, sizes
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng

T = TypeVar("T")

MOST_TO_PAIR = 2000  # Texts, of which every pair is scored.


@dataclass(frozen=True, slots=True)
class AuthoredText:
    key: int
    author: str
    work: str | None
    topic: str | None


def known_texts(corpus: Corpus) -> list[AuthoredText]:
    """Return the corpus's texts with their authors, sorted by key.

    They come from its table of texts, or else from its pairs.
    """
    return known_in(corpus.known if len(corpus.known) else corpus.records)


def known_in(table: pa.Table) -> list[AuthoredText]:
    """Return the texts whose authors are known, each from the first row that has it."""
    table = table.filter(table["authors"].is_valid())
    keys, firsts = np.unique(flat(table, "texts"), return_index=True)

    def of_each(name: str) -> list[Any]:
        """Equal names share one string."""
        is_given = np.repeat(table[name].is_valid().to_numpy(), sizes(table))
        coded = pc.list_flatten(table[name]).combine_chunks().dictionary_encode()
        codes = np.full(len(is_given), -1)
        codes[is_given] = coded.indices.fill_null(-1)
        return list(np.array([*coded.dictionary.to_pylist(), None], object)[codes[firsts]])

    return list(map(AuthoredText, keys.tolist(), *map(of_each, ["authors", "works", "topics"])))


def by_source(texts: Iterable[AuthoredText]) -> dict[str, list[list[AuthoredText]]]:
    """Group each author's texts by work; without works, by topic; without either, singly."""
    by_author: dict[str, list[AuthoredText]] = defaultdict(list)
    for text in texts:
        by_author[text.author].append(text)
    grouped = {}
    for author in sorted(by_author):
        own = by_author[author]
        if len(own) == 1:  # Most of PAN's authors.
            grouped[author] = [own]
            continue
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

    @cached_property
    def _topics(self) -> dict[str | None, dict[str, list[AuthoredText]]]:
        topics: dict[str | None, dict[str, list[AuthoredText]]] = defaultdict(dict)
        for name, sources in self.authors.items():
            for text in (text for source in sources for text in source):
                topics[text.topic].setdefault(name, []).append(text)
        return topics

    @cached_property
    def _writers(self) -> dict[str | None, list[str]]:
        return {topic: list(writers) for topic, writers in self._topics.items()}

    def same(
        self, rng: np.random.Generator, author: str | None = None
    ) -> tuple[AuthoredText, AuthoredText]:
        sources = self.authors[author or pick(self.names, rng)]
        first, second = two_below(len(sources), rng)
        return pick(sources[first], rng), pick(sources[second], rng)

    def different(
        self, rng: np.random.Generator, within_topic: bool = True
    ) -> tuple[AuthoredText, AuthoredText]:
        first = self.same(rng)[0]
        within_topic = within_topic and len(self._writers[first.topic]) > 1
        other = first.author
        while other == first.author:
            other = pick(self._writers[first.topic] if within_topic else self.names, rng)
        if within_topic:
            return first, pick(self._topics[first.topic][other], rng)
        return first, self.same(rng, other)[0]

    def balanced(self, count: int, rng: np.random.Generator) -> pa.Table:
        pairs = [self.same(rng) for _ in range(count // 2)]
        return records_of(pairs + [self.different(rng) for _ in range(count - len(pairs))])


def records_of(pairs: Iterable[tuple[AuthoredText, AuthoredText]]) -> pa.Table:
    texts = [text for pair in pairs for text in pair]
    sides = list(zip(texts[::2], texts[1::2], strict=True))

    def lists(name: str, values: list[Any], size: int = 2) -> pa.Array:
        kind, offsets = SCHEMA.field(name).type, np.arange(len(sides) + 1, dtype=np.int32) * size
        return pa.ListArray.from_arrays(offsets, pa.array(values, kind.value_type), kind)

    columns = {
        "id": [f"drawn-{n}-{one.key:x}-{other.key:x}" for n, (one, other) in enumerate(sides)],
        "texts": lists("texts", [text.key for text in texts]),
        "topics": lists("topics", [text.topic for text in texts]),
        "authors": lists("authors", [text.author for text in texts]),
        "works": lists("works", [text.work for text in texts]),
        "labels": lists("labels", [int(one.author == other.author) for one, other in sides], 1),
        "line": pa.nulls(len(sides), pa.int64()),
    }
    return pa.table(columns, SCHEMA)


def every_pair(known: pa.Table) -> pa.Table:
    """Return a labelled record for each pair of these texts, with the earlier text first."""
    ends = np.column_stack(np.triu_indices(len(known), 1))
    authors = np.unique(flat(known, "authors"), return_inverse=True)[1][ends]
    starts = np.arange(len(ends) + 1, dtype=np.int32)
    columns = {each.name: pa.nulls(len(ends), each.type) for each in SCHEMA} | {
        "id": pa.array(starts[1:]).cast(pa.string()),
        "texts": pa.ListArray.from_arrays(2 * starts, flat(known, "texts")[ends].ravel()),
        "labels": pa.ListArray.from_arrays(starts, np.equal(*authors.T).astype(np.int8)),
    }
    return pa.table(columns, SCHEMA)


def two_below(count: int, rng: np.random.Generator) -> tuple[int, int]:
    """Return what `rng.choice(count, 2, replace=False)` would, in less time."""
    first, second = _below(count - 1, rng), _below(count, rng)
    second = count - 1 if second == first else second
    return (first, second) if _below(2, rng) else (second, first)


def pick(options: Sequence[T], rng: np.random.Generator) -> T:
    return options[_below(len(options), rng)]


def shuffled(items: Sequence[T], rng: np.random.Generator) -> list[T]:
    return [items[n] for n in rng.permutation(len(items)).tolist()]


def log_uniform(least: int, most: int, rng: np.random.Generator) -> int:
    """Draw a whole number whose logarithm is uniform."""
    return round(float(least * (most / least) ** rng.random()))


def piece(text: str, length: int, rng: np.random.Generator) -> str:
    """Return a random piece of this length, or all of a shorter text."""
    start = _below(len(text) - length + 1, rng)
    return text[start : start + length].strip()


def _below(count: int, rng: np.random.Generator) -> int:
    """NumPy too takes no random number for a choice of one."""
    return int(rng.integers(count)) if count > 1 else 0


def fitting_sample(corpus: Corpus, count: int, seed: int) -> Corpus:
    """Sample up to `count` pairs, and refuse a sample that lacks either kind."""
    sample = corpus.sample(count, seeded_rng(seed, "fitting sample"))
    same = int(np.count_nonzero(sample.labels))
    if same in (0, len(sample)):
        hint = ". Raise model.sample" if len(sample) < len(corpus) else ""
        raise UserError(
            f"fitting takes pairs of both kinds, but {same} of the {len(sample)} training pairs"
            f" that it read have one author{hint}"
        )
    return sample
