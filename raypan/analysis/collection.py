"""Many texts, each read once, and the odds that any two of them have one author."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from raypan.core import guards
from raypan.core.adaptation import AdaptableTask
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER, Scores
from raypan.corpus.records import Record
from raypan.text.traits import is_table
from raypan.utils.pipeline import chunks

_TEXTS_AT_ONCE, _PAIRS_AT_ONCE = 64, 2**20
_ENOUGH_TEXTS = 10


class EmbeddedTexts:
    """If the model has no reference and does not know their kind, the known texts become one."""

    def __init__(self, predictor: Predictor, texts: Sequence[str], known: int) -> None:
        """The first `known` texts are the setting in which the others are judged, one by one."""
        self.predictor, self.seen = predictor, list(map(predictor.inspect, texts))
        self._given, self.is_own_reference = predictor, False
        if local := self._adapted_to(self.seen[:known]):
            self.predictor, self.is_own_reference = local, True
            self.seen = list(map(local.inspect, texts))
        self.faults = [each.fault or _table_fault(each.text) for each in self.seen]
        self._embedder = self.predictor.model.embedder()
        self.embeds = self._embedder is not None

    def warnings(self) -> list[str]:
        """Returns the warnings about the model that the user named."""
        found = self._given.warnings
        if self.is_own_reference and not self._given.model.weighs_evidence:
            found.append(
                f"the {self._given.model.settings.name} model does not know this kind of text, so"
                " the odds come from the default model, with these texts as its reference"
            )
        return found

    def among_themselves(self, rows: np.ndarray) -> "EmbeddedTexts | None":
        """Returns a collection of these texts that has them for its reference, if it can."""
        task, texts = self.predictor.task, [self.seen[row].text for row in rows.tolist()]
        local = task.adapt_among(self.predictor, texts) if isinstance(task, AdaptableTask) else None
        return EmbeddedTexts(local, texts, len(texts)) if local else None

    def add(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        """Joins each group's texts into one more text, and returns the rows of those."""
        rows, start = [], len(self.seen)
        for own in map(tuple, groups):
            if own[1:] and own not in self._joined:
                self._joined[own] = len(self.seen)
                text = "\n\n".join(sorted(self.seen[row].text for row in own))
                strangeness = float(np.mean([self.seen[row].strangeness for row in own]))
                self.seen.append(guards.Inspection(text, None, strangeness=strangeness))
            rows.append(self._joined[own] if own[1:] else own[0])
        if self.seen[start:] and "_rows" in vars(self):
            self._rows = np.concatenate([self._rows, self._embedded(self.seen[start:])])
        return np.array(rows, int)

    def similarities(self, rows: np.ndarray) -> np.ndarray:
        """Returns cosines about these texts' centre, so that what they all share does not count."""
        assert self._embedder
        vectors = self._embedder.vectors(self._rows[self._places[rows]])
        vectors = vectors - vectors.mean(0, dtype=np.float64)
        products = vectors @ vectors.T
        sizes = np.sqrt(products.diagonal()) + 1e-9
        return np.asarray(products / sizes / sizes[:, None])

    def scores(self, pairs: np.ndarray) -> Scores:
        """Returns what the model says of each pair of rows, before its band."""
        reasons = guards.reasons_for([each.fault for each in self.seen], None, pairs).tolist()
        doubts = guards.doubts_for([each.signs for each in self.seen], pairs)
        raw, is_judged = np.full(len(pairs), NO_ANSWER), self._is_read[pairs].all(1)
        if is_judged.any():
            raw[is_judged] = self._raw(pairs[is_judged])
        return self.predictor.finish(raw, reasons, doubts, has_band=False)

    def log_ratios(self, pairs: np.ndarray) -> np.ndarray:
        """Returns the natural log of each pair's likelihood ratio."""
        found = (self.scores(some).likelihood_ratios() for some in chunks(pairs, _PAIRS_AT_ONCE))
        return np.asarray(np.log(10) * np.concatenate([np.empty(0), *found]))

    def _adapted_to(self, known: Sequence[guards.Inspection]) -> Predictor | None:
        predictor, task = self.predictor, self.predictor.task
        if predictor.metadata.adaptation or not isinstance(task, AdaptableTask):
            return None
        usable = [each for each in known if each.fault in (None, guards.UNKNOWN_SCRIPT)]
        # The evidence model knows short texts less well than enough of them show.
        is_rich = predictor.model.weighs_evidence and len(usable) >= _ENOUGH_TEXTS
        least = predictor.metadata.profile.shortest_usual if is_rich else 0
        is_strange = [bool(e.fault) or e.strangeness > 1 or len(e.text) < least for e in usable]
        if 3 * sum(is_strange) <= len(usable):
            return None
        return task.adapt_among(predictor, [each.text for each in usable])

    @property
    def _is_read(self) -> np.ndarray:
        return np.array([not each.fault for each in self.seen])

    @property
    def _places(self) -> np.ndarray:
        return np.asarray(self._is_read.cumsum() - 1)

    @cached_property
    def _joined(self) -> dict[tuple[int, ...], int]:
        return {}

    @cached_property
    def _rows(self) -> np.ndarray:
        return self._embedded(self.seen)

    def _embedded(self, seen: Sequence[guards.Inspection]) -> np.ndarray:
        assert self._embedder
        some = chunks([each.text for each in seen if not each.fault], _TEXTS_AT_ONCE)
        return np.concatenate([self._embedder.embed(self._embedder.encode_texts(x)) for x in some])

    def _raw(self, pairs: np.ndarray) -> np.ndarray:
        if self._embedder:
            used, places = np.unique(self._places[pairs], return_inverse=True)
            return self._embedder.compare_unbanded(self._rows[used], places.reshape(-1, 2))
        model = self.predictor.model
        records = [Record(None, [self.seen[row].text for row in pair]) for pair in pairs.tolist()]
        encoded = map(model.encode, chunks(records, _TEXTS_AT_ONCE))
        return np.concatenate(list(map(model.predict_unbanded, encoded)))

    def candidate_ratios(self, asked: Sequence[int], groups: Sequence[Sequence[int]]) -> np.ndarray:
        """Returns the log likelihood ratio that each row of `asked` is by its group's author.

        The evidence model reads a group's texts as one. For another model, which may read only a
        part of a long text, it is the mean over the group's texts.
        """
        if self.predictor.model.weighs_evidence:
            return self.log_ratios(np.column_stack([asked, self.add(groups)]).astype(int))
        sizes = np.array(list(map(len, groups)), int)
        pairs = np.column_stack([np.repeat(asked, sizes), [row for own in groups for row in own]])
        owners = np.repeat(np.arange(len(groups)), sizes)
        return np.asarray(np.bincount(owners, self.log_ratios(pairs.astype(int))) / sizes)


def _table_fault(text: str) -> str | None:
    return "is a table, not prose" if is_table(text) else None
