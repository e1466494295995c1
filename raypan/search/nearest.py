"""Each query's largest inner products, exactly, by a blocked matrix product on a CPU or a GPU."""

from typing import NamedTuple

import numpy as np

from raypan.search.normalisation import Normalised
from raypan.utils.pipeline import chunks

_GROUP = 32
_FLOATS_AT_ONCE = 2**25  # Of either side, once it is decoded.
_SCORES_ON_A_CPU, _SCORES_ON_A_GPU = 2**25, 2**28


class Best(NamedTuple):
    """The best candidates' scores and numbers, in a row for each query."""

    scores: np.ndarray
    numbers: np.ndarray

    def top(self, count: int) -> "Best":
        """Keep the best, in order. Of equal scores, the lower number comes first."""
        order = np.lexsort((self.numbers, -self.scores))[:, :count]
        return Best(*(np.take_along_axis(each, order, 1) for each in self))

    def beside(self, other: "Best") -> "Best":
        return Best(*map(np.hstack, zip(self, other, strict=True)))


class Candidates(NamedTuple):
    """What a search has found for the queries that are judged."""

    queries: np.ndarray  # Their numbers.
    best: Best  # In order. Minus infinity is no candidate.
    among: int  # How many accounts each was compared with.
    are_known: np.ndarray  # Which have the name of an account in the other table.


def search(
    queries: Normalised, known: Normalised, count: int, is_within: bool, device: str | None = None
) -> Candidates:
    """Find each query's best candidates, of which it is never one itself.

    Within one table its number tells which account it is, and between two its name.
    """
    size, parts = max(_FLOATS_AT_ONCE // max(len(known.centre), 1), 1), []
    for some in chunks(queries, size):
        rows, best = some.rows(), _none(len(some))
        for others in chunks(known, size):
            sides = rows, others.rows(), count + 1
            scores, places = with_torch(*sides, device) if device else on_cpu(*sides)
            own, theirs = (each.numbers if is_within else each.names for each in (some, others))
            scores[(theirs[places] == own[:, None]) & (own[:, None] >= 0)] = -np.inf
            best = best.beside(Best(scores, others.numbers[places])).top(count)
        parts.append(best)
    best = Best(*map(np.concatenate, zip(*parts, strict=True))) if parts else _none(0)
    are_known = np.zeros(len(queries), bool) if is_within else queries.are_among(known)
    return Candidates(queries.numbers, best, len(known) - is_within, are_known)


def on_cpu(queries: np.ndarray, known: np.ndarray, count: int) -> Best:
    """Return each query's largest inner products with the known vectors, in any order.

    They can only lie in the groups of columns that have the best maxima. Finding those takes one
    vectorised pass, where selecting among all columns would take several.
    """
    groups = -(-len(known) // _GROUP)
    rows = min(max(_SCORES_ON_A_CPU // len(known), 1), len(queries))
    buffer, found = np.empty((rows, _GROUP * groups), np.float32), []
    buffer[:, len(known) :] = -np.inf
    for some in chunks(queries, rows):
        scores = buffer[: len(some)]
        np.matmul(some, known.T, out=scores[:, : len(known)])
        best = _largest(scores.reshape(len(some), _GROUP, groups).max(1), count)
        columns = (best[:, None] + groups * np.arange(_GROUP)[:, None]).reshape(len(some), -1)
        near = Best(np.take_along_axis(scores, columns, 1), columns)
        places = _largest(near.scores, min(count, len(known)))
        found.append(Best(*(np.take_along_axis(each, places, 1) for each in near)))
    return Best(*map(np.concatenate, zip(*found, strict=True)))


def with_torch(queries: np.ndarray, known: np.ndarray, count: int, device: str) -> Best:
    """Return what `on_cpu` does, computed on this device."""
    import torch

    columns, found = torch.tensor(known, device=device).T, []
    for some in chunks(queries, max(_SCORES_ON_A_GPU // len(known), 1)):
        best = (torch.tensor(some, device=device) @ columns).topk(min(count, len(known)))
        found.append(Best(best.values.cpu().numpy(), best.indices.cpu().numpy()))
    return Best(*map(np.concatenate, zip(*found, strict=True)))


def _none(count: int) -> Best:
    return Best(np.empty((count, 0), np.float32), np.empty((count, 0), np.int64))


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's largest, in any order."""
    first = max(values.shape[1] - count, 0)
    return np.argpartition(values, first)[:, first:]
