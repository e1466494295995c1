"""Documents as the pairs of paragraphs at their boundaries."""

from collections.abc import Iterable
from itertools import pairwise

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record, neighbours, table_of


def adjacent(records: Iterable[Record]) -> list[tuple[str, str]]:
    return [pair for record in records for pair in pairwise(record.texts)]


def as_pairs(corpus: Corpus) -> Corpus:
    pairs = zip(neighbours(corpus.records).tolist(), corpus.labels.tolist(), strict=True)
    return corpus.with_records(
        table_of([{"texts": keys, "labels": [label]} for keys, label in pairs])
    )
