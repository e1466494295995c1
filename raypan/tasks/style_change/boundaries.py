"""The pairs of paragraphs that meet at documents' boundaries."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record, neighbours, table_of


def adjacent(records: Iterable[Record]) -> list[tuple[str, str]]:
    return [pair for record in records for pair in pairwise(record.texts)]


def as_pairs(corpus: Corpus) -> Corpus:
    pairs = zip(neighbours(corpus.records).tolist(), corpus.labels.tolist(), strict=True)
    return corpus.with_records(
        table_of([{"texts": keys, "labels": [label]} for keys, label in pairs])
    )


def undersampled(pairs: Corpus, rng: np.random.Generator) -> Corpus:
    """Return all pairs of the rarer label, and as many of the other. A lone label stays whole."""
    kinds = [rng.permutation(np.flatnonzero(pairs.labels == n)) for n in np.unique(pairs.labels)]
    kept = np.concatenate([each[: min(map(len, kinds))] for each in kinds])
    return pairs.subset(np.isin(np.arange(len(pairs)), kept))
