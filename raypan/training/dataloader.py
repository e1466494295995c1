"""Each step's examples, which follow from the seed and the step alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import pyarrow as pa

from raypan.config.settings import Train
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat
from raypan.nn.batching import Example
from raypan.nn.model import NeuralModel
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import Mapper, Stage, chunks

_EXAMPLES_IN_A_TASK = 256
_TASKS_IN_A_DATASET = 256


@dataclass(frozen=True)
class Schedule:
    """How the samples of all epochs fall into steps, and a step's into workers and passes."""

    settings: Train
    samples: int  # In one epoch.
    workers: int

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
        """Forward and backward passes of each worker in one step."""
        own = -(-self.settings.batch_size // self.workers)
        return -(-own // (self.settings.micro_batch_size or own))

    def validates(self, done: int) -> bool:
        return (
            done % (self.settings.validate_every or self.steps_in_epoch) == 0 or done == self.steps
        )

    def rate_factor(self, step: int) -> float:
        """Linear from zero up to the peak, and then down to zero."""
        if step < self.warmup_steps:
            return step / self.warmup_steps
        return (self.steps - step) / max(self.steps - self.warmup_steps, 1)

    def share(self, step: int, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """A worker's places in the epoch, and which of them count.

        Every worker runs as many passes of as many rows, or ZeRO-3 would hang. Copies of the
        step's last sample fill the gaps.
        """
        start = step % self.steps_in_epoch * self.settings.batch_size
        stop = min(start + self.settings.batch_size, self.samples)
        rows = self.passes * -(-(stop - start) // (self.workers * self.passes))
        places = start + rank * rows + np.arange(rows)
        return np.minimum(places, stop - 1), places < stop


@dataclass(frozen=True)
class _Block:
    """What one task prepares: some steps of one worker."""

    corpus: Corpus
    draws: list[tuple[int, int, int, bool]]  # Step, epoch, place and whether it counts, by record.


@dataclass(frozen=True)
class DataLoader:
    model: NeuralModel
    corpus: Corpus
    schedule: Schedule
    seed: int
    class_weights: np.ndarray

    def steps(self, rank: int, mapper: Mapper, first: int = 0) -> Iterator[list[Example]]:
        """One worker's examples, step after step."""
        prepare = Stage(
            partial(_examples, self.model.without_weights(), self.seed, self.class_weights)
        )
        size = max(1, _EXAMPLES_IN_A_TASK // len(self.schedule.share(0, rank)[0]))
        for spans in chunks(chunks(range(first, self.schedule.steps), size), _TASKS_IN_A_DATASET):
            for prepared in mapper(list(self._blocks(spans, rank)), prepare):
                yield from prepared

    def _blocks(self, spans: list[range], rank: int) -> Iterator[_Block]:
        epoch, samples = -1, self.corpus.records
        for span in spans:
            tables, draws = [], []
            for step in span:
                if step // self.schedule.steps_in_epoch != epoch:
                    epoch = step // self.schedule.steps_in_epoch
                    samples = draw_epoch(self.model, self.corpus, self.seed, epoch)
                places, counted = self.schedule.share(step, rank)
                tables.append(samples.take(places))
                draws += [(step, epoch, *two) for two in zip(places, counted, strict=True)]
            records = pa.concat_tables(tables).combine_chunks()
            yield _Block(Corpus(records, self.corpus.store.only(flat(records, "texts"))), draws)


def draw_epoch(model: NeuralModel, corpus: Corpus, seed: int, epoch: int) -> pa.Table:
    return model.epoch_samples(
        corpus, seeded_rng(seed, "lessons", epoch)
    )  # Released runs resume by this name.


def class_weights(samples: pa.Table, balanced: bool) -> np.ndarray:
    """For no and for yes. Over the training labels they average 1."""
    counts = np.bincount(flat(samples, "labels"), minlength=2)
    return counts.sum() / (2 * counts) if balanced and counts.all() else np.ones(2)


def _examples(
    model: NeuralModel, seed: int, weights: np.ndarray, block: _Block
) -> list[list[Example]]:
    steps = []
    for _, drawn in groupby(zip(block.draws, block.corpus.read(), strict=True), lambda x: x[0][0]):
        examples: list[Example] = []
        for (_, epoch, place, counts), record in drawn:
            example = model.example(record, seeded_rng(seed, "example", epoch, place))
            own = weights[example["labels"]] * counts
            examples.append({**example, "weights": own.astype(np.float32)})
        steps.append(examples)
    return steps
