"""A vector of length 1 in under 3 kB, however wide it is, with unbiased inner products.

The vector is cut into bands, and each band is rotated, which makes its numbers about normal. A
band gets from 1 to 16 bits a number, and more the more it adds to an inner product's error. So a
vector of up to 2,000 numbers loses next to nothing. Nothing is fitted: a code follows from its own
vector alone. Codes are rows of bytes, and decode to the rotated vector.
"""

from functools import cache

import numpy as np

from raypan.utils.hashing import keys_of
from raypan.utils.pipeline import chunks

BAND = 256
MOST_BYTES = 2944

_MOST_BANDS, _MOST_BITS = 64, 16
_ROWS_AT_ONCE = 64
_RELUCTANCE = 1.5  # Of a level to move for a small addition.
# The best uniform quantisers of a normal number, by their bits (Max, 1960): the highest level, in
# standard deviations, and the error's share of the variance. More bits reach the largest number.
_REACHES = np.array([0.798, 1.494, 2.051, 2.514, 2.916, 3.279, *[np.inf] * 10], np.float32)
_ERRORS = np.array([0.3634, 0.1188, 0.0374, *0.0115 / 3.4 ** np.arange(13)])
_GAINS = -np.diff(_ERRORS / (1 - _ERRORS))  # From each further bit, once the bias is taken out.


def encode(vectors: np.ndarray) -> np.ndarray:
    """Return a code for each row, of which there must be at least one."""
    return np.concatenate([of_rotated(rotated(some)) for some in chunks(vectors, _ROWS_AT_ONCE)])


