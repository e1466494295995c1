"""An input cut into shards that are the same on every run."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import pyarrow as pa

from raypan.corpus.corpus import Prepared
from raypan.corpus.staging import Part

# A long job takes larger shards, up to a limit that keeps a shard's texts in memory.
_MANY_SHARDS, _MOST_GROWTH = 2048, 16


@dataclass(frozen=True)
class Span:
    """Some rows of a file of records."""

    part: Part
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start


Shard: TypeAlias = Span | pa.Table


def cut(prepared: Prepared, usual: int) -> list[Span]:
    size = min(max(usual, len(prepared) // _MANY_SHARDS), usual * _MOST_GROWTH)
    return [
        Span(part, start, min(start + size, part.rows))
        for part in prepared.parts
        for start in range(0, part.rows, size)
    ]


def rows_of(shard: Shard) -> pa.Table:
    return _read(shard.part)[shard.start : shard.stop] if isinstance(shard, Span) else shard


@lru_cache(maxsize=2)
def _read(part: Part) -> pa.Table:
    return part.read()
