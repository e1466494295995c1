"""Loops that estimate one vector's inner products with many codes, without decoding them.

A bit plane is a vector of signs, so the product of two follows from the bits in which they differ.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from raypan.search.codes import BAND, bit_planes, fields

_PLANES = 4  # Of each band. Further bits change a product by about a tenth of its spread.
_WORDS, _SIGN_WORDS = BAND // 64, 64  # In a plane, and at most in all of a code's `signs`.
_HALVES = np.arange(2**15, dtype=np.uint16).view(np.float16).astype(np.float32)
# By a band's bits: what the last plane that is used counts for, if the highest level is 1.
_UNITS = np.array([0] + [2 ** max(b - _PLANES, 0) / (2**b - 1) for b in range(1, 17)], np.float32)


def signs(codes: np.ndarray) -> np.ndarray:
    """Return the signs of each band's first numbers, in a sixth of the codes' bytes or less."""
    words, start, bits, _ = _parts(codes)
    return np.asarray(_signs(words, start, bits, min(_SIGN_WORDS // bits.shape[1], _WORDS)))


def agreements(row: np.ndarray, every: np.ndarray) -> np.ndarray:
    """Return numbers that rise with a rotated vector's products with the vectors of some signs."""
    bands = row.reshape(-1, BAND)
    count = every.shape[1] // len(bands)
    own = np.packbits(bands[:, : 64 * count] > 0).view(np.uint64)
    return np.asarray(_agreements(every, own, np.vecdot(bands, bands).repeat(count)))


def products(row: np.ndarray, codes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return about the inner product of a rotated vector with the codes in these places."""
    planes, units = bit_planes(row, _PLANES)
    return np.asarray(_products(*_parts(codes), places, planes.view(np.uint64), units, _HALVES))


def _parts(codes: np.ndarray) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
    """The codes as words, the word at which their planes begin, and their bits and reaches."""
    codes = codes.view()
    codes.flags.writeable = False  # Or numba would compile each loop twice.
    every = fields(codes)
    start = (codes.shape[1] - every["planes"][0].size) // 8
    return codes.view(np.uint64), start, every["bits"], every["reaches"].view(np.uint16)


def _jit(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(function, nogil=True, fastmath=True, cache=True)
    except RuntimeError:  # No folder can be written, so each process compiles for itself.
        return numba.njit(function, nogil=True, fastmath=True)


def _count_ones(context: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _, builder, __, given: builder.ctpop(given[0])


_ones: Any = intrinsic(_count_ones)  # One instruction, where the processor has it.


@_jit
def _signs(words: np.ndarray, start: int, bits: np.ndarray, count: int) -> np.ndarray:
    found = np.empty((len(words), bits.shape[1] * count), np.uint64)
    for row in range(len(words)):
        first = start
        for band in range(bits.shape[1]):
            for word in range(count):
                found[row, band * count + word] = words[row, first + word]
            first += bits[row, band] * _WORDS
    return found


@_jit
def _agreements(every: np.ndarray, own: np.ndarray, weights: np.ndarray) -> np.ndarray:
    found = np.empty(len(every), np.float32)
    for row in range(len(every)):
        total = np.float32(0)
        for word in range(len(own)):
            total -= np.float32(_ones(every[row, word] ^ own[word])) * weights[word]
        found[row] = total
    return found


@_jit
def _products(
    words: np.ndarray,
    start: int,
    bits: np.ndarray,
    reaches: np.ndarray,
    places: np.ndarray,
    own: np.ndarray,
    own_units: np.ndarray,
    halves: np.ndarray,
) -> np.ndarray:
    found = np.empty(len(places), np.float32)
    for number, row in enumerate(places):
        first, total = start, np.float32(0)
        for band in range(len(own)):
            count, differing = min(bits[row, band], _PLANES), 0
            for plane in range(count):
                differing *= 2
                for word in range(_WORDS):
                    theirs = words[row, first + plane * _WORDS + word]
                    for other in range(_PLANES):
                        differing += _ones(theirs ^ own[band, other, word]) << _PLANES - 1 - other
            product = BAND * ((1 << count) - 1) * (2**_PLANES - 1) - 2 * differing
            unit = halves[reaches[row, band]] * _UNITS[bits[row, band]]
            total += np.float32(product) * unit * own_units[band]
            first += bits[row, band] * _WORDS
        found[number] = total
    return found
