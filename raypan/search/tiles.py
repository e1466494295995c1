"""A search cut into tiles, each of some queries and some known accounts, and the stages for one."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import pyarrow as pa

from raypan.scoring.work_files import Arrays, read_arrays, write_arrays
from raypan.search import accounts, nearest
from raypan.search.accounts import Shard
from raypan.search.nearest import Best, Candidates
from raypan.search.normalisation import Cohort, Normalised
from raypan.search.threshold import Tail
from raypan.storage.uri import Uri
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import chunks, prefetched

_QUERY_FLOATS, _KNOWN_FLOATS = 2**22, 2**24  # In a tile, unless one section has more.
_MOST_SECTIONS = 32
_FILES_AT_ONCE = 8


@dataclass(frozen=True)
class Section:
    """Neighbouring shards, with the file for their judged accounts once those are normalised."""

    shards: Sequence[Shard]
    file: Uri

    def __len__(self) -> int:
        return sum(map(len, self.shards))

    def read(self) -> pa.Table:
        return pa.concat_tables(prefetched(Shard.read, self.shards, _FILES_AT_ONCE))


@dataclass(frozen=True)
class Tile:
    """Some queries and some known accounts, with the file for their best scores."""

    queries: Sequence[Section]
    known: Sequence[Section]
    depth: int
    is_within: bool  # The queries are among the known accounts.
    file: Uri

    def __len__(self) -> int:
        return sum(map(len, self.queries)) * sum(map(len, self.known))


@dataclass(frozen=True)
class Strip:
    """Some queries, and the tiles that together search all the known accounts for them."""

    queries: Sequence[Section]
    tiles: Sequence[Tile]

    def candidates(self) -> Candidates:
        """Return the best that any of the tiles has found."""
        first, found, among, are_known = self.tiles[0], None, 0, np.array(False)
        for arrays in prefetched(read_arrays, (each.file for each in self.tiles), _FILES_AT_ONCE):
            own = Best(arrays["scores"], arrays["numbers"])
            found = (found.beside(own) if found else own).top(first.depth)
            among, are_known = among + int(arrays["known"][0]), are_known | arrays["are_known"]
        assert found
        return Candidates(arrays["queries"], found, among - first.is_within, are_known)

    def tail(self) -> Tail:
        found = self.candidates()
        return Tail.of(found.best.scores, found.among)


def sections(shards: Sequence[Shard], stem: Uri) -> list[Section]:
    """Join small shards, so that each section is worth reading the cohort for."""
    joined: dict[int, list[Shard]] = {}
    for shard in shards:
        joined.setdefault(shard.start // accounts.SHARD_SIZE, []).append(shard)
    return [Section(own, stem.parent / f"{stem.name}-{n}.safetensors") for n, own in joined.items()]


def normalise(cohort: Uri, section: Section) -> None:
    table = section.read()
    own = Cohort(**read_arrays(cohort)).normalised(table)
    numbers = own.numbers + section.shards[0].start
    if accounts.ORIGIN in table.column_names:
        numbers = table[accounts.ORIGIN].to_numpy()
    write_arrays(section.file, vars(own) | {"numbers": numbers})


def cut(
    queries: Sequence[Section], known: Sequence[Section], width: int, depth: int, folder: Uri
) -> list[Strip]:
    """Cut a search into tiles that do not depend on the workers, so that any job can resume it."""

    def grouped(every: Sequence[Section], floats: int) -> list[Sequence[Section]]:
        size = round(floats / width / accounts.SHARD_SIZE)
        return chunks(every, min(max(size, 1), _MOST_SECTIONS))

    def tile(some: Sequence[Section], others: Sequence[Section]) -> Tile:
        ends = [(each[0].file.name, len(each)) for each in (some, others)]
        is_within = some[0].shards[0].file.parent == others[0].shards[0].file.parent
        return Tile(some, others, depth, is_within, folder / f"{digest_of(ends, depth)}.tile")

    rows, columns = grouped(queries, _QUERY_FLOATS), grouped(known, _KNOWN_FLOATS)
    return [Strip(some, [tile(some, others) for others in columns]) for some in rows]


def read_tile(tile: Tile) -> tuple[Tile, Normalised, Normalised]:
    return tile, _joined(tile.queries), _joined(tile.known)


def multiply(gpu: bool, loaded: tuple[Tile, Normalised, Normalised]) -> tuple[Uri, Arrays]:
    """Find each query's best candidates in a tile: with `gpu`, on this process's GPU, if any."""
    tile, queries, known = loaded
    device = "cuda" if gpu and import_module("torch").cuda.is_available() else None
    found = nearest.search(queries, known, tile.depth, tile.is_within, device)
    result = {"queries": found.queries, "known": np.array([len(known)])}
    return tile.file, result | found.best._asdict() | {"are_known": found.are_known}


def write_tile(result: tuple[Uri, Arrays]) -> None:
    write_arrays(*result)


def _joined(some: Sequence[Section]) -> Normalised:
    threads = 1 if some[0].file.is_local else _FILES_AT_ONCE
    parts = prefetched(read_arrays, (each.file for each in some), threads)
    return Normalised.joined([Normalised(**each) for each in parts])
