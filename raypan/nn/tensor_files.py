"""Safetensors files, read in ranges and written one tensor at a time, on any storage.

The safetensors library takes only a local path or the whole content.
"""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
import xxhash
from torch import Tensor

from raypan.storage import stored_file
from raypan.storage.stored_file import Content, StoredFile
from raypan.storage.uri import Uri

_DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
    "I32": torch.int32,
    "I16": torch.int16,
    "I8": torch.int8,
    "U8": torch.uint8,
    "BOOL": torch.bool,
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_WORD = 8  # The bytes that give the header's length, and to which the header is padded.


class TensorFile:
    """Reads ranges of a file's tensors. Several threads may use it at once."""

    def __init__(self, content: Content) -> None:
        self._file = stored_file.opened(content)
        length = int.from_bytes(self._file.read_at(_WORD, 0), "little")
        self._header: dict[str, Any] = json.loads(self._file.read_at(length, _WORD))
        self._header.pop("__metadata__", None)
        self._start = _WORD + length

    def layout(self) -> dict[str, Tensor]:
        """Return each tensor's shape and type, as a tensor on the meta device."""
        return {
            name: torch.empty(entry["shape"], dtype=_DTYPES[entry["dtype"]], device="meta")
            for name, entry in self._header.items()
        }

    def read(self, name: str, start: int, stop: int) -> Tensor:
        """Return a range of the flattened tensor. The range must not be empty."""
        entry = self._header[name]
        dtype = _DTYPES[entry["dtype"]]
        offset = self._start + entry["data_offsets"][0] + start * dtype.itemsize
        content = bytearray(self._file.read_at((stop - start) * dtype.itemsize, offset))
        return torch.frombuffer(content, dtype=dtype)


def write(
    file: Uri, layout: Mapping[str, Tensor], values: Callable[[str], Tensor] | None = None
) -> StoredFile:
    """Write a file of tensors. `values` gives each in its turn, or else the layout does."""
    names = sorted(layout, key=lambda name: (-layout[name].itemsize, name))  # Keeps them aligned.
    header, end = {}, 0
    for name in names:
        dtype, shape = layout[name].dtype, list(layout[name].shape)
        start, end = end, end + math.prod(shape) * dtype.itemsize
        header[name] = {"dtype": _NAMES[dtype], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _WORD)
    digest = xxhash.xxh3_64(head := len(text).to_bytes(_WORD, "little") + text)
    with file.writing() as sink:
        sink.write(head)
        for name in names:
            tensor = (values(name) if values else layout[name]).detach()
            flat = tensor.to("cpu", layout[name].dtype).contiguous().view(-1)
            if len(flat):
                content = flat.view(torch.uint8).numpy().data
                sink.write(content)
                digest.update(content)
    return StoredFile(file, f"{digest.intdigest() >> 1:016x}")
