"""What the gloo workers of the tests run."""

import os
import time
from dataclasses import dataclass
from functools import partial
from itertools import count, islice

import numpy as np
import torch
import torch.distributed as dist

from raypan.config import recipes
from raypan.core import catalog
from raypan.core.model import WEIGHTS
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat
from raypan.nn.model import NeuralModel, to_safetensors
from raypan.nn.tensor_files import TensorFile
from raypan.storage.uri import Uri
from raypan.training import distributed
from raypan.training.callbacks import CALLBACKS
from raypan.training.dataloader import BatchSampler, DataShard, Sampler, examples_of, with_texts
from raypan.training.datasets import Datasets
from raypan.training.engine import Engine
from raypan.training.output.checkpoints import Checkpoints
from raypan.training.sharding import ShardReader
from raypan.training.trainer import Trainer, TrainingJob, WorkerContext
from raypan.utils.pipeline import Stage, map_locally
from tests import corpora


@dataclass(frozen=True)
class DataLoader:
    """Makes in one process the examples that a job makes on Ray Data."""

    model: NeuralModel
    corpus: Corpus
    batch_sampler: BatchSampler
    seed: int
    class_weights: np.ndarray

    def steps(self, rank, mapper, first=0):
        sampler = Sampler(self.model, self.corpus, self.seed)

        def prepare(steps):
            samples = sampler.block(self.batch_sampler, self.class_weights, rank, steps)
            block = with_texts(samples, self.corpus.store.column(flat(samples, "texts")))
            made = examples_of(block, self.model, self.seed)
            return islice(self.batch_sampler.in_steps(made, steps.start), len(steps))

        for prepared in mapper(self.batch_sampler.blocks(first), Stage(prepare)):
            yield from prepared


def join(store, rank):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_SIZE="2")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)


def job_of(folder, recipe, *overrides):
    settings = catalog.load_recipe(
        recipe, recipes.parse_overrides(["data.train=unused", *overrides])
    )
    if settings.task == "verification":
        data = corpora.write_pairs(folder / "data", 21, range(8), words=60)
    else:
        data = corpora.write_documents(folder / "data", 11)
    corpus = corpora.load(settings.task, data, folder / "staged")
    model = catalog.model(settings.task, settings.model.name).untrained(settings.model, corpus, 0)
    task, place = catalog.task(settings.task), Uri.of(folder)
    return TrainingJob(settings, task, model, Datasets(corpus, corpus), place, Checkpoints(place))


def learn(loader, loss_scale=None):
    """The weights after all of a loader's steps, and each step's loss."""
    engine = Engine(
        loader.model, loader.batch_sampler, loader.seed, loader.batch_sampler.settings.learning_rate
    )
    if loss_scale:
        engine.scaler.scale = loss_scale
    steps = enumerate(engine.batches(loader.steps(dist.get_rank(), map_locally)))
    losses = [engine.step(number, examples)[0] for number, examples in steps]
    assert not loss_scale or engine.scaler.scale < loss_scale
    shards = distributed.from_all(to_safetensors(engine.weights()))
    weights = joined(shards, loader.model)
    engine.close()
    return weights, losses


def joined(shards, model):
    """Whole weights as arrays, from files of shards."""
    reader, layout = ShardReader(shards), TensorFile(model.files[WEIGHTS]).layout()
    weights = {name: torch.empty_like(like, device="cpu") for name, like in layout.items()}
    for name, whole in weights.items():
        reader.fill(whole.view(-1), name)
    return {name: whole.numpy() for name, whole in weights.items()}


def slow_on_one(items, *stages):
    """A mapper whose second worker waits 1 s for its first batch, and 0.2 s for each other."""

    def trickle(steps):
        for number, examples in enumerate(steps):
            time.sleep(dist.get_rank() * (0.2 if number else 1))
            yield examples

    return map(trickle, map_locally(items, *stages))


def data_shard_of(job, mapper=map_locally):
    model, corpus, seed = job.model, job.sets.train, job.settings.seed
    plan = Sampler(model, corpus, seed).plan(job.settings.train, dist.get_world_size())
    loader = DataLoader(model, corpus, plan[0], seed, plan[1])
    return DataShard(loader.batch_sampler, partial(loader.steps, dist.get_rank(), mapper))


def loop(job, mapper=map_locally, saved=None):
    """What this worker tells the driver."""
    events = []
    Trainer(
        job, WorkerContext(False, data_shard_of(job, mapper), events.append), CALLBACKS, saved
    ).fit()
    return events


def resume(job, saved):
    return loop(job, map_locally, saved)


def stopped(job, steps):
    """Only the second worker hears the request to stop."""
    events, asked = [], count(1)
    Trainer(
        job,
        WorkerContext(
            False,
            data_shard_of(job),
            events.append,
            lambda: dist.get_rank() and next(asked) >= steps,
        ),
        CALLBACKS,
    ).fit()
    return events


def join_alone(store):
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", LOCAL_SIZE="1")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=0, world_size=1)
