"""These benchmarks time a search among accounts: in bulk beside FAISS, and in an index."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

import raypan
from benchmarks.speed.inputs import texts_of
from benchmarks.speed.measure import Bench, Row, ratios, seconds
from raypan.scoring.work_files import read_arrays
from raypan.search import codes
from raypan.search.accounts import SHARD_SIZE, SUMMARISED, Accounts
from raypan.search.normalisation import Normalised
from raypan.search.pooling import unit
from raypan.search.tiled import TiledSearch
from raypan.search.tiles import Section
from raypan.storage.uri import Uri
from raypan.utils.hashing import keys_of, seeded_rng
from raypan.utils.pipeline import OnDone, Stage, chunks, map_locally

_INDEXED, _CALLS, _CHARACTERS = 100_000, 20, 600
_KNOWN, _QUERIES, _WIDTH, _TOP, _RATE = 1_000_000, 10_000, 256, 10, 0.05


def speed(bench: Bench, known: int = _KNOWN, queries: int = _QUERIES) -> Iterator[Row]:
    """Measure the search's CPU time beside FAISS's, on one thread each.

    raypan reads and decodes its shards, and writes its tiles. FAISS is handed the same normalised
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


def one_account(bench: Bench, known: int = _INDEXED) -> Iterator[Row]:
    """Time `index.search` of the default model on one thread, from four texts to their frame."""
    model, folder = raypan.load(), bench.work / f"index-{known}"
    prose = " ".join(each["text"] for each in texts_of(bench.corpus / "train"))

    def drawn(name: str, count: int, size: int) -> list[str]:
        starts = seeded_rng(name).choice(len(prose) - size, count, replace=False)
        return [prose[start : start + size] for start in starts]

    if not folder.exists():
        model.index(drawn("known", known, _CHARACTERS)).save(folder)
    index, texts = model.index(folder), drawn("new", 4 * _CALLS, 1500)
    with threadpool_limits(1):
        calls = [seconds(partial(index.search, {"new": own})) for own in chunks(texts, 4)]
    size = sum(file.stat().st_size for file in folder.iterdir()) / len(index)
    detail = f"{1000 * median(calls):.0f} ms. The saved index has {size:,.0f} bytes an account"
    what = f"Searching one account in an index of {len(index):,}, calls a second"
    yield Row(what, "100 ms", "1", [0.1 / each for each in calls], detail)


def _turn(new: Accounts, known: Accounts, work: Path) -> tuple[float, float, float, int]:
    """The seconds of FAISS, of raypan, and of its search alone; and the accounts that agree."""
    import faiss

    faiss.omp_set_num_threads(1)
    spent = Counter[str]()

    def mapper(items: Sequence[Any], *stages: Stage, on_done: OnDone = None) -> Iterator[Any]:
        started, results = time.process_time(), list(map_locally(items, *stages, on_done=on_done))
        spent[stages[0].name] += time.process_time() - started
        return iter(results)

    shutil.rmtree(work, ignore_errors=True)
    started = time.process_time()
    strips = TiledSearch(new, known, Uri.of(work), mapper, gpu=False).search(_TOP, _RATE).strips
    whole, flat = time.process_time() - started, faiss.IndexFlatIP(_WIDTH)
    for section in (section for tile in strips[0].tiles for section in tile.known):
        flat.add(_rows(section))
    asked = np.concatenate([_rows(own) for each in strips for own in each.queries])
    started, wanted = time.process_time(), flat.search(asked, _TOP)[1]
    theirs = time.process_time() - started
    found = np.concatenate([each.candidates().best.numbers[:, :_TOP] for each in strips])
    same = int((np.sort(found) == np.sort(wanted)).all(1).sum())
    return theirs, whole, whole - spent["normalise"], same


def summarised(vectors: np.ndarray, ids: Sequence[str]) -> pa.Table:
    """Return accounts that have these vectors, and no passages in common."""
    same = {"is_named": True, "length": 1, "weight": 1, "distance": 0, "characters": 1, "least": 0}
    own = codes.encode(vectors)
    keys = keys_of([code.tobytes().hex() for code in own])
    rows = [
        same | {"id": id_, "code": code.tobytes(), "key": key, "sketch": b"", "marks": b""}
        for id_, code, key in zip(ids, own, keys, strict=True)
    ]
    return pa.Table.from_pylist(rows, SUMMARISED)


def _rows(section: Section) -> np.ndarray:
    return Normalised(**read_arrays(section.file)).rows()


def _random(folder: Uri, count: int) -> Accounts:
    def shard(start: int) -> pa.Table:
        numbers = range(start, min(start + SHARD_SIZE, count))
        rng = seeded_rng("vectors", count, start)
        vectors = unit(rng.standard_normal((len(numbers), _WIDTH), np.float32))
        return summarised(vectors, [f"{count}-{number}" for number in numbers])

    return Accounts.open(folder) or Accounts.write(folder, map(shard, range(0, count, SHARD_SIZE)))


BENCHMARKS = {"search": speed, "index": one_account}
