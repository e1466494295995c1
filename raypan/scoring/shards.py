"""An input cut into shards that are the same on every run."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import pyarrow as pa

from raypan.corpus.corpus import Prepared
from raypan.corpus.parts import Part
from raypan.model import Model
from raypan.seeds import digest_of

# A long job takes larger shards, up to a limit that keeps a shard's texts in memory. A network's
# short job takes smaller ones, or most actors would idle while the last shard runs.
_MANY_SHARDS, _FEW_SHARDS, _MOST_CHANGE = 2048, 64, 16


@dataclass(frozen=True)
class Span:
    """Some rows of a file of records."""

    part: Part
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def name(self) -> str:
        """It follows from the rows' content, so a changed row never finds an old answer."""
        part = self.part
        return digest_of(part.digest, part.first_row, part.gaps, self.start, self.stop)


Shard: TypeAlias = Span | pa.Table


def cut(prepared: Prepared, model: Model) -> list[Span]:
    """A model that compares stored vectors takes whole parts: they read each vector once."""
    if model.embedder():
        return [Span(part, 0, part.rows) for part in prepared.parts if part.rows]
    usual = model.shard_size
    size = min(max(usual, len(prepared) // _MANY_SHARDS), usual * _MOST_CHANGE)
    if model.wants_gpu:
        size = min(size, max(len(prepared) // _FEW_SHARDS, usual // _MOST_CHANGE, 1))
    return [
        Span(part, start, min(start + size, part.rows))
        for part in prepared.parts
        for start in range(0, part.rows, size)
    ]


def rows_of(shard: Shard) -> pa.Table:
    return _read(shard.part)[shard.start : shard.stop] if isinstance(shard, Span) else shard


@lru_cache(maxsize=1)
def _read(part: Part) -> pa.Table:
    return part.read()
