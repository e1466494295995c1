"""Scoring held-out data with the network that is being trained, without a copy of it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.core.task import Task
from raypan.corpus.corpus import Corpus
from raypan.nn.batching import Batch
from raypan.nn.model import out_of_memory_as
from raypan.scoring.scorer import Scorer
from raypan.storage.uri import Uri
from raypan.training import distributed, events
from raypan.training.engine import Engine
from raypan.utils.errors import OutOfMemory
from raypan.utils.pipeline import OnDone, Stage, map_locally


def score(
    engine: Engine,
    task: Task,
    corpus: Corpus,
    scratch: Uri,
    report: Callable[[events.Scored], None] | None = None,
) -> Scores:
    """Score a corpus. Every worker must call it, scores its share, and gets all the scores."""
    model, network = copy.copy(engine.model), engine.network.eval()
    lockstep = _Lockstep(network, model.device, model.dtype) if engine.is_sharded else None
    model.network = lockstep or network
    if lockstep:  # Its batches cannot shrink by themselves, so they shrink with the micro-batch.
        model.batch_tokens = max(model.batch_tokens // engine.batch_sampler.passes, 1)

    def map_on_ranks(items: Sequence[Any], *stages: Stage, on_done: OnDone = None) -> Iterator[Any]:
        rank, workers = dist.get_rank(), dist.get_world_size()
        share = items[rank::workers]
        results = map_locally(share, *stages, on_done=on_done)
        if report and any(stage.stateful for stage in stages):
            results = _counted(results, len(share), report)
        own = list(results)
        if lockstep:
            lockstep.join()
        dealt = distributed.from_all(own)
        return (dealt[number % workers][number // workers] for number in range(len(items)))

    scorer = Scorer(Predictor(task, model), map_on_ranks, shows_progress=False)
    scores = scorer.score_corpus(corpus, scratch)
    network.train()
    return scores


def _counted(
    results: Iterator[Any], total: int, report: Callable[[events.Scored], None]
) -> Iterator[Any]:
    report(events.Scored(0, total))
    for done, result in enumerate(results, 1):
        report(events.Scored(done, total))
        yield result


class _Lockstep(nn.Module):
    """ZeRO-3 gathers each layer from all workers, so all must run as many forward passes."""

    def __init__(self, network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self._device, self._dtype = network, device, dtype
        self._spare: Batch | None = None  # One row of some worker's first batch.

    def forward(self, batch: Batch) -> Tensor:
        self._is_anyone_busy(batch)
        return self._run(batch)

    def join(self) -> None:
        """Run spare passes until the other workers have finished too."""
        is_half = self._dtype != torch.float32
        with torch.no_grad(), torch.autocast(self._device.type, self._dtype, enabled=is_half):
            while self._is_anyone_busy(None) and self._spare:
                self._run({name: row.to(self._device) for name, row in self._spare.items()})

    def _is_anyone_busy(self, batch: Batch | None) -> bool:
        if self._spare:
            return bool(distributed.largest([bool(batch)], self._device)[0])
        own = batch and {name: rows[:1].to("cpu", copy=True) for name, rows in batch.items()}
        self._spare = next(filter(None, distributed.from_all(own)), None)
        return bool(self._spare)

    def _run(self, batch: Batch) -> Tensor:
        # The others are in the middle of the pass, and cannot wait for a smaller batch.
        with out_of_memory_as(OutOfMemory(f"out of memory on {self._device} in validation")):
            outputs: Tensor = self.network(batch)
        return outputs
