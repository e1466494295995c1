"""A cleaned text's n-grams, hashed with array operations."""

import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from raypan.text.characters import code_points
from raypan.utils.hashing import isin_sorted

BITS = 22
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
SPACE, MARK, LOWER, UPPER, DIGIT = range(5)
_CODE_BITS = 21
_CHARACTERS = np.zeros(sys.maxunicode + 1, np.uint32)  # What `_describe` has said of each so far.


@dataclass(frozen=True)
class NgramFamily:
    stream: str
    orders: range
    size: int  # How many of its n-grams a vocabulary keeps.
    weight: float
    kind: str  # What to call its n-grams.


BLOCKS = (
    NgramFamily("tokens", range(1, 2), 4000, 1.5, "word"),
    NgramFamily("tokens", range(2, 3), 3000, 0.8, "phrase"),
    NgramFamily("masked", range(2, 4), 3000, 0.8, "frame"),
    NgramFamily("shapes", range(2, 6), 500, 1.3, "shape"),
    NgramFamily("characters", range(1, 4), 3000, 1.0, "characters"),
    NgramFamily("characters", range(4, 5), 3000, 0.8, "characters"),
)


def described(text: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a text's code points, their kinds, and their codes within a token.

    The text gets a space at each end.
    """
    codes = code_points(f" {text} ")
    entries = _CHARACTERS.take(codes)
    if not entries.all():
        for code in np.unique(codes[entries == 0]).tolist():
            kind, lower = _describe(chr(code))
            _CHARACTERS[code] = kind << _CODE_BITS | lower
        entries = _CHARACTERS.take(codes)
    return codes, entries >> _CODE_BITS, entries & (2**_CODE_BITS - 1)


def streams(text: str) -> dict[str, np.ndarray]:
    """Return the text as characters, as lower-case tokens, and as marks among words' cases.

    `starts` and `sizes` say where each token is among the characters.
    """
    codes, kinds, lower = described(text)
    in_word = kinds >= LOWER
    in_word[1:-1] |= (codes[1:-1] == ord("'")) & in_word[:-2] & in_word[2:]
    continues = np.r_[False, (in_word[1:] & in_word[:-1]) | (codes[1:] == codes[:-1])]
    starts = np.flatnonzero(~continues)
    sizes = np.diff(starts, append=len(codes))
    places = np.arange(len(codes)) - np.repeat(starts, sizes)
    tokens = np.add.reduceat(_mix(lower + (places.astype(np.uint64) << 21)), starts)
    shapes = np.where(in_word[starts], kinds[starts], tokens)
    visible = kinds[starts] != SPACE
    return {
        "characters": codes.astype(np.uint64),
        "tokens": tokens[visible],
        "shapes": shapes[visible],
        "starts": starts[visible],
        "sizes": sizes[visible],
    }


def hashed(text: str, common: np.ndarray) -> list[np.ndarray]:
    """Return each block's n-grams, as numbers of `BITS` bits.

    Masking leaves only `common` tokens.
    """
    found = streams(text)
    found["masked"] = found["tokens"] * isin_sorted(found["tokens"], np.sort(common))
    return [_ngrams(found[block.stream], block.orders, n) for n, block in enumerate(BLOCKS, 1)]


def word_hashes(tokens: np.ndarray) -> np.ndarray:
    """Return the number that each token has in the block of words."""
    return _ngrams(tokens, BLOCKS[0].orders, 1)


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
    values = values * MULTIPLIER
    values ^= values >> 32
    values *= MULTIPLIER
    return values


def _describe(character: str) -> tuple[int, int]:
    """Return a character's kind, and the code that it has within a token."""
    category = unicodedata.category(character)
    if category[0] == "N":
        return DIGIT, ord("0")
    if category[0] in "LM":
        return UPPER if character.isupper() else LOWER, ord(character.lower()[0])
    return SPACE if character == " " else MARK, ord(character)
