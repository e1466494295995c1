"""Each step's examples, which follow from the seed and the step alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import pyarrow as pa

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat
from raypan.mapping import Mapper, Stage, chunks
from raypan.neural.batching import Example
from raypan.neural.model import NeuralModel
from raypan.seeds import stream
from raypan.settings import Train

_EXAMPLES_IN_A_TASK = 256
_TASKS_IN_A_DATASET = 256


@dataclass(frozen=True)
class Plan:
    """How the lessons of all epochs fall into steps, and a step's into workers and passes."""

    settings: Train
    lessons: int  # In one epoch.
    workers: int

    @cached_property
    def steps_in_epoch(self) -> int:
        return -(-self.lessons // self.settings.batch_size)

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

    def rate_factor(self, step: int) -> float:
        """Linear from zero up to the peak, and then down to zero."""
        if step < self.warmup_steps:
            return step / self.warmup_steps
        return (self.steps - step) / max(self.steps - self.warmup_steps, 1)

    def share(self, step: int, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """A worker's places in the epoch, and which of them count.

        Every worker runs as many passes of as many rows, or ZeRO-3 would hang. Copies of the
        step's last lesson fill the gaps.
        """
        start = step % self.steps_in_epoch * self.settings.batch_size
        stop = min(start + self.settings.batch_size, self.lessons)
        rows = self.passes * -(-(stop - start) // (self.workers * self.passes))
        places = start + rank * rows + np.arange(rows)
        return np.minimum(places, stop - 1), places < stop


@dataclass(frozen=True)
class _Order:
    """What one task prepares: some steps of one worker."""

    corpus: Corpus
    draws: list[tuple[int, int, int, bool]]  # Step, epoch, place and whether it counts, by record.


@dataclass(frozen=True)
class Feed:
    model: NeuralModel
    corpus: Corpus
    plan: Plan
    seed: int
    class_weights: np.ndarray

    def steps(self, rank: int, mapper: Mapper, first: int = 0) -> Iterator[list[Example]]:
        """One worker's examples, step after step."""
        prepare = Stage(
            partial(_examples, self.model.without_weights(), self.seed, self.class_weights)
        )
        size = max(1, _EXAMPLES_IN_A_TASK // len(self.plan.share(0, rank)[0]))
        for spans in chunks(chunks(range(first, self.plan.steps), size), _TASKS_IN_A_DATASET):
            for prepared in mapper(list(self._orders(spans, rank)), prepare):
                yield from prepared

    def _orders(self, spans: list[range], rank: int) -> Iterator[_Order]:
        epoch, lessons = -1, self.corpus.records
        for span in spans:
            tables, draws = [], []
            for step in span:
                if step // self.plan.steps_in_epoch != epoch:
                    epoch = step // self.plan.steps_in_epoch
                    lessons = epoch_lessons(self.model, self.corpus, self.seed, epoch)
                places, counted = self.plan.share(step, rank)
                tables.append(lessons.take(places))
                draws += [(step, epoch, *two) for two in zip(places, counted, strict=True)]
            records = pa.concat_tables(tables).combine_chunks()
            yield _Order(Corpus(records, self.corpus.store.only(flat(records, "texts"))), draws)


def epoch_lessons(model: NeuralModel, corpus: Corpus, seed: int, epoch: int) -> pa.Table:
    return model.lessons(corpus, stream(seed, "lessons", epoch))


def class_weights(lessons: pa.Table, balanced: bool) -> np.ndarray:
    """For no and for yes. Over the training labels they average 1."""
    counts = np.bincount(flat(lessons, "labels"), minlength=2)
    return counts.sum() / (2 * counts) if balanced and counts.all() else np.ones(2)


def _examples(
    model: NeuralModel, seed: int, weights: np.ndarray, order: _Order
) -> list[list[Example]]:
    steps = []
    for _, drawn in groupby(zip(order.draws, order.corpus.read(), strict=True), lambda x: x[0][0]):
        examples: list[Example] = []
        for (_, epoch, place, counts), record in drawn:
            example = model.example(record, stream(seed, "example", epoch, place))
            own = weights[example["labels"]] * counts
            examples.append({**example, "weights": own.astype(np.float32)})
        steps.append(examples)
    return steps
