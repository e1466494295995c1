"""These benchmarks time whole commands, from file to file, with Ray's and MLflow's start."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from statistics import median
from typing import cast

import torch

from benchmarks.common.problems import by_author
from benchmarks.speed import inputs
from benchmarks.speed.commands import Cost, raypan
from benchmarks.speed.measure import Bench, Row, ratios, seconds
from raypan.core import catalog
from raypan.core.defaults import default_verifier
from raypan.core.model import Runtime
from raypan.core.predictor import Predictor
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.records import Source
from raypan.nn.model import NeuralModel
from raypan.storage.uri import Uri
from raypan.tasks.verification.models.evidence import Evidence

_BASE, _SMALL = "FacebookAI/roberta-base", "google/bert_uncased_L-2_H-128_A-2"
_LONG_JOB_SECONDS = 300


def bulk(bench: Bench) -> Iterator[Row]:
    """Time scoring with a base-size Longformer. Its heads are untrained, which takes as long."""
    task, train, folder = catalog.task("verification"), bench.corpus / "train", bench.work / "long"
    on_gpu = torch.cuda.is_available()
    sample = inputs.pan_pairs(train, bench.work, 8192 if on_gpu else 24, distinct=True)
    corpus = task.prepare(
        Source(Uri.of(sample)), CorpusBuilder(Uri.of(bench.work / "staged")), True
    ).load()
    overrides = {"data.train": str(sample), "model.backbone": _BASE}
    settings = catalog.load_recipe("verification/longformer", overrides).model
    kind = catalog.model(task.name, settings.name)
    assert issubclass(kind, NeuralModel)
    Predictor(task, kind.untrained(settings, corpus, 0)).save(Uri.of(folder))
    workload, actors = (inputs.PAN_LARGE, ["--actors", "1"]) if on_gpu else (0, [])
    model = Predictor.load(Uri.of(folder)).model.on(Runtime(workload=workload))
    run = partial(model.predict, model.encode(corpus.read()))
    run()
    alone, jobs = [len(corpus) / seconds(run)], []
    count = min(int(round(alone[0] * _LONG_JOB_SECONDS, -1)), inputs.PAN_LARGE)
    file = inputs.pan_pairs(train, bench.work, count, distinct=True)
    for _ in range(bench.runs):
        job = raypan(bench.work, "score", "-m", folder, "-i", file, "-o", "out", *actors)
        jobs.append(count / job.seconds)
        alone.append(len(corpus) / seconds(run))
    around = [(before + after) / 2 for before, after in pairwise(alone)]
    detail = f"{count:,} pairs: {median(jobs):.3g} and {median(around):.3g} a second"
    work = f"A long Longformer job, {'GPU' if on_gpu else 'CPU'}: rate"
    yield Row(work, "The model alone", "At least 0.8", ratios(jobs, around), detail)


def id_pairs(bench: Bench) -> Iterator[Row]:
    test, model = bench.corpus / "test", bench.work / "stylometric"
    if not (model / "metrics.json").exists():
        data = (f"data.{name}={bench.corpus / name}" for name in ("train", "validation"))
        raypan(bench.work, "train", "verification/stylometric", *data, f"output={model}")
    job = "score", "-m", model / "model", "--texts", test / "texts.jsonl", "-o", "out"
    files = [inputs.id_pairs(test, bench.work, count) for count in (10**4, 10**6, 10**7)]
    for where, flags in ("on Ray", []), ("--local", ["--local"]):
        few, many, most = _in_turn(bench, *([*job, "-i", file, *flags] for file in files))
        yield _times(f"1,000,000 id pairs, {where}", "10,000", "At most 3", many, few)
        yield _times(f"10,000,000 id pairs, {where}", "1,000,000", "At most 10", most, many)
        above, below = ([each.memory / 1e9 for each in own] for own in (most, many))
        detail = f"{median(above):.2f} and {median(below):.2f} GB"
        work = f"10,000,000 id pairs, {where}: peak memory"
        yield Row(work, "1,000,000", "At most 1.5", ratios(above, below), detail)


def adapted(bench: Bench) -> Iterator[Row]:
    """Time scoring with the default model, and with one adapted to books, which is slower."""
    test, model = bench.corpus / "test", bench.work / "adapted"
    raypan(bench.work, "adapt", "-i", bench.corpus / "validation" / "texts.jsonl", "-o", model)
    pairs = inputs.id_pairs(test, bench.work, 10**6)
    job = "score", "-i", pairs, "--texts", test / "texts.jsonl", "-o", "out", "--local"
    default = default_verifier()
    home = replace(default, model=cast(Evidence, default.model).member)
    home.save(Uri.of(bench.work / "home"))
    ours, plain, peer = _in_turn(bench, [*job, "-m", model], job, [*job, "-m", bench.work / "home"])
    yield _times("1,000,000 id pairs, the default model", "stylometric", "At most 1.5", plain, peer)
    yield _times("1,000,000 id pairs, adapted", "The default model", "", ours, plain)


def candidates(bench: Bench) -> Iterator[Row]:
    """Time `compare` when each candidate has three excerpts of 3,000 characters."""
    authors = [own[0][0] for own in by_author(bench.corpus / "train" / "texts.jsonl").values()]
    (question := bench.work / "questioned.txt").write_text(authors[0][-3000:])
    for count in 20, 200:
        for number, piece in product(range(count), range(3)):
            file = bench.work / f"candidates-{count}" / str(number) / f"{piece}.txt"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(authors[number][5000 * piece :][:3000])
    commands = (["compare", question, bench.work / f"candidates-{count}"] for count in (200, 20))
    yield _times("compare with 200 candidates", "20", "At most 10", *_in_turn(bench, *commands))


def prepare(bench: Bench, distinct: bool = False) -> Iterator[Row]:
    whole = inputs.pan_pairs(bench.corpus / "train", bench.work, inputs.PAN_LARGE, distinct)
    folders = whole, inputs.first_pairs(whole, bench.work, inputs.PAN_LARGE // 10)
    large, small = _in_turn(bench, *(["prepare", "-i", each, "-o", "out"] for each in folders))
    size = (whole / "pairs.jsonl").stat().st_size / 1e9
    work = f"prepare on {size:.1f} GB{', no text twice' * distinct}"
    yield _times(work, "A tenth of it", "At most 11", large, small)
    yield Row(f"{work}: GB of heap", "", "Under 4", [each.heap / 1e9 for each in large])


def feeding(bench: Bench) -> Iterator[Row]:
    """Measure training's wait for data. A CPU gets two layers, since a quick network waits most."""
    whole = inputs.pan_pairs(bench.corpus / "train", bench.work, inputs.PAN_LARGE)
    on_gpu = torch.cuda.is_available()
    own = ["train.max_steps=2000"] if on_gpu else ["train.max_steps=100", "train.workers=2"]
    validation = inputs.first_pairs(bench.corpus / "validation", bench.work, 64)
    data = f"data.train={whole}", f"data.validation={validation}", "output=out"
    backbone = f"model.backbone={_BASE if on_gpu else _SMALL}"
    runs = []
    for _ in range(bench.runs):
        raypan(bench.work, "train", "verification/longformer", backbone, *data, *own)
        runs.append(json.loads(Path(bench.work, "out", "metrics.json").read_text()))
    detail = f"The first batch takes {median(each['first_batch_seconds'] for each in runs):.0f} s"
    work = f"Training from that corpus, {'GPU' if on_gpu else 'CPU'}: waiting for data"
    yield Row(work, "The steps' time", "Under 0.05", [each["data_wait"] for each in runs], detail)


def _in_turn(bench: Bench, *commands: Sequence[object]) -> list[Sequence[Cost]]:
    turns = [[raypan(bench.work, *each) for each in commands] for _ in range(bench.runs)]
    return list(zip(*turns, strict=True))


def _times(work: str, against: str, target: str, *costs: Sequence[Cost]) -> Row:
    above, below = ([each.seconds for each in own] for own in costs)
    detail = f"{median(above):.1f} and {median(below):.1f} s"
    return Row(f"{work}: time", against, target, ratios(above, below), detail)


BENCHMARKS = {
    "bulk": bulk,
    "id-pairs": id_pairs,
    "adapted": adapted,
    "candidates": candidates,
    "prepare": prepare,
    "prepare-distinct": partial(prepare, distinct=True),
    "feeding": feeding,
}
