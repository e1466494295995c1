"""The kinds of n-gram that are counted in a stream, each as hashes with their places."""

from typing import NamedTuple

import numpy as np

from raypan.tasks.style_change.intrinsic.stream import CAPITAL, DIGIT, MARK, SMALL, SPACE, Stream

_ODD = np.uint64(0x9E3779B97F4A7C15)
_POWERS = np.cumprod(np.full(32, _ODD))
_STEM, _SHORT, _LONG = 5, 4, 8  # Letters.
STOPS = [ord(each) for each in ".!?\u3002\u061f\u0964"]


class Ngrams(NamedTuple):
    keys: np.ndarray  # Of 32 bits.
    places: np.ndarray


class Tokens(NamedTuple):
    keys: np.ndarray
    stems: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    kinds: np.ndarray  # Of their first characters.


def tokens_of(stream: Stream) -> Tokens:
    """Return the words, numbers and marks of a stream."""
    is_solid = stream.kinds != SPACE
    is_first = is_solid & ~np.append(False, is_solid[:-1])
    starts, places = np.flatnonzero(is_first), np.arange(len(stream))
    within = places - np.maximum.accumulate(places * is_first)
    terms = stream.codes * _POWERS[within % len(_POWERS)] * is_solid
    keys = _hashed(np.add.reduceat(terms, starts))
    stems = _hashed(np.add.reduceat(terms * (within < _STEM), starts))
    sizes = np.add.reduceat(is_solid, starts, dtype=int)
    return Tokens(keys, stems, starts, sizes, stream.kinds[starts])


def ngrams(stream: Stream) -> dict[str, Ngrams]:
    """Return the n-grams that hold a text together, whether by its subject or by its style."""
    tokens, stems, starts, sizes, kinds = tokens_of(stream)
    is_word, places = kinds < DIGIT, np.arange(len(stream))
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


def habits(stream: Stream) -> dict[str, Ngrams]:
    """Return the n-grams that a writer tends to keep from one subject to the next."""
    tokens, _, starts, sizes, kinds = tokens_of(stream)
    is_word, is_mark = kinds < DIGIT, kinds == MARK
    is_short = is_word & (sizes <= _SHORT)
    is_long, ends = is_word & ~is_short, starts + sizes - 1
    follows_stop = np.append(False, np.isin(stream.codes[starts[:-1]], STOPS))
    cased = _hashed(tokens.astype(np.uint64) + kinds)
    endings = _hashed(stream.codes[ends] + stream.codes[ends - 1] * _ODD)
    stops = starts[follows_stop]
    return {
        "short words": Ngrams(cased[is_short], starts[is_short]),
        "marks": Ngrams(np.where(is_mark, tokens, kinds), starts),
        "mark pairs": _runs(tokens[is_mark], 2, starts[is_mark]),
        "cases": _runs(np.where(is_mark, tokens, kinds), 2, starts),
        "frames": _runs(np.where(is_short | is_mark, tokens, 0), 2, starts),
        "endings": Ngrams(endings[is_long], starts[is_long]),
        "openers": Ngrams(cased[follows_stop], stops),
        "word lengths": Ngrams(sizes[is_word].clip(max=12), starts[is_word]),
        "sentence lengths": Ngrams(np.log2(np.diff(stops, prepend=0)).astype(int), stops),
        "letters": _runs(stream.codes, 1, np.arange(len(stream))),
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
