"""This module runs raypan's trainer in this process, where a job would run it on Ray."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch.distributed as dist

from raypan.core import catalog
from raypan.core.model import WEIGHTS
from raypan.core.predictor import Predictor
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.records import flat
from raypan.nn.batching import Example
from raypan.storage.uri import Uri
from raypan.training import events, export
from raypan.training.callbacks import CALLBACKS
from raypan.training.dataloader import DataShard, Sampler, examples_of, with_texts
from raypan.training.datasets import read_datasets
from raypan.training.fit import FitResult
from raypan.training.output.checkpoints import Checkpoints
from raypan.training.parent import Parent
from raypan.training.trainer import Trainer, TrainingJob, WorkerContext
from raypan.utils.environment import variables


@contextmanager
def one_worker() -> Iterator[None]:
    """Make this process a gloo group of its own."""
    ranks = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_SIZE": "1"}
    with TemporaryDirectory() as folder, variables(ranks | {"GLOO_SOCKET_IFNAME": "lo"}):
        dist.init_process_group("gloo", f"file://{folder}/store", rank=0, world_size=1)
        yield
        dist.destroy_process_group()


def run(job: TrainingJob, report: Callable[[events.Event], None]) -> None:
    """Train with the batches that Ray Data would make."""
    corpus, seed = job.sets.train, job.settings.seed
    sampler = Sampler(job.model, corpus, seed)
    batches, weights = sampler.plan(job.settings.train, 1)

    def steps(first: int) -> Iterator[list[Example]]:
        for some in batches.blocks(first):
            samples = sampler.block(batches, weights, 0, some)
            block = with_texts(samples, corpus.store.column(flat(samples, "texts")))
            examples = examples_of(block, job.model, seed)
            yield from islice(batches.in_steps(examples, some.start), len(some))

    context = WorkerContext(False, DataShard(batches, steps), report)
    Trainer(job, context, CALLBACKS, job.checkpoints.latest()).fit()


def train(recipe: str, overrides: Mapping[str, Any], output: Path) -> Predictor:
    """Train and calibrate a neural recipe, and write `output`/model."""
    settings, told = catalog.load_recipe(recipe, overrides), []
    task = catalog.task(settings.task)
    output.mkdir(parents=True, exist_ok=True)
    with Uri.of(output).scratch() as scratch:
        parent = Parent.load(settings) if settings.train.init_from else None
        settings, seen = (parent.settings, parent.seen_records()) if parent else (settings, None)
        sets, data = read_datasets(settings, task, CorpusBuilder(scratch), seen=seen)
        if parent:
            model = parent.child(sets.train, scratch / "first")
        else:
            kind = catalog.model(task.name, settings.model.name).trainable()
            model = kind.untrained(settings.model, sets.train, settings.seed)
        run(TrainingJob(settings, task, model, sets, scratch, Checkpoints(scratch)), told.append)
        trained = type(model)(model.settings, {**model.files, WEIGHTS: told[-1].weights})
        fitted = FitResult(Predictor(task, trained), told[-1].raw, summary=told[-1].summary)
        export.write_model(settings, sets, data, fitted, Uri.of(output), {})
    return Predictor.load(Uri.of(output / "model"))
