"""Estimates one code's inner products with many others, without decoding them."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from raypan.search.codes import BAND, fields

_PLANES = 4  # Of each band. Further bits change a product by less than a tenth of its spread.
_WORDS = BAND // 64
_HALVES = np.arange(2**15, dtype=np.uint16).view(np.float16).astype(np.float32)
# By a band's bits: what the last plane that is used counts for, if the highest level is 1.
_UNITS = np.array([0] + [2 ** max(b - _PLANES, 0) / (2**b - 1) for b in range(1, 17)], np.float32)


def products(code: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return about the inner product of a code's vector with each of these codes' vectors."""
    own, every = fields(code[None]), fields(codes)
    bits, start = own["bits"][0].astype(np.int64), codes.shape[1] - own["planes"][0].size
    found: np.ndarray = _products(
        _read_only(codes).view(np.uint64),
        start // 8,
        _read_only(every["bits"]),
        _read_only(every["reaches"]).view(np.uint16),
        own["planes"][0].view(np.uint64).copy(),
        bits,
        own["reaches"][0].astype(np.float32) * _UNITS[bits],
        _HALVES,
    )
    return found


def _read_only(array: np.ndarray) -> np.ndarray:
    """numba would compile once more for an array that can be written."""
    view = array.view()
    view.flags.writeable = False
    return view


def _jit(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(function, nogil=True, cache=True)
    except RuntimeError:  # No folder can be written, so each process compiles for itself.
        return numba.njit(function, nogil=True)


def _count_ones(context: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _, builder, __, given: builder.ctpop(given[0])


_ones: Any = intrinsic(_count_ones)  # One instruction, where the processor has it.


@_jit
def _products(
    words: np.ndarray,
    start: int,
    bits: np.ndarray,
    reaches: np.ndarray,
    own: np.ndarray,
    own_bits: np.ndarray,
    own_units: np.ndarray,
    halves: np.ndarray,
) -> np.ndarray:
    """Each plane is a vector of signs, so two planes' product follows from the bits that differ."""
    found, index = np.empty(len(words), np.float32), np.uint64  # Unsigned, they need no check.
    for row in range(len(words)):
        planes, first, own_first, total = words[row], start, 0, np.float32(0)
        for band in range(len(own_bits)):
            count, own_count = min(bits[row, band], _PLANES), min(own_bits[band], _PLANES)
            differing = 0
            for plane in range(count):
                inner = 0
                for other in range(own_count):
                    inner *= 2
                    for word in range(_WORDS):
                        theirs = planes[index(first + plane * _WORDS + word)]
                        inner += _ones(theirs ^ own[index(own_first + other), word])
                differing = 2 * differing + inner
            product = BAND * ((1 << count) - 1) * ((1 << own_count) - 1) - 2 * differing
            unit = halves[reaches[row, band]] * _UNITS[bits[row, band]]
            total += np.float32(product) * unit * own_units[band]
            first, own_first = first + bits[row, band] * _WORDS, own_first + own_bits[band]
        found[row] = total
    return found
