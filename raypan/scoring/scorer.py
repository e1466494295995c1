"""From records to scores: read, encode, predict, write. The mapper says where each stage runs."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from raypan import __version__
from raypan.core import guards
from raypan.core.model import Runtime
from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.corpus.corpus import Corpus, StoredCorpus
from raypan.corpus.store import Store
from raypan.scoring import embedding, stages
from raypan.scoring.shards import Shard, cut, grouped, resumed
from raypan.scoring.stages import Rows
from raypan.storage.uri import Uri
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import Mapper, Stage, call, chunks
from raypan.utils.progress import Progress

log = logging.getLogger(__name__)

_PROCESS_BYTES = 2**30
_COPIES_OF_WEIGHTS = 3  # The file, its tensors, and the network that they are loaded into.


@dataclass(frozen=True)
class Scorer:
    """Every process of the mapper must reach the folders that its methods are given."""

    predictor: Predictor
    mapper: Mapper
    processes: int = 1
    shows_progress: bool = True

    def shard(self, prepared: StoredCorpus, work: Uri) -> list[Shard]:
        """Those that an earlier job has scored under `work` are marked as resumed."""
        return cut(prepared, self.predictor.model, self.folder(work) / "answers")

    def score_shards(self, shards: list[Shard], prepared: StoredCorpus, work: Uri) -> None:
        """Writes the answers of each shard that has none yet."""
        if done := resumed(shards):
            unit = self.predictor.task.unit
            log.info(f"Resuming: {done:,} of {len(prepared):,} {unit} are scored already")
        if missing := {each.answers: each for each in shards if not each.is_resumed}:
            predictor = self.expecting(self._workload(prepared))
            groups = grouped(list(missing.values()), predictor.model, self.processes)
            self._score(predictor, groups, prepared.store, self.folder(work))

    def expecting(self, workload: int) -> Predictor:
        """That of the whole job, so that one that resumes compiles, and rounds, as the first."""
        runtime = replace(self.predictor.model.runtime, workload=workload // self.processes)
        return self.predictor.on(runtime)

    def score_corpus(self, corpus: Corpus, scratch: Uri) -> Scores:
        numbers = chunks(np.arange(len(corpus)), self.predictor.model.shard_size)
        tables = [corpus.records.take(rows) for rows in numbers]
        folder = scratch / "scoring" / uuid.uuid4().hex
        parts = self._score(self.predictor, tables, corpus.store, folder)
        values = np.concatenate([np.empty(0), *(part.values for part in parts)])
        reasons = [reason for part in parts for reason in part.reasons]
        ratios = np.concatenate([np.empty(0), *(part.likelihood_ratios() for part in parts)])
        masks = [part.is_doubted for part in parts if part.is_doubted is not None]
        is_doubted = np.concatenate(masks) if masks else None
        return Scores(values, reasons, self.predictor.calibration.threshold, ratios, is_doubted)

    def _score(
        self, predictor: Predictor, items: Sequence[Rows], store: Store, folder: Uri
    ) -> list[Any]:
        if predictor.model.embedder():
            vectors = self._embed(predictor, items, store, folder / "vectors")
            scoring = [
                Stage(stages.read_records),
                Stage(partial(embedding.compare, predictor, vectors)),
            ]
        else:
            scoring = [
                reading(stages.read_shards, store),
                Stage(partial(stages.encode, predictor.without_weights())),
                with_model(stages.predict, predictor),
            ]
        write = Stage(partial(stages.write_answers, predictor.task))
        return list(self.map(f"Scored {predictor.task.unit}", items, *scoring, write))

    def _embed(
        self, predictor: Predictor, items: Sequence[Rows], store: Store, folder: Uri
    ) -> Store:
        """Vectors that are in the folder already are taken to be this model's."""
        earlier, batches = call(self.mapper, embedding.plan_embedding, items, store, folder)
        written = self.map(
            "Embedded texts",
            batches,
            reading(embedding.read_texts, store),
            Stage(partial(embedding.encode, predictor.without_weights())),
            with_model(embedding.embed, predictor),
            Stage(partial(embedding.write_vectors, folder)),
        )
        return Store.union([earlier, *written])

    def _workload(self, prepared: StoredCorpus) -> int:
        """The texts that the model embeds, or else the labels that it predicts."""
        if self.predictor.model.embedder():
            return len(prepared.store.keys)
        return call(self.mapper, self.predictor.task.count_labels, prepared.parts)

    def map(self, what: str, items: Sequence[Any], *pipeline: Stage) -> Iterator[Any]:
        """The mapper's results, with lines of progress."""
        progress = Progress(what, sum(map(len, items)))
        for item, result in zip(items, self.mapper(items, *pipeline), strict=True):
            if self.shows_progress:
                progress.advance(len(item))
            yield result

    def folder(self, work: Uri) -> Uri:
        """For all that follows from this model."""
        return work / f"model-{key_of_scores(self.predictor, self.predictor.model.runtime)}"


def key_of_scores(predictor: Predictor, runtime: Runtime) -> str:
    """Of all that decides a record's answer, beyond rounding."""
    guarding = guards.REVISION, predictor.metadata.profile.model_dump(), predictor.prior
    return digest_of(predictor.fingerprint(), runtime.precision, __version__, *guarding)


def reading(read: Callable[..., Any], store: Store) -> Stage:
    return Stage(partial(read, store), waits_for_storage=not store.is_local)


def with_model(work: Callable[..., Any], predictor: Predictor) -> Stage:
    model, gpu = predictor.model, predictor.model.runtime.gpu
    return Stage(
        partial(work, predictor),
        stateful=True,
        wants_gpu=model.wants_gpu and gpu is not False,
        needs_gpu=model.wants_gpu and gpu is True,
        memory=_PROCESS_BYTES + _COPIES_OF_WEIGHTS * sum(map(len, model.files.values())),
    )
