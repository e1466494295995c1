"""Many texts, each embedded once, and the odds that any two of them have one author."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from raypan.core.adaptation import AdaptableTask
from raypan.core.guards import Inspection
from raypan.core.predictor import Embeddings, Predictor
from raypan.core.scores import Scores
from raypan.text.traits import refuse_table
from raypan.utils.notices import AnswerCode, Notice, TextCode
from raypan.utils.pipeline import chunks

_PAIRS_AT_ONCE = 2**20
_ENOUGH_TEXTS = 10


class EmbeddedTexts:
    """Repaired texts that share no passages, ready to be scored in any pairs.

    The first `known` texts are the setting in which the others are judged, one by one. If the model
    has no reference and does not know their kind, they become its reference.
    """

    def __init__(self, predictor: Predictor, texts: Sequence[str], known: int) -> None:
        self.inspections = [predictor.inspect(text, is_repaired=True) for text in texts]
        adapted = _adapted_if_strange(predictor, self.inspections[:known])
        self.predictor = adapted or predictor
        self.has_users_reference = bool(predictor.metadata.adaptation)
        self.warnings = predictor.warnings
        if adapted:
            self.inspections = [adapted.inspect(text, is_repaired=True) for text in texts]
        if adapted and not predictor.model.weighs_evidence:
            self.warnings.append(AnswerCode.DEFAULT_MODEL_USED(model=predictor.model.settings.name))
        self.refusals: list[Notice | None] = [
            each.refusal or refuse_table(each.text) for each in self.inspections
        ]
        self._joined: dict[tuple[int, ...], int] = {}

    def misfits(self, names: Mapping[int, str]) -> list[Notice]:
        """Return a warning for each of these rows that does not fit the user's reference."""
        if not self.has_users_reference:
            return []
        warnings = ((name, self.inspections[row].warning) for row, name in names.items())
        return [warning.about(name) for name, warning in warnings if warning]

    def among_themselves(self, rows: np.ndarray) -> "EmbeddedTexts | None":
        """Return these texts with themselves for their reference, if the task can adapt so."""
        task, texts = self.predictor.task, [self.inspections[row].text for row in rows.tolist()]
        local = task.adapt_among(self.predictor, texts) if isinstance(task, AdaptableTask) else None
        return EmbeddedTexts(local, texts, len(texts)) if local else None

    def similarities(self, rows: np.ndarray) -> np.ndarray:
        """Return cosines about these texts' centre, so that what they all share does not count."""
        embedder = self.predictor.model.embedder()
        assert embedder
        vectors = embedder.vectors(self._embeddings.vectors_of(rows))
        vectors = vectors - vectors.mean(0, dtype=np.float64)
        products = vectors @ vectors.T
        sizes = np.sqrt(products.diagonal()) + 1e-9
        return np.asarray(products / sizes / sizes[:, None])

    def scores(self, pairs: np.ndarray) -> Scores:
        """Return what the model says of each pair of rows, before its band."""
        embeddings = replace(self._embeddings, sketches=None)
        return self.predictor.score_pairs(embeddings, pairs, has_band=False)

    def log_ratios(self, pairs: np.ndarray) -> np.ndarray:
        """Return the natural log of each pair's likelihood ratio."""
        found = (self.scores(some).likelihood_ratios() for some in chunks(pairs, _PAIRS_AT_ONCE))
        return np.asarray(np.log(10) * np.concatenate([np.empty(0), *found]))

    def candidate_ratios(self, asked: Sequence[int], groups: Sequence[Sequence[int]]) -> np.ndarray:
        """Return the log likelihood ratio that each row of `asked` is by its group's author.

        The evidence model reads a group's texts as one. For another model, which may read only a
        part of a long text, it is the mean over the group's texts.
        """
        if self.predictor.model.weighs_evidence:
            return self.log_ratios(np.column_stack([asked, self._join(groups)]).astype(int))
        sizes = np.array(list(map(len, groups)), int)
        pairs = np.column_stack([np.repeat(asked, sizes), [row for own in groups for row in own]])
        owners = np.repeat(np.arange(len(groups)), sizes)
        return np.asarray(np.bincount(owners, self.log_ratios(pairs.astype(int))) / sizes)

    @cached_property
    def _embeddings(self) -> Embeddings:
        return self.predictor.embed(self.inspections)

    def _join(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        """Join each group's texts into one more text, and return the rows of those."""
        rows, start, vectors = [], len(self.inspections), self._embeddings.vectors
        for own in map(tuple, groups):
            if own[1:] and own not in self._joined:
                self._joined[own] = len(self.inspections)
                parts = [self.inspections[row] for row in own]
                text = "\n\n".join(sorted(each.text for each in parts))
                strangeness = float(np.mean([each.strangeness for each in parts]))
                self.inspections.append(Inspection(text, strangeness=strangeness))
            rows.append(self._joined[own] if own[1:] else own[0])
        if added := self.inspections[start:]:
            batches = [vectors, self.predictor.embed(added).vectors]
            self._embeddings = Embeddings.of(self.inspections, batches)
        return np.array(rows, int)


def _adapted_if_strange(predictor: Predictor, known: Sequence[Inspection]) -> Predictor | None:
    """Return the model adapted to the known texts, if over a third are strange to it."""
    task = predictor.task
    if predictor.metadata.adaptation or not isinstance(task, AdaptableTask):
        return None
    usable = [e for e in known if not e.refusal or e.refusal.code is TextCode.UNKNOWN_SCRIPT]
    # The evidence model knows short texts less well than enough of them show.
    is_rich = predictor.model.weighs_evidence and len(usable) >= _ENOUGH_TEXTS
    least = predictor.metadata.profile.shortest_usual if is_rich else 0
    is_strange = [bool(e.refusal) or e.strangeness > 1 or len(e.text) < least for e in usable]
    if 3 * sum(is_strange) <= len(usable):
        return None
    return task.adapt_among(predictor, [each.text for each in usable])
