"""A cleaned text's n-grams, hashed with array operations."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from raypan.utils.hashing import isin_sorted

BITS = 22
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SPACE, _MARK, _LOWER, _UPPER, _DIGIT = range(5)


@dataclass(frozen=True)
class Block:
    stream: str
    orders: range
    size: int  # How many of its n-grams a vocabulary keeps.
    weight: float
    kind: str  # What to call its n-grams.


BLOCKS = (
    Block("tokens", range(1, 2), 4000, 1.5, "word"),
    Block("tokens", range(2, 3), 3000, 0.8, "phrase"),
    Block("masked", range(2, 4), 3000, 0.8, "frame"),
    Block("shapes", range(2, 6), 500, 1.3, "shape"),
    Block("characters", range(1, 4), 3000, 1.0, "characters"),
    Block("characters", range(4, 5), 3000, 0.8, "characters"),
)


def streams(text: str) -> dict[str, np.ndarray]:
    """The text as characters, as lower-case words and marks, and as marks among words' cases.

    `starts` and `sizes` say where each token is among the characters.
    """
    codes = np.frombuffer(f" {text} ".encode("utf-32-le"), np.uint32)
    present = np.flatnonzero(np.bincount(codes))
    table = np.zeros((2, present[-1] + 1), np.uint32)
    table[:, present] = np.transpose([_describe(chr(code)) for code in present.tolist()])
    kinds, lower = table.take(codes, axis=1)

    in_word = kinds >= _LOWER
    in_word[1:-1] |= (codes[1:-1] == ord("'")) & in_word[:-2] & in_word[2:]
    continues = np.r_[False, (in_word[1:] & in_word[:-1]) | (codes[1:] == codes[:-1])]
    starts = np.flatnonzero(~continues)
    sizes = np.diff(starts, append=len(codes))
    places = np.arange(len(codes)) - np.repeat(starts, sizes)
    tokens = np.add.reduceat(_mix(lower + (places.astype(np.uint64) << 21)), starts)
    shapes = np.where(in_word[starts], kinds[starts], tokens)
    visible = kinds[starts] != _SPACE
    return {
        "characters": codes.astype(np.uint64),
        "tokens": tokens[visible],
        "shapes": shapes[visible],
        "starts": starts[visible],
        "sizes": sizes[visible],
    }


def hashed(text: str, common: np.ndarray) -> list[np.ndarray]:
    """Each block's n-grams, as numbers of `BITS` bits. Masking leaves only `common` tokens."""
    found = streams(text)
    found["masked"] = found["tokens"] * isin_sorted(found["tokens"], np.sort(common))
    return [_ngrams(found[block.stream], block.orders, n) for n, block in enumerate(BLOCKS, 1)]


def commonest_tokens(texts: Iterable[str], count: int) -> np.ndarray:
    every = np.concatenate([streams(text)["tokens"] for text in texts])
    tokens, counts = np.unique(every, return_counts=True)
    return tokens[np.argsort(-counts, kind="stable")[:count]]


def _ngrams(symbols: np.ndarray, orders: range, salt: int) -> np.ndarray:
    running = _mix(np.full(len(symbols) + 1, salt, np.uint64))
    kept = []
    for order in range(1, orders.stop):
        running = _mix(running[:-1] + symbols[order - 1 :])
        if order in orders:
            kept.append(running >> (64 - BITS))
    return np.concatenate(kept).view(np.int64)


def _mix(values: np.ndarray) -> np.ndarray:
    values = values * _MULTIPLIER
    values ^= values >> 32
    values *= _MULTIPLIER
    return values


@cache
def _describe(character: str) -> tuple[int, int]:
    """Its kind, and the code that it has within a token."""
    category = unicodedata.category(character)
    if category[0] == "N":
        return _DIGIT, ord("0")
    if category[0] in "LM":
        return _UPPER if character.isupper() else _LOWER, ord(character.lower()[0])
    return _SPACE if character == " " else _MARK, ord(character)
