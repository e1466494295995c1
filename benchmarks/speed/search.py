"""This benchmark times a search among accounts beside FAISS."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.speed.measure import Bench, Row, ratios
from raypan.scoring.work_files import read_arrays, write_arrays
from raypan.search.accounts import Accounts, unit
from raypan.search.index import Index
from raypan.search.normalisation import as_queries
from raypan.storage.uri import Uri
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import Stage, map_locally

_KNOWN, _QUERIES, _WIDTH, _TOP, _RATE = 1_000_000, 10_000, 256, 10, 0.05


def speed(bench: Bench, known: int = _KNOWN, queries: int = _QUERIES) -> Iterator[Row]:
    """Measure the search's CPU time beside FAISS's, on one thread each.

    raypan reads its shards from disk and writes its tiles. FAISS is handed the same normalised
    vectors in memory, and only its search is timed.
    """
    sides = [_random(Uri.of(bench.work) / f"vectors-{n}", n) for n in (queries, known)]
    with threadpool_limits(1):
        turns = [_turn(*sides, bench.work / "search") for _ in range(bench.runs)]
    theirs, whole, searching, same = zip(*turns, strict=True)
    what = f"Searching {queries:,} accounts among {known:,}, accounts a second"
    detail = f"FAISS takes {min(theirs):.0f} s. The same top {_TOP} for {min(same):,} accounts"
    yield Row(what, "FAISS flat", "0.8", ratios(theirs, searching), detail)
    yield Row(
        "The same, with normalising every vector first", "FAISS flat", "", ratios(theirs, whole)
    )


def _turn(new: Accounts, known: Accounts, work: Path) -> tuple[float, float, float, int]:
    """The seconds of FAISS, of raypan, and of its search alone; and the accounts that agree."""
    import faiss

    faiss.omp_set_num_threads(1)
    seconds = Counter[str]()

    def mapper(items: Sequence[Any], *stages: Stage) -> Iterator[Any]:
        started, results = time.process_time(), list(map_locally(items, *stages))
        seconds[stages[0].name] += time.process_time() - started
        return iter(results)

    shutil.rmtree(work, ignore_errors=True)
    started = time.process_time()
    strips = Index(new, known, Uri.of(work), mapper, gpu=False).search(_TOP, _RATE).strips
    whole, flat = time.process_time() - started, faiss.IndexFlatIP(_WIDTH + 2)
    for shard in (shard for tile in strips[0].tiles for shard in tile.known):
        flat.add(read_arrays(shard.file)["vectors"])
    shards = (shard for each in strips for shard in each.queries)
    asked = as_queries(np.concatenate([read_arrays(each.file)["vectors"] for each in shards]))
    started, wanted = time.process_time(), flat.search(asked, _TOP)[1]
    theirs = time.process_time() - started
    found = np.concatenate([each.best()[1].numbers[:, :_TOP] for each in strips])
    same = int((np.sort(found) == np.sort(wanted)).all(1).sum())
    return theirs, whole, whole - seconds["normalise"], same


def _random(folder: Uri, count: int) -> Accounts:
    accounts = Accounts(folder, count)
    for shard in (each for each in accounts.with_sample if not each.file.exists()):
        rng, numbers = (
            seeded_rng("vectors", count, shard.start),
            shard.start + np.arange(len(shard)),
        )
        vectors = unit(rng.standard_normal((len(shard), _WIDTH), np.float32))
        write_arrays(shard.file, {"vectors": vectors, "numbers": numbers, "keys": numbers + count})
    return accounts


BENCHMARKS = {"search": speed}
