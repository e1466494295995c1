"""A search cut into tiles, each of some queries and some known accounts, and the stages for one."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from raypan.scoring.work_files import Arrays, read_arrays, write_arrays
from raypan.search import nearest
from raypan.search.accounts import SHARD_SIZE, Shard
from raypan.search.nearest import Best
from raypan.search.normalisation import as_queries
from raypan.search.threshold import Tail
from raypan.storage.uri import Uri
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import chunks, prefetched

_QUERY_FLOATS, _KNOWN_FLOATS = 2**22, 2**24  # In a tile, unless one shard has more.
_MOST_SHARDS = 32
_FILES_AT_ONCE = 8


@dataclass(frozen=True)
class Tile:
    """Some queries and some known accounts, with the file for their best scores."""

    queries: Sequence[Shard]
    known: Sequence[Shard]
    depth: int
    file: Uri

    def __len__(self) -> int:
        return sum(map(len, self.queries)) * sum(map(len, self.known))


@dataclass(frozen=True)
class Strip:
    """Some queries, and the tiles that together search all the known accounts for them."""

    queries: Sequence[Shard]
    tiles: Sequence[Tile]
    is_within: bool  # The queries are among the known accounts, and must not find themselves.

    def __len__(self) -> int:
        return sum(map(len, self.queries))

    def best(self) -> tuple[np.ndarray, Best, int]:
        """Return the queries' numbers, their best candidates, and how many they were among."""
        found, candidates = None, -int(self.is_within)
        for arrays in prefetched(read_arrays, (each.file for each in self.tiles), _FILES_AT_ONCE):
            numbers, own = arrays["queries"], Best(arrays["scores"], arrays["numbers"])
            if self.is_within:
                own = Best(np.where(own.numbers == numbers[:, None], -np.inf, own[0]), own.numbers)
            found = (found.beside(own) if found else own).top(self.tiles[0].depth)
            candidates += int(arrays["known"][0])
        assert found
        return numbers, found, candidates

    def tail(self) -> Tail:
        _, best, candidates = self.best()
        return Tail.of(best.scores, candidates)


def cut(
    queries: Sequence[Shard], known: Sequence[Shard], width: int, depth: int, folder: Uri
) -> list[Strip]:
    """Cut a search into tiles that do not depend on the workers, so that any job can resume it."""

    def grouped(shards: Sequence[Shard], floats: int) -> list[Sequence[Shard]]:
        return chunks(shards, min(max(round(floats / width / SHARD_SIZE), 1), _MOST_SHARDS))

    def tile(some: Sequence[Shard], others: Sequence[Shard]) -> Tile:
        ends = [(each[0].folder.name, each[0].name, len(each)) for each in (some, others)]
        return Tile(some, others, depth + is_within, folder / f"{digest_of(ends, depth)}.tile")

    is_within, columns = queries[0].folder == known[0].folder, grouped(known, _KNOWN_FLOATS)
    rows = grouped(queries, _QUERY_FLOATS)
    return [Strip(some, [tile(some, others) for others in columns], is_within) for some in rows]


def read_tile(tile: Tile) -> tuple[Tile, Arrays, Arrays]:
    return tile, _joined(tile.queries), _joined(tile.known)


def multiply(gpu: bool, loaded: tuple[Tile, Arrays, Arrays]) -> tuple[Uri, Arrays]:
    """Find each query's best candidates in a tile: with `gpu`, on this process's GPU, if any."""
    tile, queries, known = loaded
    sides, shape = (as_queries(queries["vectors"]), known["vectors"]), (len(queries["numbers"]), 0)
    if not all(map(len, sides)):
        best = Best(np.empty(shape, np.float32), np.empty(shape, np.int64))
    elif gpu and import_module("torch").cuda.is_available():
        best = nearest.with_torch(*sides, tile.depth, "cuda")
    else:
        best = nearest.on_cpu(*sides, tile.depth)
    result = {"queries": queries["numbers"], "known": np.array([len(known["numbers"])])}
    return tile.file, result | {"scores": best.scores, "numbers": known["numbers"][best.numbers]}


def write_tile(result: tuple[Uri, Arrays]) -> None:
    write_arrays(*result)


def _joined(shards: Sequence[Shard]) -> Arrays:
    threads = 1 if shards[0].folder.is_local else _FILES_AT_ONCE
    parts = list(prefetched(read_arrays, (each.file for each in shards), threads))
    return {name: np.concatenate([each[name] for each in parts]) for name in ("vectors", "numbers")}
