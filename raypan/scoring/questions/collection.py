"""Many texts, each read once, and how alike any of them are in each other's company."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from raypan.core import guards
from raypan.core.guards import Inspection
from raypan.core.local_space import AttributingTask
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER, Scores
from raypan.core.text.traits import is_table
from raypan.corpus.records import Record
from raypan.utils.pipeline import chunks

_TEXTS_AT_ONCE = 64
_MODEL_SHARE = 0.5  # Of a similarity. The rest is from the local space.
_SHORTEST = 400  # Characters, in a script that the model does not read.


class Collection:
    """The first `known` texts are the setting in which the others are judged, one by one."""

    def __init__(self, predictor: Predictor, seen: Sequence[Inspection], known: int) -> None:
        self._predictor, self._seen = predictor, seen
        self.faults = list(map(_fault, seen))
        self.lengths = np.array([len(each.text) for each in seen])
        self._is_read = np.array([not each.fault for each in seen])
        texts = [each.text for each in seen]
        self._space = cast(AttributingTask, predictor.task).local_space(texts, known)
        self._embedder, self._rows = predictor.model.embedder(), np.empty((0, 0), np.float32)
        self.embeds = self._embedder is not None
        if self._embedder and self._is_read.any():
            some = chunks([each.text for each in seen if not each.fault], _TEXTS_AT_ONCE)
            encoded = map(self._embedder.encode_texts, some)
            self._rows = np.concatenate(list(map(self._embedder.embed, encoded)))
        self._places = self._is_read.cumsum() - 1

    def similarities(self, rows: np.ndarray) -> np.ndarray:
        """Cosines about these texts' own centre, so that what all of them share does not count."""
        local = _centred_cosines(self._space.vectors(rows))
        if not self._embedder or not self._is_read[rows].all():
            return local
        model = _centred_cosines(self._embedder.vectors(self._rows[self._places[rows]]))
        return local + _MODEL_SHARE * (model - local)

    def scores(self, pairs: np.ndarray) -> Scores:
        """What the model says of each pair of rows alone, before its band."""
        reasons = guards.reasons_for([each.fault for each in self._seen], None, pairs).tolist()
        doubts = guards.doubts_for([each.distance for each in self._seen], pairs)
        raw, is_judged = np.full(len(pairs), NO_ANSWER), self._is_read[pairs].all(1)
        if is_judged.any():
            raw[is_judged] = self._raw(pairs[is_judged])
        return self._predictor.finish(raw, reasons, doubts, has_band=False)

    def pair_ratios(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The natural logs of the model's likelihood ratios, as a matrix."""
        pairs = np.stack(np.meshgrid(rows, columns, indexing="ij"), -1).reshape(-1, 2)
        return np.log(10) * self.scores(pairs).likelihood_ratios().reshape(len(rows), -1)

    def _raw(self, pairs: np.ndarray) -> np.ndarray:
        if self._embedder:
            return self._embedder.compare_unbanded(self._rows, self._places[pairs])
        model = self._predictor.model
        records = [Record(None, [self._seen[row].text for row in pair]) for pair in pairs.tolist()]
        encoded = map(model.encode, chunks(records, _TEXTS_AT_ONCE))
        return np.concatenate(list(map(model.predict_unbanded, encoded)))


def _fault(seen: Inspection) -> str | None:
    """A script that the model never saw is no fault here: the local space reads any."""
    if seen.fault != guards.UNKNOWN_SCRIPT:
        return seen.fault or ("is a table, not prose" if is_table(seen.text) else None)
    return f"is too short: it needs {_SHORTEST} characters" if len(seen.text) < _SHORTEST else None


def _centred_cosines(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors - vectors.mean(0, dtype=np.float64)
    products = vectors @ vectors.T
    sizes = np.sqrt(products.diagonal()) + 1e-9
    return np.asarray(products / sizes / sizes[:, None])
