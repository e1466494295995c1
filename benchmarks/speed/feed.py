"""These benchmarks measure the training data's rate, on a model whose step is almost free."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import psutil
from pyarrow.fs import copy_files
from tokenizers import Tokenizer

from benchmarks.speed import inputs
from benchmarks.speed.free_model import FreeModel
from benchmarks.speed.measure import Bench, Row, ratios
from benchmarks.speed.slow_s3 import BUCKET, slow_s3
from raypan.cluster import session
from raypan.cluster.resources import WorkerSpec
from raypan.core import catalog
from raypan.corpus import prepared_folder
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Source
from raypan.nn.encoders import tokens
from raypan.storage.lock import locked
from raypan.storage.uri import Uri
from raypan.training import events
from raypan.training.datasets import Datasets
from raypan.training.output.checkpoints import Checkpoints
from raypan.training.ray_train.supervisor import supervise
from raypan.training.trainer import TrainingJob
from raypan.utils.environment import variables
from raypan.utils.hashing import seeded_rng

_PAIRS, _BATCH = 24_000, 250
_SETTINGS = {
    "data.train": "unused",
    "model.backbone": "FacebookAI/roberta-base",
    "train.batch_size": _BATCH,
    "train.epochs": 1,
    "train.log_every": 1,
    "train.workers": 1,
    "train.threads": 1,
    "train.zero_stage": 0,
    "collapse.check_every": 10**6,
}
_PEER_PAIRS = 6000
_WINDOW_CHARACTERS = 3162  # What is tokenised for a window of 511 tokens.
_SHORT_TEXT = 400
_HELD_OUT = 0.02  # Of the pairs, in measuring the driver. Scoring more would take minutes.


@dataclass(frozen=True)
class Pace:
    pairs: float  # In a second.
    cpu_pairs: float  # In a CPU-second of all the processes that take part.
    load: float
    first_batch_seconds: float = 0


class Stopwatch:
    """A stopwatch takes the driver's place, and times the steps after the first report."""

    finished: events.Finished | None = None

    def __init__(self) -> None:
        self._curves: list[float] = []
        self._marks: list[tuple[int, float]] = []

    def handle_failure(self, what: str) -> None:
        raise RuntimeError(what)

    def handle(self, event: events.Event) -> None:
        if isinstance(event, events.Finished):
            self.finished = event
        elif isinstance(event, events.Stepped):
            self._curves.append(_BATCH / event.curves["examples_per_second"])
            # Not the very last step, after which the feed's actors end and take their time along.
            if event.step in (4, _PAIRS // _BATCH - 12):
                self._marks.append((event.step, _cpu_seconds_of_ray()))

    def pace(self) -> Pace:
        assert self.finished
        (first, before), (last, after) = self._marks
        return Pace(
            _BATCH * len(self._curves[1:]) / sum(self._curves[1:]),
            _BATCH * (last - first) / (after - before),
            os.getloadavg()[0],
            self.finished.summary["first_batch_seconds"],
        )


def feed(bench: Bench) -> Iterator[Row]:
    """Measure the rate of the Longformer's inputs, from 48,000 texts of which none recurs."""
    task, corpus = catalog.task("verification"), _corpus(bench)
    settings = catalog.load_recipe("verification/longformer", _SETTINGS)
    model = FreeModel.untrained(settings.model, corpus, 0)

    def train(data: Corpus) -> Pace:
        sets, watch = Datasets(data, corpus.with_records(corpus.records[:16])), Stopwatch()
        out = Uri.of(bench.work / "fed")
        out.remove()
        with locked(out) as lock:
            job = TrainingJob(settings, task, model, sets, lock.scratch, Checkpoints(out))
            supervise(job, WorkerSpec.for_training(settings.train), watch)
        return watch.pace()

    alone = _tokenizer_alone(model.files[tokens.FILE], corpus)
    (server := Uri.of(bench.work / "s3")).remove()
    with slow_s3(Path(server.path)) as s3, variables(s3), session.connected():
        remote = replace(corpus, store=replace(corpus.store, files=_uploaded(corpus, s3.direct)))
        turns = [(train(corpus), alone(), train(remote)) for _ in range(bench.runs)]
        requests = s3.requests().total() // bench.runs
    server.remove()
    disk, peer, far = zip(*turns, strict=True)
    for work, against, ours, theirs, more in (
        ("The feed", "The tokenizer alone", disk, peer, ""),
        ("The feed from S3 with 30 ms a request", "Disk", far, disk, f", {requests} requests"),
    ):
        for unit, key in ("second", "pairs"), ("CPU-second", "cpu_pairs"):
            above, below = ([getattr(each, key) for each in own] for own in (ours, theirs))
            detail = (
                f"{median(above):.0f} and {median(below):.0f}{more}, first batch after"
                f" {median(each.first_batch_seconds for each in ours):.0f} s,"
                f" load {median(each.load for each in ours):.1f}"
            )
            what = f"{work}, simulated: pairs a {unit}"
            yield Row(what, against, "At least 0.8", ratios(above, below), detail)


def driver(bench: Bench) -> Iterator[Row]:
    """Measure the process of `raypan train`, from reading PAN's files to registering the model."""
    whole = _short_pairs(bench, inputs.PAN_LARGE)
    folders = whole, inputs.first_pairs(whole, bench.work, inputs.PAN_LARGE // 10)
    turns = [[_driver_cost(bench, each) for each in folders] for _ in range(bench.runs)]
    load = os.getloadavg()[0]
    for number, (what, unit) in enumerate([("CPU time", "s"), ("peak memory", "GB")]):
        above, below = ([turn[side][number] for turn in turns] for side in (0, 1))
        detail = f"{median(above):.3g} and {median(below):.3g} {unit}, load {load:.1f}"
        detail += f", {_HELD_OUT:.0%} held out"
        work = f"The training driver on {inputs.PAN_LARGE:,} pairs, simulated: {what}"
        yield Row(work, "A tenth of them", "At most 2", ratios(above, below), detail)


def _corpus(bench: Bench) -> Corpus:
    folder = Uri.of(bench.work / f"prepared-{_PAIRS}")
    if not (prepared := prepared_folder.find(folder, "verification", True)):
        files = inputs.pan_pairs(bench.corpus / "train", bench.work, _PAIRS, distinct=True)
        prepared = catalog.task("verification").prepare(
            Source(Uri.of(files)), CorpusBuilder(folder), True
        )
        prepared_folder.save(prepared, folder, {"task": "verification", "labelled": True})
    return prepared.load()


def _uploaded(corpus: Corpus, environment: dict[str, str]) -> list[Uri]:
    with variables(environment):
        copy_files(corpus.store.files[0].parent.path, f"s3://{BUCKET}/texts")
    return [Uri.of(f"s3://{BUCKET}/texts/{file.name}") for file in corpus.store.files]


def _tokenizer_alone(definition: bytes, corpus: Corpus) -> Callable[[], Pace]:
    """On all cores, with the same stretches of text already in memory, and nothing else to do."""
    tokenizer = Tokenizer.from_str(definition.decode())
    batches = [
        [text[:_WINDOW_CHARACTERS] for record in records for text in record.texts]
        for records in corpus.with_records(corpus.records[:_PEER_PAIRS]).batches(_BATCH)
    ]

    def run() -> Pace:
        started, used = time.perf_counter(), time.process_time()
        for texts in batches:
            tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        seconds, used = time.perf_counter() - started, time.process_time() - used
        return Pace(_PEER_PAIRS / seconds, _PEER_PAIRS / used, os.getloadavg()[0])

    tokenizer.encode_batch_fast(batches[0])
    return run


def _cpu_seconds_of_ray() -> float:
    """Of this process and all of Ray's. S3's server would be on another machine."""
    total, own = time.process_time(), psutil.Process()
    for process in own.children(recursive=True):
        with suppress(psutil.Error):
            if process.name() != "weed" and "multiprocessing" not in " ".join(process.cmdline()):
                total += sum(process.cpu_times()[:2])
    return total


def _short_pairs(bench: Bench, count: int) -> Path:
    """No text twice. The driver never holds the texts, so short ones only save disk and time."""
    folder = bench.work / f"short-{count}"
    if folder.exists():
        return folder
    texts, rng = inputs.texts_of(bench.corpus / "train"), seeded_rng("short")
    with (
        inputs.making(folder) as draft,
        (draft / "pairs.jsonl").open("w") as pairs,
        (draft / "truth.jsonl").open("w") as truth,
    ):
        for number in range(count):
            two = [texts[each] for each in rng.integers(len(texts), size=2)]
            starts = [rng.integers(len(each["text"]) - _SHORT_TEXT) for each in two]
            both = [
                f"{number} {each['text'][start : start + _SHORT_TEXT]}"
                for each, start in zip(two, starts, strict=True)
            ]
            # As in PAN's data, there are more authors where there are more pairs.
            authors = [f"a{number // 8}", f"{'ba'[number % 2]}{number // 8}"]
            id_, topics = {"id": f"p{number}"}, [each["topic"] for each in two]
            print(json.dumps(id_ | {"fandoms": topics, "pair": both}), file=pairs)
            print(json.dumps(id_ | {"same": bool(number % 2), "authors": authors}), file=truth)
    return folder


def _driver_cost(bench: Bench, data: Path) -> tuple[float, float]:
    """Its CPU-seconds and its peak GB, without those of the processes that it starts."""
    tiny = "model.filters=2", "model.window_characters=20", "model.fandom_width=2"
    run = "model.head_width=2", "train.max_steps=2", "data.split.method=pairs", "overwrite=true"
    files = f"data.train={data}", f"data.split.fraction={_HELD_OUT}", "output=driven"
    command = "train", "verification/charcnn", *files, *tiny, *run
    seconds = memory = 0.0
    with (bench.work / "log.txt").open("w") as log:
        process = psutil.Popen(
            [sys.executable, "-m", "raypan", *command], cwd=bench.work, stdout=log, stderr=log
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                seconds = sum(process.cpu_times()[:2])
                memory = max(memory, process.memory_info().rss / 1e9)
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError((bench.work / "log.txt").read_text())
    return seconds, memory


BENCHMARKS = {"feed": feed, "training-driver": driver}
