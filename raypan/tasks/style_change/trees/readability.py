"""Measures of how plain or involved a text is, from the lengths of its words and sentences."""

from collections.abc import Sequence

import numpy as np
import regex

from raypan.text.sentences import sentences

WORD = regex.compile(r"\w+(?:['\u2019]\w+)?")

_PUNCTUATION = regex.compile(r"\p{P}")
_SHORT, _LONG = 3, 7  # Letters.


def measures(texts: Sequence[str]) -> np.ndarray:
    """Return a row of measures for each text. None of them is negative."""
    return np.array(list(map(_measures, texts)), np.float32)


def contrasts(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return how far each measure differs, absolutely and relatively, and its lower value."""
    gaps = abs(before - after)
    return np.hstack([gaps, gaps / (before + after + 1e-3), np.minimum(before, after)])


def _measures(text: str) -> list[float]:
    parts = sentences(text)
    words = [list(map(len, WORD.findall(each))) or [1] for each in parts]
    counts, lengths = list(map(len, words)), [length for each in words for length in each]
    count, characters = len(lengths), len(text) or 1
    words_each, letters_each = count / len(parts), sum(lengths) / count
    long = sum(length >= _LONG for length in lengths)
    return [
        len(parts),
        words_each,
        min(counts),
        max(counts),
        letters_each,
        (sum((length - letters_each) ** 2 for length in lengths) / count) ** 0.5,
        long / count,
        long / len(parts),
        sum(length <= _SHORT for length in lengths) / count,
        words_each + 100 * long / count,  # LIX, by Björnsson.
        0.5 * words_each + 4.71 * letters_each,  # The automated readability index, plus 21.43.
        len(_PUNCTUATION.findall(text)) / len(parts),
        sum(map(str.isupper, text)) / characters,
        sum(map(str.isdigit, text)) / characters,
        sum(each[:1].islower() for each in parts) / len(parts),
        not text.isascii(),
    ]
