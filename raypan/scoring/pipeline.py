"""From shards of records to scores. The mapper decides where each stage runs."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.corpus.corpus import Corpus
from raypan.corpus.store import Store
from raypan.mapping import Mapper, Stage, chunks
from raypan.predictor import Encoded, Predictor
from raypan.progress import Progress
from raypan.scoring import embedding
from raypan.scoring.shards import Shard, rows_of
from raypan.storage import Uri
from raypan.task import Scores

Finish = Callable[[int, pa.Table, Scores], Any]  # From a shard's number, records and scores.

_PROCESS_BYTES = 2**30
_COPIES_OF_WEIGHTS = 3  # The file, its tensors, and the network that they are loaded into.


@dataclass(frozen=True)
class Scorer:
    mapper: Mapper
    scratch: Uri  # Every process of the mapper can reach it.
    shows_progress: bool = True

    def shards(
        self, predictor: Predictor, shards: Sequence[Shard], store: Store, finish: Finish
    ) -> Iterator[Any]:
        """What `finish` makes of each shard, in order. It runs where the shard was scored.

        Vectors that are in the scratch folder already are taken to be this model's.
        """
        if predictor.model.embedder():
            vectors = self._embed(predictor, shards, store)
            stages = [Stage(partial(_compare, predictor, vectors, finish))]
        else:
            stages = [
                Stage(partial(_encode, predictor.without_weights(), store)),
                _resident(partial(_predict, predictor, finish), predictor),
            ]
        return self._map(f"Scored {predictor.task.unit}", shards, *stages)

    def corpus(self, predictor: Predictor, corpus: Corpus) -> Scores:
        numbers = chunks(np.arange(len(corpus)), predictor.model.shard_size)
        shards = [corpus.records.take(rows) for rows in numbers]
        own = replace(self, scratch=self.scratch / "scoring" / uuid.uuid4().hex)
        parts = list(own.shards(predictor, shards, corpus.store, _just_scores))
        values = np.concatenate([np.empty(0), *(part.values for part in parts)])
        reasons = [reason for part in parts for reason in part.reasons]
        ratios = np.concatenate([np.empty(0), *(part.likelihood_ratios() for part in parts)])
        doubted = sum(part.doubted for part in parts)
        return Scores(values, reasons, predictor.calibration.threshold, ratios, doubted)

    def _embed(self, predictor: Predictor, shards: Sequence[Shard], store: Store) -> Store:
        folder = self.scratch / "vectors"
        encode = Stage(partial(embedding.encode, predictor.without_weights(), store))
        embed = _resident(partial(embedding.embed, predictor, folder), predictor)
        earlier = embedding.stored(folder)
        batches = embedding.batches(map(rows_of, shards), store, earlier)
        return Store.union([earlier, *self._map("Embedded texts", batches, encode, embed)])

    def _map(self, what: str, items: Sequence[Any], *stages: Stage) -> Iterator[Any]:
        progress = Progress(what, sum(map(len, items)))
        for item, result in zip(items, self.mapper(list(enumerate(items)), *stages), strict=True):
            if self.shows_progress:
                progress.advance(len(item))
            yield result


def _resident(work: Callable[[Any], Any], predictor: Predictor) -> Stage:
    model = predictor.model
    memory = _PROCESS_BYTES + _COPIES_OF_WEIGHTS * sum(map(len, model.files.values()))
    return Stage(work, True, model.wants_gpu and model.runtime.gpu is not False, memory)


def _encode(
    predictor: Predictor, store: Store, item: tuple[int, Shard]
) -> tuple[int, Shard, Encoded]:
    number, shard = item
    return number, shard, predictor.encode(Corpus(rows_of(shard), store).read())


def _predict(predictor: Predictor, finish: Finish, item: tuple[int, Shard, Encoded]) -> Any:
    number, shard, encoded = item
    return finish(number, rows_of(shard), predictor.predict(encoded))


def _compare(predictor: Predictor, vectors: Store, finish: Finish, item: tuple[int, Shard]) -> Any:
    records = rows_of(item[1])
    return finish(item[0], records, embedding.compare(predictor, vectors, records))


def _just_scores(number: int, records: pa.Table, scores: Scores) -> Scores:
    return scores
