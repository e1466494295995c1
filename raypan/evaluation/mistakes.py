"""The answers that were most sure and wrong."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raypan.core.scores import NO_ANSWER, Scores
from raypan.corpus.records import flat, neighbours, owners
from raypan.corpus.store import Store

_SHOWN = 5  # Of each class.


@dataclass(frozen=True)
class Mistake:
    id: str | None
    place: int  # Which of its record's labels, from 1.
    label: int
    value: float
    texts: list[str]  # On its two sides, where they are known.


def worst(records: pa.Table, scores: Scores, store: Store | None) -> list[Mistake]:
    labels, values, rows = flat(records, "labels"), scores.values, owners(records)
    wrong = np.flatnonzero(((values > scores.threshold) != labels) & (values != NO_ANSWER))
    wrong = wrong[np.argsort(-np.abs(values - labels)[wrong], kind="stable")]
    chosen = [n for label in (0, 1) for n in wrong[labels[wrong] == label][:_SHOWN]]
    keys = neighbours(records)
    return [
        Mistake(
            records["id"][rows[n]].as_py(),
            int(n - rows.searchsorted(rows[n])) + 1,
            int(labels[n]),
            float(values[n]),
            store.texts(keys[n]) if store else [],
        )
        for n in chosen
    ]
