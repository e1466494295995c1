"""From records to scores: read, encode, predict, write. The mapper says where each stage runs."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from raypan import __version__
from raypan.core import guards
from raypan.core.model import Runtime
from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.corpus.corpus import Corpus, StoredCorpus
from raypan.corpus.store import Store
from raypan.scoring import pair_plan, pairs, stages
from raypan.scoring.shards import Answers, cut, grouped
from raypan.scoring.stages import Rows
from raypan.storage.uri import Uri
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import Mapper, Stage, call, chunks
from raypan.utils.progress import Progress

log = logging.getLogger(__name__)

_TEXTS_IN_A_TASK = 512
_PROCESS_BYTES = 2**30
_COPIES_OF_WEIGHTS = 3  # The file, its tensors, and the network that they are loaded into.


@dataclass(frozen=True)
class Scorer:
    """Runs a model on a mapper, whose processes must all reach the folders that it is given."""

    predictor: Predictor
    mapper: Mapper
    processes: int = 1
    shows_progress: bool = True

    def score_shards(self, corpus: StoredCorpus, work: Uri) -> Answers:
        """Write the answers of each shard that an earlier job has not scored under `work`."""
        model, task, folder = self.predictor.model, self.predictor.task, self.folder(work)
        answers = Answers(task, cut(corpus, model, folder / "answers"))
        if done := answers.resumed:
            log.info(f"Resuming: {done:,} of {len(corpus):,} {task.unit} are scored already")
        if missing := {each.answers: each for each in answers.shards if not each.is_resumed}:
            groups = grouped(list(missing.values()), model, self.processes)
            self.with_workload(self._workload(corpus))._score(groups, corpus.store, folder)
        return answers

    def score_corpus(self, corpus: Corpus, scratch: Uri) -> Scores:
        """Return the scores of records that are in memory."""
        numbers = chunks(np.arange(len(corpus)), self.predictor.model.shard_size)
        tables = [corpus.records.take(rows) for rows in numbers]
        parts = self._score(tables, corpus.store, scratch / "scoring" / uuid.uuid4().hex)
        return stages.concatenated(parts, self.predictor.calibration.threshold)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return the vector of each text as it is, with no repair and no refusal."""
        predictor = self.with_workload(len(texts)).predictor
        vectors = self._map(
            "Embedded texts",
            chunks(texts, _TEXTS_IN_A_TASK),
            Stage(partial(stages.encode_texts, predictor.without_weights())),
            model_stage(stages.embed_texts, predictor),
        )
        return np.concatenate(list(vectors))

    def with_workload(self, workload: int) -> Self:
        """Tell the model the whole job's size, so that a resumed job compiles and rounds alike."""
        runtime = replace(self.predictor.model.runtime, workload=workload // self.processes)
        return replace(self, predictor=self.predictor.on(runtime))

    def folder(self, work: Uri) -> Uri:
        """Return the subfolder for this model's vectors and answers."""
        return work / f"model-{cache_key(self.predictor, self.predictor.model.runtime)}"

    def _score(self, items: Sequence[Rows], store: Store, folder: Uri) -> list[Any]:
        predictor = self.predictor
        if predictor.model.embedder():
            stored = self._embed_pairs(items, store, folder)
            scoring = [
                Stage(stages.read_records),
                Stage(partial(pairs.compare, predictor, *stored)),
            ]
        else:
            scoring = [
                read_stage(stages.read_shards, store),
                Stage(partial(stages.encode, predictor.without_weights())),
                model_stage(stages.predict, predictor),
            ]
        write = Stage(partial(stages.write_answers, predictor.task))
        return list(self._map(f"Scored {predictor.task.unit}", items, *scoring, write))

    def _embed_pairs(self, items: Sequence[Rows], texts: Store, folder: Uri) -> tuple[Store, Store]:
        """Store what the folder lacks for these pairs, and return all its vectors and scores."""
        plan = call(self.mapper, pair_plan.plan, items, texts, folder)
        if plan.vectors.files or plan.scores.files:
            log.info(f"Resuming: {sum(map(len, plan.batches)):,} texts are left to embed")
        written = self._map(
            "Embedded texts",
            plan.batches,
            read_stage(pairs.read_texts, texts),
            Stage(partial(pairs.encode, self.predictor.without_weights())),
            model_stage(pairs.embed, self.predictor),
            Stage(partial(pairs.write_batch, self.predictor, folder)),
        )
        vectors, scores = zip((plan.vectors, plan.scores), *written, strict=True)
        return Store.union(vectors), Store.union(scores)

    def _workload(self, corpus: StoredCorpus) -> int:
        """Count the texts that the model embeds, or else the labels that it predicts."""
        if self.predictor.model.embedder():
            return len(corpus.store.keys)
        return call(self.mapper, self.predictor.task.count_labels, corpus.fragments)

    def _map(self, what: str, items: Sequence[Any], *pipeline: Stage) -> Iterator[Any]:
        progress = Progress(what, sum(map(len, items)))
        on_done = progress.advance_by_size if self.shows_progress else None
        return self.mapper(items, *pipeline, on_done=on_done)


def cache_key(predictor: Predictor, runtime: Runtime) -> str:
    """Return a cache key that changes whenever the model's scores would, beyond rounding."""
    guarding = guards.REVISION, predictor.metadata.profile.model_dump(), predictor.prior
    return digest_of(predictor.fingerprint(), runtime.precision, __version__, *guarding)


def read_stage(read: Callable[..., Any], store: Store) -> Stage:
    """Return a stage that calls `read` with the store and each item."""
    return Stage(partial(read, store), waits_for_storage=not store.is_local)


def model_stage(work: Callable[..., Any], predictor: Predictor) -> Stage:
    """Return a stateful stage that calls `work` with the model and each item, on its device."""
    model, gpu = predictor.model, predictor.model.runtime.gpu
    return Stage(
        partial(work, predictor),
        stateful=True,
        wants_gpu=model.wants_gpu and gpu is not False,
        needs_gpu=model.wants_gpu and gpu is True,
        memory=_PROCESS_BYTES + _COPIES_OF_WEIGHTS * sum(map(len, model.files.values())),
    )
