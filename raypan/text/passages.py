"""Finds the passages that texts share: a notice, a signature, a quotation. They are not style.

A shingle is a hash of 48 letters and digits in a row, whatever their case and what lies between.
Two people do not write one by chance.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from raypan.text.characters import code_points
from raypan.utils.hashing import isin_sorted
from raypan.utils.pipeline import chunks

LENGTH = 48
_STEPS = 1, 2, 4, 8, 16, 16  # Each makes the shingles that much longer.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SKETCHED = 16  # A sketch keeps one shingle in this many.
_PAIRS_AT_ONCE = 4096


def shingles(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each shingle in order, and the place in the text of each letter or digit."""
    codes = code_points(text)
    present = np.flatnonzero(np.bincount(codes, minlength=1))
    table = np.zeros(codes.max(initial=0) + 1, np.uint64)
    table[present] = [_folded(code) for code in present.tolist()]
    letters = table[codes]
    places = np.flatnonzero(letters)
    hashes = letters[places]
    for step in _STEPS:
        hashes = (hashes[:-step] * _MULTIPLIER + hashes[step:]) * _MULTIPLIER
        hashes ^= hashes >> 32
    return hashes, places


def unique_shingles(text: str) -> np.ndarray:
    return _unique(shingles(text)[0])


def without(text: str, unwanted: np.ndarray) -> str:
    """Return the text without the passages that contain these sorted shingles."""
    if not len(unwanted):
        return text
    hashes, places = shingles(text)
    starts = np.flatnonzero(isin_sorted(hashes, unwanted))
    if not len(starts):
        return text
    is_first = np.diff(starts, prepend=-2 * LENGTH) > LENGTH
    firsts, lasts = starts[is_first], starts[np.roll(is_first, -1)] + LENGTH - 1
    kept, end = [], 0
    for first, last in zip(places[firsts].tolist(), places[lasts].tolist(), strict=True):
        kept.append(text[end : _edge(text, first, -1) + 1])
        end = _edge(text, last, 1)
    return "".join([*kept, text[end:]])


def boilerplate(texts: Sequence[np.ndarray], fewest: float) -> np.ndarray:
    """Return the sorted shingles that at least `fewest` texts have, from their unique shingles."""
    hashes, counts = np.unique(np.concatenate([np.empty(0, np.uint64), *texts]), return_counts=True)
    return np.asarray(hashes[counts >= fewest])


def sketch(text: str) -> np.ndarray:
    """Return a sample of a text's unique shingles."""
    return _unique(sampled(shingles(text)[0]))


def sampled(hashes: np.ndarray) -> np.ndarray:
    """Sample shingles by their hashes, so that all texts sample the same ones."""
    return np.asarray(hashes[hashes % _SKETCHED == 0])


def distinct(sketches: Iterable[np.ndarray]) -> list[int]:
    """Return the rows of the texts that are not, for the most part, copies of earlier ones."""
    seen, kept = set[int](), []
    for row, own in enumerate(each.tolist() for each in sketches):
        if 2 * len(seen.intersection(own)) <= len(own):
            kept.append(row)
        seen.update(own)
    return kept


def overlaps(sketches: Sequence[np.ndarray], pairs: np.ndarray) -> np.ndarray:
    """Return, for each pair of sketch indices, the share of the smaller sketch that both have."""
    sizes, every = np.array(list(map(len, sketches))), np.concatenate(sketches)
    ordered = np.sort(every)
    repeated = _unique(ordered[1:][ordered[1:] == ordered[:-1]])
    shared = np.zeros(len(pairs))
    if len(repeated):
        from scipy.sparse import csr_array

        kept = np.flatnonzero(isin_sorted(every, repeated))
        cells = sizes.cumsum().searchsorted(kept, "right"), repeated.searchsorted(every[kept])
        holds = csr_array((np.ones(len(kept), bool), cells), shape=(len(sizes), len(repeated)))
        both = (holds[a] * holds[b] for a, b in (p.T for p in chunks(pairs, _PAIRS_AT_ONCE)))
        shared = np.concatenate([each.sum(1) for each in both])
    shares = shared / np.maximum(sizes[pairs].min(1), 1)
    return np.where(pairs[:, 0] == pairs[:, 1], 1, shares)


def _unique(values: np.ndarray) -> np.ndarray:
    """`np.unique` hashes first, which takes ten times as long."""
    ordered = np.sort(values)
    return np.asarray(ordered[np.diff(ordered, prepend=~ordered[:1]) != 0])


def _edge(text: str, place: int, step: int) -> int:
    """The nearest index towards `step` that is outside this word and its punctuation."""
    for there in range(place, place + 30 * step, step):
        if not 0 <= there < len(text) or text[there].isspace():
            return there
    return place + step


@cache
def _folded(code: int) -> int:
    return ord(chr(code).lower()[0]) if chr(code).isalnum() else 0
