"""Loops that hash, count and project n-grams. numba compiles them on first use."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from raypan.tasks.verification.stylometry.ngrams import (
    BITS,
    BLOCKS,
    LOWER,
    MULTIPLIER,
    SPACE,
    described,
)

_STREAMS = "characters", "tokens", "masked", "shapes"
_LAYOUT = np.array([(_STREAMS.index(b.stream), b.orders.start, b.orders.stop) for b in BLOCKS])
_APOSTROPHE = ord("'")


def _jit(function: Callable[..., Any]) -> Any:
    """Compile a function, and cache it beside this file or else in the user's cache folder."""
    try:
        return numba.njit(function, nogil=True, cache=True)
    except RuntimeError:  # Neither can be written, so each process compiles for itself.
        return numba.njit(function, nogil=True)


def hashed(text: str, common: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the blocks of `ngrams.hashed` end to end, and their sizes. `common` is sorted."""
    found: tuple[np.ndarray, np.ndarray] = _hashed(*described(text), common, _LAYOUT)
    return found


@_jit
def _mix(value: np.uint64) -> np.uint64:
    value *= MULTIPLIER
    value ^= value >> np.uint64(32)
    return value * MULTIPLIER


@_jit
def _streams(
    codes: np.ndarray, kinds: np.ndarray, lower: np.ndarray, common: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return a row for each of `_STREAMS`, and the number of tokens."""
    size = len(codes)
    streams, in_word = np.empty((len(_STREAMS), size), np.uint64), np.empty(size, np.bool_)
    for n in range(size):
        streams[0, n], in_word[n] = codes[n], kinds[n] >= LOWER
        if codes[n] == _APOSTROPHE:  # The text has a space at each end.
            in_word[n] = kinds[n - 1] >= LOWER and kinds[n + 1] >= LOWER
    count, start, token = 0, 0, np.uint64(0)
    for n in range(size):
        token += _mix(np.uint64(lower[n]) + np.uint64((n - start) << 21))
        if n + 1 < size and ((in_word[n] and in_word[n + 1]) or codes[n] == codes[n + 1]):
            continue
        if kinds[start] != SPACE:
            streams[1, count] = token
            streams[2, count] = token if _has(common, token) else np.uint64(0)
            streams[3, count] = np.uint64(kinds[start]) if in_word[start] else token
            count += 1
        start, token = n + 1, np.uint64(0)
    return streams, count


@_jit
def _has(ordered: np.ndarray, value: np.uint64) -> bool:
    low, size = 0, len(ordered)
    while size > 1:
        low += (size // 2) * (ordered[low + size // 2] <= value)
        size -= size // 2
    return size > 0 and ordered[low] == value


@_jit
def _hashed(
    codes: np.ndarray, kinds: np.ndarray, lower: np.ndarray, common: np.ndarray, layout: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    streams, tokens = _streams(codes, kinds, lower, common)
    totals, room = np.empty(len(layout), np.int64), 0
    for block in range(len(layout)):
        room += (tokens if layout[block, 0] else len(codes)) * (layout[block, 2] - layout[block, 1])
    ngrams, running, done = np.empty(room, np.uint32), np.empty(len(codes), np.uint64), 0
    for block in range(len(layout)):
        stream, before = layout[block, 0], done
        size = tokens if stream else len(codes)
        running[:size] = _mix(np.uint64(block + 1))
        for order in range(1, layout[block, 2]):
            symbols, kept = streams[stream, order - 1 : size], ngrams[done:]
            for n in range(len(symbols)):
                running[n] = _mix(running[n] + symbols[n])
            if order >= layout[block, 1]:
                for n in range(len(symbols)):
                    kept[n] = running[n] >> np.uint64(64 - BITS)
                done += len(symbols)
        totals[block] = done - before
    return ngrams[:done], totals


@_jit
def tally(ngrams: np.ndarray, places: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that occur, in the order in which they first do, and how often each does.

    `places` has each hash's column plus one, or 0 for a hash that is not counted.
    """
    found = np.empty(len(ngrams) + 1, np.uint32)
    for n in range(len(ngrams)):
        found[n] = places[ngrams[n]]
    counts, distinct = np.zeros(size + 1, np.int32), 0
    counts[0] = 1
    for n in range(len(ngrams)):
        place = found[np.uint64(distinct)] = found[n]
        distinct += counts[place] == 0
        counts[place] += 1
    columns, own = np.empty(distinct, np.int32), np.empty(distinct, np.int32)
    for n in range(distinct):
        columns[n], own[n] = found[n] - 1, counts[found[n]]
    return columns, own


@_jit
def projected(ordered: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Return a random projection of these sorted hashes.

    Each adds a vector of signs that follows from it, times its weight and the root of its count.
    """
    total, start = np.zeros(size + 31, np.float32), 0
    for n in range(len(ordered)):
        if n + 1 < len(ordered) and ordered[n + 1] == ordered[n]:
            continue
        value, start = np.float32(weights[ordered[n]] * np.sqrt(n + 1 - start)), n + 1
        for first in range(0, size if value else 0, 32):
            signs = np.uint32(_mix(np.uint64(ordered[n] + (first + 1 << BITS))) >> np.uint64(32))
            part = total[first : first + 32]
            for bit in range(32):
                part[bit] += value if signs >> bit & 1 else -value
    return total[:size]


@_jit
def bucketed(ordered: np.ndarray, weights: np.ndarray, power: float, size: int) -> np.ndarray:
    """Return a count sketch of these sorted hashes (Charikar, Chen and Farach-Colton, 2002).

    Each gives one bucket its weight times a power of its count, with a sign that follows from it.
    """
    total, start = np.zeros(size, np.float32), 0
    found = weights[ordered]
    for n in range(len(ordered) if size else 0):
        if n + 1 < len(ordered) and ordered[n + 1] == ordered[n]:
            continue
        value = found[n] * ((n + 1 - start) ** power if n > start else 1.0)
        total[(ordered[n] >> 1) % size] += value * (1 - 2 * (ordered[n] & 1))
        start = n + 1
    return total


@_jit
def in_parts(
    ids: np.ndarray, values: np.ndarray, sizes: np.ndarray, bits: int, parts: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Order texts' n-grams, which lie end to end, by `id >> bits` first and by text second.

    The sizes come back with a row for each such part.
    """
    counts, start = np.zeros((parts, len(sizes)), np.int64), 0
    for text, size in enumerate(sizes):
        for each in ids[start : start + size]:
            counts[np.uint32(each >> bits), text] += 1
        start += size
    firsts = (counts.cumsum() - counts.ravel()).reshape(counts.shape)
    new_ids, new_values, start = np.empty_like(ids), np.empty_like(values), 0
    for text, size in enumerate(sizes):
        places = firsts[:, text].astype(np.uint64)
        for n in range(np.uint64(start), np.uint64(start + size)):
            part = np.uint32(ids[n] >> bits)
            new_ids[places[part]], new_values[places[part]] = ids[n], values[n]
            places[part] += np.uint64(1)
        start += size
    return new_ids, new_values, counts


@_jit
def tf_idf(columns: np.ndarray, counts: np.ndarray, idf: np.ndarray) -> np.ndarray:
    """Return the root of each count times its column's `idf`."""
    values = np.sqrt(counts.astype(np.float32))
    for n in range(len(values)):
        values[n] *= idf[np.uint32(columns[n])]
    return values
