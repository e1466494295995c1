"""The kinds of n-gram that are counted in a stream, each as hashes with their places."""

from typing import NamedTuple

import numpy as np

from raypan.tasks.style_change.intrinsic.stream import CAPITAL, DIGIT, MARK, SMALL, SPACE, Stream

_ODD = np.uint64(0x9E3779B97F4A7C15)
_POWERS = np.cumprod(np.full(32, _ODD))
_STEM, _SHORT, _LONG = 5, 4, 8  # Letters.


class Ngrams(NamedTuple):
    keys: np.ndarray  # Of 32 bits.
    places: np.ndarray


def ngrams(stream: Stream) -> dict[str, Ngrams]:
    is_solid = stream.kinds != SPACE
    is_first = is_solid & ~np.append(False, is_solid[:-1])
    starts, places = np.flatnonzero(is_first), np.arange(len(stream))
    within = places - np.maximum.accumulate(places * is_first)
    terms = stream.codes * _POWERS[within % len(_POWERS)] * is_solid
    tokens = _hashed(np.add.reduceat(terms, starts))
    stems = _hashed(np.add.reduceat(terms * (within < _STEM), starts))
    sizes, kinds = np.add.reduceat(is_solid, starts, dtype=int), stream.kinds[starts]
    is_word = kinds < DIGIT
    is_name = (kinds == CAPITAL) & (sizes > 2) & ~np.isin(tokens, tokens[kinds == SMALL])

    def some(keys: np.ndarray, is_wanted: np.ndarray) -> Ngrams:
        return Ngrams(keys[is_wanted], starts[is_wanted])

    return {
        "words": some(tokens, is_word),
        "names": some(stems, is_name),
        "stems": some(stems, is_word & ~is_name & (sizes > _SHORT)),
        "long words": some(stems, is_word & (sizes >= _LONG)),
        "word pairs": _runs(tokens, 2, starts),
        "punctuation": _runs(np.where(kinds == MARK, tokens, kinds), 3, starts),
        **{f"{n} characters": _runs(stream.codes, n, places) for n in (3, 5, 8)},
    }


def _runs(values: np.ndarray, n: int, places: np.ndarray) -> Ngrams:
    count, values = max(len(values) - n + 1, 0), values.astype(np.uint64)
    total = np.zeros(count, np.uint64)
    for offset in range(n):
        total += values[offset : offset + count] * _POWERS[offset]
    return Ngrams(_hashed(total), places[:count])


def _hashed(values: np.ndarray) -> np.ndarray:
    mixed = (values ^ (values >> np.uint64(29))) * _ODD
    return np.asarray(mixed >> np.uint64(32), np.int64)
