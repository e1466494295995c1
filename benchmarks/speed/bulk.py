"""These benchmarks see whether bulk scoring would keep a fast GPU busy, and what it stores."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
from pyarrow.fs import copy_files

from benchmarks.speed import inputs, simulated, slow_s3
from benchmarks.speed.commands import Cost, raypan
from benchmarks.speed.measure import Bench, Row, ratios
from raypan.cluster.local import local_cluster
from raypan.core.defaults import default_verifier
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import SCHEMA, Source
from raypan.corpus.store import Store
from raypan.scoring.scorer import Scorer
from raypan.storage.uri import Uri
from raypan.utils.environment import variables
from raypan.utils.pipeline import map_locally
from tests import programs

_BACKBONE = "FacebookAI/roberta-base"
_PAIRS_A_SECOND = 200
_STORED_PAIRS = 8192
_SCRATCH_PAIRS = 500
_SHORT_CHARACTERS = 60


def from_s3(bench: Bench) -> Iterator[Row]:
    """Measure the model's share of the time when the input, texts and answers are all on S3."""
    pairs = inputs.pan_pairs(bench.corpus / "train", bench.work, _STORED_PAIRS, distinct=True)
    model, place = _model(bench, 1 / _PAIRS_A_SECOND), f"s3://{slow_s3.BUCKET}"
    shutil.rmtree(bench.work / "store", ignore_errors=True)
    shares, loads = [], []
    with slow_s3.slow_s3(bench.work / "store") as store, _cluster(bench, store):
        with variables(store.direct):
            copy_files(str(pairs / "pairs.jsonl"), f"{place}/pairs.jsonl")
        for turn in range(bench.runs):
            _score(bench, model, f"{place}/pairs.jsonl", f"{place}/out-{turn}")
            began, ended = np.loadtxt(bench.work / "calls.txt", ndmin=2).T
            shares.append((ended - began).sum() / (ended.max() - began.min()))
            loads.append(os.getloadavg()[0])
    yield Row(
        f"Scoring from S3 at 30 ms a request, simulated at {_PAIRS_A_SECOND} pairs a second:"
        " time in the model",
        "The actor's time, first shard to last",
        "At least 0.9",
        shares,
        f"{_STORED_PAIRS:,} pairs, no text twice. Load average {median(loads):.1f}",
    )


def driver(bench: Bench) -> Iterator[Row]:
    """Measure the driver's cost. The texts are short, since the driver never sees one."""
    model, counts = _model(bench, 0), (inputs.PAN_LARGE // 10, inputs.PAN_LARGE)
    train = bench.corpus / "train"
    files = [inputs.short_pairs(train, bench.work, count, _SHORT_CHARACTERS) for count in counts]
    with _cluster(bench, {}):
        turns = [[_score(bench, model, file, "out") for file in files] for _ in range(bench.runs)]
    few, many = zip(*turns, strict=True)
    work = f"The driver of {counts[1]:,} pairs, simulated with a free model"
    for what, unit, measure in (
        ("CPU time", "s", lambda cost: cost.own_cpu_seconds),
        ("peak memory", "GB", lambda cost: cost.own_memory / 1e9),
    ):
        above, below = list(map(measure, many)), list(map(measure, few))
        detail = (
            f"{median(above):.3g} and {median(below):.3g} {unit}, no text twice."
            f" Load average {os.getloadavg()[0]:.1f}"
        )
        yield Row(f"{work}: {what}", "A tenth of them", "At most 2", ratios(above, below), detail)


def scratch(bench: Bench) -> Iterator[Row]:
    """Measure what the default model stores for pairs in which no text recurs."""
    pairs = inputs.pan_pairs(bench.corpus / "train", bench.work, _SCRATCH_PAIRS, distinct=True)
    predictor, work = default_verifier(), bench.work / "scratch"
    shutil.rmtree(work, ignore_errors=True)
    builder = CorpusBuilder(Uri.of(work / "input"))
    corpus = predictor.task.stage(Source(Uri.of(pairs)), builder, False)
    Scorer(predictor, map_locally).score_shards(corpus, Uri.of(work / "model"))
    texts, scores = (
        sum(file.stat().st_size for file in (work / name).rglob("*.parquet")) / len(corpus)
        for name in ("input", "model")
    )
    yield Row(
        "Scoring distinct pairs with the default model: scratch space",
        "The stored texts alone",
        "At most 1.1",
        [1 + scores / texts],
        f"{texts:,.0f} bytes a pair for the texts, and {scores:,.0f} for all else",
    )


def _model(bench: Bench, seconds_a_pair: float) -> Path:
    nothing, calls = Corpus(SCHEMA.empty_table(), Store.union([])), bench.work / "calls.txt"
    return simulated.save(bench.work / "fixed-time", _BACKBONE, nothing, seconds_a_pair, calls)


@contextmanager
def _cluster(bench: Bench, environment: Mapping[str, str]) -> Iterator[None]:
    """With one logical GPU, apart from the command, which is then the driver alone."""
    path = os.pathsep.join(map(str, [simulated.install(bench.work / "site"), programs.CHECKOUT]))
    with (
        variables({**environment, "PYTHONPATH": path}),
        local_cluster("--num-gpus=1") as cluster,
        variables(cluster.environment),
    ):
        yield


def _score(bench: Bench, model: Path, file: object, out: str) -> Cost:
    (bench.work / "calls.txt").unlink(missing_ok=True)
    return raypan(bench.work, "score", "-m", model, "-i", file, "-o", out, "--device", "gpu")


BENCHMARKS = {"bulk-s3": from_s3, "bulk-driver": driver, "bulk-scratch": scratch}
