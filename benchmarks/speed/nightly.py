"""This benchmark checks that a nightly search costs what is new, whatever came before it."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import copy_files

from benchmarks.speed import inputs
from benchmarks.speed.commands import raypan
from benchmarks.speed.measure import Bench, Row, ratios
from benchmarks.speed.slow_s3 import BUCKET, slow_s3
from raypan.storage.uri import Uri
from raypan.utils.environment import variables
from raypan.utils.hashing import seeded_rng

_HISTORIES, _NIGHT, _KNOWN = (100_000, 1_000_000), 10_000, 1_000
_CHARACTERS, _POSTS_OF_AN_ACCOUNT = 60, 10
_POSTS_IN_A_TABLE, _TABLES_IN_A_RUN = 10_000, 10


def _write_posts(prose: str, file: Path, first: int, authors: np.ndarray, prefix: str) -> None:
    starts = seeded_rng("posts", prefix, first).integers(
        len(prose) - _CHARACTERS, size=len(authors)
    )
    columns = {
        "id": np.arange(len(authors)) + first,
        "author": [f"{prefix}{each}" for each in authors],
        "text": [prose[at : at + _CHARACTERS] for at in starts.tolist()],
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), file)


def _model(bench: Bench) -> Path:
    """The cheapest model, so that the history's cost shows."""
    model = bench.work / "tetragram"
    if not (model / "metrics.json").exists():
        data = inputs.first_pairs(bench.corpus / "train", bench.work, 400)
        settings = f"data.train={data}", "data.split.method=pairs", f"output={model}"
        raypan(bench.work, "train", "verification/tetragram", *settings)
    return model / "model"


def _night(bench: Bench, place: object) -> dict[str, float]:
    """Run one night on the inbox and the data set in this place, and return its costs."""
    command = ["nightly", "-m", _model(bench), "--known", bench.work / "banned", "--local"]
    command += ["-i", f"{place}/inbox", "-o", f"{place}/leads", "--settle", 0, "--json"]
    before, started = os.times(), time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "raypan", *map(str, command)], cwd=bench.work, capture_output=True
    )
    seconds, after = time.perf_counter() - started, os.times()
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    cpu = sum(after[2:4]) - sum(before[2:4])
    return {"time": seconds, "CPU time": cpu, "records": json.loads(done.stdout)["records"]}


def _history(bench: Bench, prose: str, posts: int) -> Path:
    """Build a data set from so many posts. Each table has accounts of its own."""
    folder, step = bench.work / f"history-{posts}", _POSTS_IN_A_TABLE * _TABLES_IN_A_RUN
    for first in range(0, posts, step):
        if (done := folder / f"done-{first}").exists():
            continue
        for start in range(first, first + step, _POSTS_IN_A_TABLE):
            authors = (start + np.arange(_POSTS_IN_A_TABLE)) // _POSTS_OF_AN_ACCOUNT
            _write_posts(prose, folder / f"inbox/old/{start:09}.parquet", start, authors, "user-")
        _night(bench, folder)
        done.touch()
    return folder


def _turns(bench: Bench, prose: str, places: Mapping[int, str], where: str) -> Iterator[Row]:
    """Each night has 2,000 accounts, of which half are drawn from all that were seen before."""
    costs: dict[int, list[dict[str, float]]] = {posts: [] for posts in places}
    for turn in range(bench.runs):
        for posts, place in places.items():
            first, seen = posts + turn * _NIGHT, posts // _POSTS_OF_AN_ACCOUNT
            old = seeded_rng("returning", turn).choice(seen, _NIGHT // 10, replace=False)
            authors = np.repeat([*old, *range(first, first + len(old))], 5)
            _write_posts(prose, file := bench.work / "tonight.parquet", first, authors, "user-")
            Uri.of(f"{place}/inbox/new/{turn}.parquet").write(file.read_bytes())
            costs[posts].append(_night(bench, place))
            assert costs[posts][-1]["records"] == _NIGHT
    few, many = _HISTORIES
    for kind in "time", "CPU time":
        below, above = ([each[kind] for each in costs[posts]] for posts in _HISTORIES)
        work = f"{_NIGHT:,} new posts after {many:,}, {where}: {kind}"
        detail = f"{median(above):.1f} and {median(below):.1f} s"
        yield Row(work, f"After {few:,}", "At most 1.5", ratios(above, below), detail)


def _histories(bench: Bench) -> tuple[str, dict[int, Path]]:
    prose = " ".join(each["text"] for each in inputs.texts_of(bench.corpus / "train"))
    if not (known := bench.work / "banned/known.parquet").exists():
        _write_posts(prose, known, 0, np.arange(_KNOWN * 10) // 10, "banned-")
    return prose, {posts: _history(bench, prose, posts) for posts in _HISTORIES}


def from_a_disk(bench: Bench) -> Iterator[Row]:
    """Time nights on copies of two data sets. Their old tables stay in the inbox."""
    prose, folders = _histories(bench)
    for posts, folder in folders.items():
        shutil.copytree(folder / "leads", folder / "before", copy_function=os.link)
        size = sum(file.size or 0 for file in Uri.of(folder / "leads").listing(True).values())
        each = size / (posts // _POSTS_OF_AN_ACCOUNT + _KNOWN)
        work = f"The data set of {posts:,} posts: bytes for an account"
        yield Row(work, "4,000", "At most 1", [each / 4000], f"{each:,.0f}, with its posts' hashes")
    try:
        yield from _turns(bench, prose, {n: str(own) for n, own in folders.items()}, "disk")
    finally:
        for folder in folders.values():
            for name in "leads", "inbox/new":
                shutil.rmtree(folder / name, ignore_errors=True)
            (folder / "before").rename(folder / "leads")


def from_s3(bench: Bench) -> Iterator[Row]:
    """Time nights on a server that answers 30 ms late. The old tables have been removed."""
    prose, folders = _histories(bench)
    with slow_s3(bench.work / "nights-s3") as server, variables(server):
        places = {posts: f"s3://{BUCKET}/{posts}" for posts in folders}
        for posts, place in places.items():
            target = Uri.of(f"{place}/leads")
            copy_files(str(folders[posts] / "leads"), target.path, destination_filesystem=target.fs)
        yield from _turns(bench, prose, places, "S3")
    shutil.rmtree(bench.work / "nights-s3")


BENCHMARKS = {"nights": from_a_disk, "nights-s3": from_s3}
