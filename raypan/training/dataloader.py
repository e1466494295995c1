"""Each step's examples, which follow from the seed and the step alone.

A block is some steps of one worker. It starts as a table of samples, gets their texts, and becomes
examples. `ray_train.ingest` runs the three on Ray Data.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby, islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from cachetools import LRUCache

from raypan.config.settings import Train
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record, flat, sizes
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import chunks

if TYPE_CHECKING:  # Processes that only pass blocks on need no torch.
    from raypan.nn.batching import Example
    from raypan.nn.model import NeuralModel

_FIELDS = ["id", "texts", "topics", "authors", "works", "labels"]  # Of a `Record`.
_SAMPLES_KEPT = 2**17  # Workers read ahead by different amounts, which may span many short epochs.


@dataclass(frozen=True)
class BatchSampler:
    """Divides the samples of all epochs into steps, and a step's among workers and passes."""

    settings: Train
    samples: int  # In one epoch.
    workers: int
    examples_in_a_block: int = 256

    @cached_property
    def steps_in_epoch(self) -> int:
        return -(-self.samples // self.settings.batch_size)

    @cached_property
    def steps(self) -> int:
        return self.settings.max_steps or self.settings.epochs * self.steps_in_epoch

    @cached_property
    def warmup_steps(self) -> int:
        return int(np.ceil(self.settings.warmup * self.steps))

    @cached_property
    def passes(self) -> int:
        """Return how many forward and backward passes each worker makes in one step."""
        own = -(-self.settings.batch_size // self.workers)
        return -(-own // (self.settings.micro_batch_size or own))

    def validates(self, done: int) -> bool:
        return (
            done % (self.settings.validate_every or self.steps_in_epoch) == 0 or done == self.steps
        )

    def lr_factor(self, step: int) -> float:
        """Return the share of the peak learning rate, which rises and falls linearly."""
        if step < self.warmup_steps:
            return step / self.warmup_steps
        return (self.steps - step) / max(self.steps - self.warmup_steps, 1)

    def share(self, step: int, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a worker's places in the epoch, and which of them count.

        Every worker runs as many passes of as many rows, or ZeRO-3 would hang. Copies of the
        step's last sample fill the gaps.
        """
        start = step % self.steps_in_epoch * self.settings.batch_size
        stop = min(start + self.settings.batch_size, self.samples)
        rows = self.passes * -(-(stop - start) // (self.workers * self.passes))
        places = start + rank * rows + np.arange(rows)
        return np.minimum(places, stop - 1), places < stop

    def blocks(self, first: int = 0) -> list[range]:
        """Return the steps from that one on, in blocks."""
        size = max(1, self.examples_in_a_block // len(self.share(0, 0)[0]))
        return chunks(range(first, self.steps), size)

    def in_steps(self, examples: Iterable["Example"], first: int) -> Iterator[list["Example"]]:
        """Regroup one worker's examples by step, from that step on."""
        stream = iter(examples)
        for step in range(first, self.steps):
            yield list(islice(stream, len(self.share(step, 0)[0])))


@dataclass(frozen=True)
class DataShard:
    """Gives one worker its share of the training data."""

    batch_sampler: BatchSampler
    steps: Callable[[int], Iterator[list["Example"]]]  # Its examples, from a given step on.
    threads: int = 1  # How many cores it may tokenise held-out data on.


class Sampler:
    """Draws each epoch once, in a thread, while the epoch before it is being read."""

    def __init__(self, model: "NeuralModel", corpus: Corpus, seed: int) -> None:
        self._draw = partial(draw_epoch, model, corpus, seed)
        self._block_size = model.examples_in_a_block
        self._thread = ThreadPoolExecutor(1)
        kept = min(max(_SAMPLES_KEPT // len(corpus), 3), 1024)
        self._epochs: LRUCache[int, Future[pa.Table]] = LRUCache(kept)

    def plan(self, settings: Train, workers: int) -> tuple[BatchSampler, np.ndarray]:
        """Return the batch sampler and the class weights, which follow from the first epoch."""
        samples = self._epoch(0).result()
        weights = class_weights(samples, settings.class_weights)
        return BatchSampler(settings, len(samples), workers, self._block_size), weights

    def block(
        self, batch_sampler: BatchSampler, weights: np.ndarray, rank: int, steps: range
    ) -> pa.Table:
        """Return a worker's records, each with its epoch, its place and its labels' weights."""
        tables = []
        for epoch, own in groupby(steps, lambda step: step // batch_sampler.steps_in_epoch):
            shares = (batch_sampler.share(step, rank) for step in own)
            places, counted = map(np.concatenate, zip(*shares, strict=True))
            table = self._epoch(epoch).result().select(_FIELDS).take(places)
            if (epoch + 1) * batch_sampler.steps_in_epoch < batch_sampler.steps:
                self._epoch(epoch + 1)
            columns = {"epoch": np.full(len(places), epoch), "place": places}
            columns |= {"weight_0": weights[0] * counted, "weight_1": weights[1] * counted}
            for name, values in columns.items():
                table = table.append_column(name, pa.array(values))
            tables.append(table)
        return pa.concat_tables(tables).combine_chunks()

    def _epoch(self, number: int) -> Future[pa.Table]:
        if number not in self._epochs:
            self._epochs[number] = self._thread.submit(self._draw, number)
        return self._epochs[number]


def draw_epoch(model: "NeuralModel", corpus: Corpus, seed: int, epoch: int) -> pa.Table:
    rng = seeded_rng(seed, "lessons", epoch)  # Released runs resume by this name.
    return model.epoch_samples(corpus, rng)


def class_weights(samples: pa.Table, balanced: bool) -> np.ndarray:
    """Return the weights of no and of yes. Over the training labels they average 1."""
    counts = np.bincount(flat(samples, "labels"), minlength=2)
    return counts.sum() / (2 * counts) if balanced and counts.all() else np.ones(2)


def with_texts(samples: pa.Table, texts: pa.Array) -> pa.Table:
    """Return the samples with texts in place of their keys. The texts come end to end."""
    lists = pa.LargeListArray.from_arrays(np.append(0, sizes(samples).cumsum()), texts)
    return samples.set_column(samples.column_names.index("texts"), "texts", lists)


def examples_of(block: pa.Table, model: "NeuralModel", seed: int) -> list["Example"]:
    examples: list[Example] = []
    for row in block.to_pylist():
        record = Record(*(row[name] for name in _FIELDS))
        example = model.example(record, seeded_rng(seed, "example", row["epoch"], row["place"]))
        weights = np.array([row["weight_0"], row["weight_1"]], np.float32)
        examples.append({**example, "weights": weights[example["labels"]]})
    return examples
