"""From records to scores: encode, then predict. The mapper decides where each stage runs."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from raypan import __version__
from raypan.core import data_profile, guards
from raypan.core.model import Runtime
from raypan.core.predictor import Encoded, Predictor
from raypan.core.scores import Scores
from raypan.corpus.corpus import Corpus, Prepared
from raypan.corpus.records import sizes
from raypan.corpus.store import Store
from raypan.scoring import embedding
from raypan.scoring.shards import Shard, cut, resumed
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import Mapper, Stage, chunks
from raypan.utils.progress import Progress
from raypan.utils.storage.uri import Uri

log = logging.getLogger(__name__)

Rows: TypeAlias = Shard | pa.Table  # A shard's scores go to its file, and a table's come back.

_PROCESS_BYTES = 2**30
_COPIES_OF_WEIGHTS = 3  # The file, its tensors, and the network that they are loaded into.


@dataclass(frozen=True)
class Scorer:
    """Every process of the mapper must reach the folders that its methods are given."""

    predictor: Predictor
    mapper: Mapper
    processes: int = 1
    shows_progress: bool = True

    def shard(self, prepared: Prepared, work: Uri) -> list[Shard]:
        """Those that an earlier job has scored under `work` are marked as resumed."""
        return cut(prepared, self.predictor.model, self._folder(work) / "answers")

    def score_shards(self, shards: list[Shard], prepared: Prepared, work: Uri) -> None:
        """Writes the answers of each shard that has none yet."""
        predictor, model = self.predictor, self.predictor.model
        if done := resumed(shards):
            unit = predictor.task.unit
            log.info(f"Resuming: {done:,} of {len(prepared):,} {unit} are scored already")
        if missing := {each.answers: each for each in shards if not each.is_resumed}:
            # Of the whole job, so that one that resumes compiles, and rounds, as the first did.
            workload = len(prepared.store.keys) if model.embedder() else _labels(prepared)
            predictor = predictor.on(replace(model.runtime, workload=workload // self.processes))
            self._score(predictor, list(missing.values()), prepared.store, self._folder(work))

    def score_corpus(self, corpus: Corpus, scratch: Uri) -> Scores:
        numbers = chunks(np.arange(len(corpus)), self.predictor.model.shard_size)
        tables = [corpus.records.take(rows) for rows in numbers]
        folder = scratch / "scoring" / uuid.uuid4().hex
        parts = self._score(self.predictor, tables, corpus.store, folder)
        values = np.concatenate([np.empty(0), *(part.values for part in parts)])
        reasons = [reason for part in parts for reason in part.reasons]
        ratios = np.concatenate([np.empty(0), *(part.likelihood_ratios() for part in parts)])
        doubted = sum(part.doubted for part in parts)
        return Scores(values, reasons, self.predictor.calibration.threshold, ratios, doubted)

    def _score(
        self, predictor: Predictor, items: Sequence[Rows], store: Store, folder: Uri
    ) -> list[Any]:
        if predictor.model.embedder():
            vectors = self._embed(predictor, items, store, folder / "vectors")
            stages = [Stage(partial(_compare, predictor, vectors))]
        else:
            encode = Stage(partial(_encode, predictor.without_weights(), store))
            stages = [encode, _with_model(partial(_predict, predictor), predictor)]
        return list(self._map(f"Scored {predictor.task.unit}", items, *stages))

    def _embed(
        self, predictor: Predictor, items: Sequence[Rows], store: Store, folder: Uri
    ) -> Store:
        """Vectors that are in the folder already are taken to be this model's."""
        encode = Stage(partial(embedding.encode, predictor.without_weights(), store))
        embed = _with_model(partial(embedding.embed, predictor, folder), predictor)
        earlier = embedding.stored(folder)
        batches = embedding.batches(map(_records, items), store, earlier)
        return Store.union([earlier, *self._map("Embedded texts", batches, encode, embed)])

    def _map(self, what: str, items: Sequence[Any], *stages: Stage) -> Iterator[Any]:
        progress = Progress(what, sum(map(len, items)))
        for item, result in zip(items, self.mapper(items, *stages), strict=True):
            if self.shows_progress:
                progress.advance(len(item))
            yield result

    def _folder(self, work: Uri) -> Uri:
        return work / f"model-{key_of_scores(self.predictor, self.predictor.model.runtime)}"


def key_of_scores(predictor: Predictor, runtime: Runtime) -> str:
    """Of all that decides a record's answer, beyond rounding."""
    parts: list[object] = [predictor.fingerprint(), runtime.precision, __version__]
    if predictor.task.asks_of_pairs:
        parts += guards.REVISION, predictor.about.get(data_profile.KEY), predictor.prior
    return digest_of(*parts)


def _labels(prepared: Prepared) -> int:
    return sum(int((sizes(part.as_given()) - 1).sum()) for part in prepared.parts)


def _with_model(work: Callable[[Any], Any], predictor: Predictor) -> Stage:
    model = predictor.model
    memory = _PROCESS_BYTES + _COPIES_OF_WEIGHTS * sum(map(len, model.files.values()))
    return Stage(work, True, model.wants_gpu and model.runtime.gpu is not False, memory)


def _records(rows: Rows) -> pa.Table:
    return rows.records() if isinstance(rows, Shard) else rows


def _encode(predictor: Predictor, store: Store, rows: Rows) -> tuple[Rows, Encoded]:
    return rows, predictor.encode(Corpus(_records(rows), store).read())


def _predict(predictor: Predictor, item: tuple[Rows, Encoded]) -> Scores | None:
    return _delivered(predictor, item[0], predictor.predict(item[1]))


def _compare(predictor: Predictor, vectors: Store, rows: Rows) -> Scores | None:
    return _delivered(predictor, rows, embedding.compare(predictor, vectors, _records(rows)))


def _delivered(predictor: Predictor, rows: Rows, scores: Scores) -> Scores | None:
    if not isinstance(rows, Shard):
        return scores
    rows.write_answers(predictor.task, scores)
    return None