def rotated(vectors: np.ndarray) -> np.ndarray:
    """Return the rows as codes decode them. Too wide a row is first folded onto itself."""
    count, width = vectors.shape
    size = min(-(-width // BAND), _MOST_BANDS) * BAND
    signed = np.pad(vectors * _signs(width), ((0, 0), (0, -width % size)))
    folded = signed.reshape(count, -1, size).sum(1, np.float32)
    # In fp32, some CPUs would round the product differently for each number of rows.
    return np.asarray(folded.reshape(-1, BAND) @ _hadamard(), np.float32).reshape(count, size)


def of_rotated(rows: np.ndarray) -> np.ndarray:
    """Return the codes of rows that are rotated already."""
    bands = rows.reshape(len(rows), -1, BAND)
    energies = np.vecdot(bands, bands)
    bits = _allocated(energies)
    levels, units = _quantised(bands, bits)
    return _packed(levels, bits, energies / np.maximum(np.vecdot(bands, units), 1e-20))


def decode(codes: np.ndarray) -> np.ndarray:
    """Return each code's rotated vector. Its error makes it a little longer than 1."""
    if not len(codes):
        return np.empty((0, 0), np.float32)
    rows = np.empty((len(codes), int(codes[0, 0]), BAND), np.float32)
    for out, some in zip(chunks(rows, _ROWS_AT_ONCE), chunks(codes, _ROWS_AT_ONCE), strict=True):
        own = fields(some)
        levels = _unpacked(own["planes"].reshape(-1, BAND // 8), own["bits"].ravel())
        out[:] = _values(levels.reshape(out.shape), own["bits"], own["reaches"].astype(np.float32))
    return rows.reshape(len(codes), -1)


def added(code: np.ndarray, length: float, more: np.ndarray) -> tuple[np.ndarray, float]:
    """Add a rotated vector to the one of this code and length. Return the sum's code and length.

    Rounding would swallow a small addition to a band of few bits, and rounding at random would
    forget all but the last. So the addition is enlarged until its largest numbers move a level,
    and the smaller it is, the fewer of them do.
    """
    (own,), more = fields(code[None]), more.reshape(-1, BAND)
    bits, kept = own["bits"][None], 1 - _ERRORS[own["bits"] - 1].astype(np.float32)
    earlier = decode(code[None]).reshape(-1, BAND) * np.float32(length)
    before, news = np.vecdot(earlier, earlier) * kept, np.vecdot(more, more)
    energies = np.maximum(before + news + 2 * np.vecdot(earlier, more), before / 16)
    half_steps = length * own["reaches"].astype(np.float32) * kept / _tops(own["bits"])
    moving = np.sqrt(news / BAND * _RELUCTANCE * np.log1p(length / np.sqrt(news.sum()))) + 1e-20
    bands = earlier * kept[:, None] + more * np.maximum(half_steps / moving, 1)[:, None]
    total = float(np.sqrt(energies.sum()))
    levels, units = _quantised(bands[None] / total, bits)
    reaches = np.sqrt(energies / kept / np.vecdot(units, units)) / total
    return _packed(levels, bits, reaches)[0], total


def bit_planes(row: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Return this many planes for each band of a rotated vector, and what each last one weighs."""
    bands = row.reshape(1, -1, BAND)
    levels, units = _quantised(bands, np.full(bands.shape[:2], bits))
    reaches = np.vecdot(bands, bands) / np.maximum(np.vecdot(bands, units), 1e-20)
    planes = np.packbits(levels[0, :, None] >> np.arange(bits)[::-1, None] & 1, 2)
    return planes, (reaches[0] / (2**bits - 1)).astype(np.float32)


def fields(codes: np.ndarray) -> np.ndarray:
    """View codes as records: each band's `bits` and `reaches`, and all the bands' bit `planes`."""
    return np.ascontiguousarray(codes).view(_layout(int(codes[0, 0])))[:, 0]


@cache
def _layout(bands: int) -> np.dtype:
    """A band's planes lie together, the highest bit first, and begin at a multiple of 8 bytes."""
    start = -(-(2 + 3 * bands) // 8) * 8
    planes = min((MOST_BYTES - start) // (BAND // 8), _MOST_BITS * bands)
    formats = ["u1", ("<f2", (bands,)), ("u1", (bands,)), ("u1", (planes, BAND // 8))]
    names, offsets = ["bands", "reaches", "bits", "planes"], [0, 2, 2 + 2 * bands, start]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets})


def _allocated(energies: np.ndarray) -> np.ndarray:
    """A band's error meets another vector's band of about its own energy, hence the square."""
    count, bands = energies.shape
    gains = (energies.astype(np.float64)[..., None] ** 2 * _GAINS).reshape(count, -1)
    spare = _layout(bands)["planes"].shape[0] - bands
    is_given = np.zeros(gains.shape, bool)
    np.put_along_axis(is_given, np.argsort(-gains, kind="stable")[:, :spare], True, 1)
    return np.asarray(1 + is_given.reshape(count, bands, -1).sum(2))


def _quantised(bands: np.ndarray, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each number's nearest level, and that level's value if the highest is 1."""
    limits = np.sqrt(np.vecdot(bands, bands) / BAND + 1e-20) * _REACHES[bits - 1]
    reaches, tops = _rounded_up(np.minimum(np.abs(bands).max(2), limits)), _tops(bits)[..., None]
    places = (bands / reaches[..., None] + 1) * (tops / 2) + 0.5
    levels = places.clip(0, tops).astype(np.uint16)
    return levels, _values(levels, bits, np.ones_like(reaches))


def _values(levels: np.ndarray, bits: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    values = levels * (2 * reaches / _tops(bits))[..., None]
    values -= reaches[..., None]
    return np.asarray(values)


def _packed(levels: np.ndarray, bits: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    count, bands = bits.shape
    records, flat = np.zeros(count, _layout(bands)), bits.ravel().astype(int)
    owners = np.arange(len(flat)).repeat(flat)
    shifts = (flat.cumsum()[owners] - 1 - np.arange(len(owners))).astype(np.uint16)
    planes = np.packbits((levels.reshape(-1, BAND)[owners] >> shifts[:, None] & 1).astype(bool), 1)
    records["bands"], records["bits"], records["reaches"] = bands, bits, reaches
    records["planes"] = planes.reshape(records["planes"].shape)
    return records.view(np.uint8).reshape(count, -1)


def _unpacked(planes: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Each band's levels. They grow a byte at a time, eight of them side by side in a word."""
    firsts, parts = bits.cumsum(dtype=np.int64) - bits, []
    for start in range(0, bits.max(), 8):
        words = np.zeros((len(bits), BAND // 8), np.uint64)
        for place in range(start, min(start + 8, bits.max())):
            has = slice(None) if place < bits.min() else np.flatnonzero(bits > place)
            more = np.unpackbits(planes[firsts[has] + place], 1).view(np.uint64)
            words[has] = words[has] << 1 | more
        parts.append(words.view(np.uint8))
    high, *low = parts
    return high.astype(np.uint16) << bits.clip(8)[:, None] - 8 | low[0] if low else high


def _tops(bits: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp2(bits, dtype=np.float32) - 1)


def _rounded_up(reaches: np.ndarray) -> np.ndarray:
    """To a number of half precision, and above zero."""
    near = reaches.astype(np.float16)
    is_low = (near < reaches) | (near == 0)
    return np.where(is_low, np.nextafter(near, np.float16(np.inf)), near).astype(np.float32)


@cache
def _signs(width: int) -> np.ndarray:
    """From hashes, since NumPy may change a generator's numbers, and codes are stored."""
    return (keys_of(list(map(str, range(width)))) % 2 * 2 - 1).astype(np.float32)


@cache
def _hadamard() -> np.ndarray:
    places = np.arange(BAND)
    is_negative = np.bitwise_count(places[:, None] & places) % 2
    return np.where(is_negative, -(BAND**-0.5), BAND**-0.5)
