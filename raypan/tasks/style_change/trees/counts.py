"""Counts the words, character n-grams and marks of paragraphs."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import regex
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher

from raypan.tasks.style_change.trees import readability
from raypan.text.sentences import sentences

BUCKETS = 2**18
SIZES = 4
OPENS, ENDS, SHAPE = "opens with ", "ends with ", "shape "  # No token has a space.

_LONGEST = 5000  # Characters of a paragraph. A longer one loses its middle.
_NGRAM, _STEM = 4, 5
_TOKEN = regex.compile(rf"{readability.WORD.pattern}|\S")
_CURLY = regex.compile(r"[\p{Pi}\p{Pf}]")
_RUN = re.compile(r"(?<=a)a+|(?<=AA)A+|(?<=0)0+")


class _Classes(dict[int, str]):
    """Maps a capital to A, another letter to a, and a digit to 0, for `str.translate`."""

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(chr(code))
        kind = {"L": "a", "M": "a", "N": "0"}.get(category[0], chr(code))
        return self.setdefault(code, "A" if category == "Lu" else kind)


_CLASSES = _Classes()


@dataclass(frozen=True)
class Counts:
    """A row for each paragraph. A mark is a token, or how the text opens, ends or is shaped."""

    hashed: dict[str, sparse.csr_array]
    marks: list[list[str]]
    sizes: np.ndarray  # Characters, tokens, characters a token, and the share of distinct tokens.
    measures: np.ndarray  # Of readability.
    quotes: np.ndarray  # 1 if most quotation marks are curly, -1 if most are straight, or else 0.

    @classmethod
    def of(cls, paragraphs: Sequence[str]) -> Self:
        texts = list(map(_shortened, paragraphs))
        tokens = list(map(_TOKEN.findall, texts))
        words = [list(map(str.lower, each)) for each in tokens]
        hasher = FeatureHasher(BUCKETS, input_type="string", dtype=np.float32, alternate_sign=False)
        hashed = {
            "words": sparse.csr_array(hasher.transform(words)),
            "phrases": sparse.csr_array(
                hasher.transform(map(" ".join, pairwise(w)) for w in words)
            ),
            "stems": sparse.csr_array(hasher.transform([t[:_STEM] for t in w] for w in words)),
            "letters": _ngrams([text.lower() for text in texts]),
        }
        given = [(len(p), len(w), len(set(w))) for p, w in zip(paragraphs, words, strict=True)]
        length, count, distinct = np.maximum(given, 1).T
        sizes = np.c_[np.log(length), np.log(count), length / count, distinct / count]
        marks = list(map(_marks, texts, tokens))
        quotes = np.sign([len(_CURLY.findall(t)) - t.count("'") - t.count('"') for t in texts])
        return cls(hashed, marks, sizes.astype(np.float32), readability.measures(texts), quotes)

    @classmethod
    def of_seams(cls, paragraphs: Sequence[str], left: np.ndarray) -> Self:
        """Count the last sentence before each boundary, and in the next row the first after it."""
        parts = [sentences(_shortened(each)) for each in paragraphs]
        return cls.of([each for row in left for each in (parts[row][-1], parts[row + 1][0])])


def _shortened(text: str) -> str:
    half = _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[:half]} {text[-half:]}"


def _marks(text: str, tokens: list[str]) -> list[str]:
    shape = _RUN.sub("", text.translate(_CLASSES))
    inner = f"^{shape.replace('a a ', '')}$"  # Plain words say nothing, and are most of a text.
    found = [*tokens, *(SHAPE + inner[n : n + 3] for n in range(len(inner) - 2))]
    for count in 1, 2:
        found += OPENS + " ".join(tokens[:count]), ENDS + " ".join(tokens[-count:])
    return found


def _ngrams(texts: Sequence[str]) -> sparse.csr_array:
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "replace"), np.uint32)
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, texts)))
    count = max(len(codes) - _NGRAM + 1, 0)
    hashes = np.zeros(count, np.uint32)
    for place in range(_NGRAM):
        hashes = (hashes + codes[place : place + count]) * np.uint32(0x9E3779B1)
    is_whole = rows[:count] == rows[_NGRAM - 1 :]
    places = rows[:count][is_whole], (hashes[is_whole] // (2**32 // BUCKETS)).astype(np.int32)
    return sparse.csr_array((np.ones(len(places[0]), np.float32), places), (len(texts), BUCKETS))
