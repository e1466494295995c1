"""Several verifiers under one logistic regression, fitted on data that they did not train on."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np
from pydantic import Field

from raypan.config.settings import Count, ModelSettings, Name, Section, Share, Split
from raypan.core import catalog, guards
from raypan.core.classical import FitContext
from raypan.core.ensemble import Ensemble, packed
from raypan.core.model import Embedder, Feature, Files, Model, as_json
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER, logit, sigmoid
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record
from raypan.tasks.verification import splits
from raypan.tasks.verification.fusion_members import Recipe, resolve
from raypan.tasks.verification.sampling import fitting_sample
from raypan.tasks.verification.screen import Screen
from raypan.text.folding import clean
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from raypan.utils.notices import Notice

log = logging.getLogger(__name__)

BLEND = "blend.json"

_LARGEST_LOGIT = 15  # A member's 0 or 1 is not certainty.
_PENALTY = 0.1


class FusionSettings(ModelSettings):
    former_defaults: ClassVar = {"shortest": 1000}

    members: list[Name] = Field(
        ["verification/stylometric", "verification/tetragram"], min_length=1
    )
    """The verifiers to combine: trained models, as folders or URIs, and classical recipes, which
    the fusion fits itself."""
    holdout: Share = 0.25
    """The share of the authors to hold out from the members that are recipes. The members' weights
    are fitted on those authors."""
    refit: bool = True
    """Whether to fit the recipes again on all the training data once their weights are known."""
    sample: Count = 10_000
    """The most held-out pairs to fit the members' weights on. The seed determines the sample."""
    shortest: Count = 400
    """The fewest characters that a text needs to get an answer. If the training texts are short,
    raypan lowers this limit to suit them, but not below 100."""


class Blend(Section):
    screen: Screen
    weights: list[float]
    intercept: float

    def probabilities(self, logits: Sequence[np.ndarray]) -> np.ndarray:
        return sigmoid((np.stack(logits, 1) * self.weights).sum(1) + self.intercept)


class Fusion(Ensemble, Embedder):
    """A weighted blend of verifiers. It is an embedder only when all of its members are."""

    Settings = FusionSettings
    is_guarded = True

    @classmethod
    def fit(cls, settings: FusionSettings, corpus: Corpus, job: FitContext) -> Files:
        named = [resolve(name, job) for name in settings.members]
        _warn_of_seen_data(settings.members, named, job.data or corpus.fingerprint())
        train = held = corpus
        if any(isinstance(each, Recipe) for each in named):
            train, held = _hold_out(corpus, settings.holdout, job.seed)
        held = fitting_sample(held, settings.sample, job.seed)
        screen = Screen.fit_on_sample(corpus, settings.shortest, seeded_rng(job.seed, "screen"))

        def fitted_on(data: Corpus) -> list[Predictor]:
            return [each.fit(data, job) if isinstance(each, Recipe) else each for each in named]

        def logits_of(member: Predictor) -> np.ndarray:
            """Score as a fusion would. The intercept tells a member's 0.5 from a refusal."""
            files = _files([member], Blend(screen=screen, weights=[1], intercept=0.001))
            values = job.score(Predictor(catalog.task("verification"), cls(settings, files)), held)
            return np.where(values == NO_ANSWER, np.nan, logit(values) - 0.001)

        members = fitted_on(train)
        weights, intercept = weigh(np.stack([logits_of(each) for each in members], 1), held.labels)
        for name, weight in zip(settings.members, weights, strict=True):
            log.info(f"Weight of {name}: {weight:.3f}")
        blend = Blend(screen=screen, weights=weights, intercept=intercept)
        return _files(fitted_on(corpus) if settings.refit else members, blend)

    @cached_property
    def _blend(self) -> Blend:
        return Blend(**self.read_json(BLEND))

    @cached_property
    def _embedders(self) -> list[Embedder]:
        return [cast(Embedder, member.model.embedder()) for member in self.members]

    @cached_property
    def familiar_traits(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset().union(*(member.model.familiar_traits for member in self.members))

    @cached_property
    def ignores_case(self) -> bool:  # type: ignore[override]
        return all(member.model.ignores_case for member in self.members)

    def embedder(self) -> Embedder | None:
        return self if all(member.model.embedder() for member in self.members) else None

    def screen(self, text: str) -> Notice | None:
        text = clean(text)
        own = self._blend.screen.floored(self.settings.shortest)
        refusals = (guards.screen(member.model, text) for member in self.members)
        return own.refusal(text) or next(filter(None, refusals), None)

    def encode(self, records: Sequence[Record]) -> list[Any]:
        """Encode the records for each member, in both orders for one that reads texts together."""
        cleaned = {text: clean(text) for text in {t for each in records for t in each.texts}}
        given = [Record(r.id, [cleaned[text] for text in r.texts], r.topics) for r in records]
        swapped = [
            replace(r, texts=r.texts[::-1], topics=r.topics and r.topics[::-1]) for r in given
        ]
        models = [member.model for member in self.members]
        return [model.encode(given if model.embedder() else given + swapped) for model in models]

    def predict(self, encoded: list[Any]) -> np.ndarray:
        logits = []
        for member, own in zip(self.members, encoded, strict=True):
            orders = 1 if member.model.embedder() else 2
            found = _logits(member.model, member.model.predict(own))
            logits.append(found.reshape(orders, -1).mean(0))
        return self._blend.probabilities(logits)

    def encode_texts(self, texts: Sequence[str]) -> list[Any]:
        cleaned = [clean(text) for text in texts]
        return [embedder.encode_texts(cleaned) for embedder in self._embedders]

    def embed(self, encoded: list[Any]) -> np.ndarray:
        """Return rows that have the width of each member's row, and then those rows."""
        parts = [each.embed(own) for each, own in zip(self._embedders, encoded, strict=True)]
        widths = np.tile([part.shape[1] for part in parts], (len(parts[0]), 1))
        return np.concatenate([widths, *parts], 1, dtype=np.float32)

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        if not len(pairs):
            return np.empty(0)
        logits = [_logits(each, each.compare(own, pairs)) for each, own in self._parts(vectors)]
        return self._blend.probabilities(logits)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """Return the vectors of the members that count, side by side."""
        parts = zip(self._parts(rows), self._blend.weights, strict=True)
        every = not any(self._blend.weights)
        return np.hstack([each.vectors(own) for (each, own), weight in parts if weight or every])

    def _parts(self, rows: np.ndarray) -> list[tuple[Embedder, np.ndarray]]:
        count = len(self.members)
        ends = np.cumsum(rows[0, : count - 1], dtype=int)
        return list(zip(self._embedders, np.split(rows[:, count:], ends, axis=1), strict=True))

    def explain(self, first: str, second: str) -> list[Feature]:
        """Merge the members' features, each weighed by the size of its term in the regression."""
        texts, parts = [clean(first), clean(second)], []
        for member, weight in zip(self.members, self._blend.weights, strict=True):
            if weight and (own := member.model.explain(*texts)):
                value = member.model.predict(member.model.encode([Record(None, texts)]))
                parts.append((weight * abs(_logits(member.model, value).item()), own))
        total = sum(size for size, _ in parts)
        merged: dict[tuple[str, str], Feature] = {}
        for size, own in parts:
            for each in own if size else ():
                key = each.kind, each.spelling
                before = merged[key].weight if key in merged else 0
                merged[key] = replace(each, weight=before + each.weight * size / total)
        return list(merged.values())


def weigh(logits: np.ndarray, labels: np.ndarray) -> tuple[list[float], float]:
    """Fit a logistic regression's weights, none below zero, and intercept. NaN is no answer."""
    from scipy.optimize import minimize

    answered = ~np.isnan(logits).any(1)
    logits, labels = logits[answered], labels[answered]
    if len(np.unique(labels)) < 2:
        raise UserError(
            f"too few pairs to weigh the members on: they answered {len(labels)} of"
            f" {len(answered)} held-out pairs, and it takes some of both kinds"
        )
    mean, spread = logits.mean(0), np.maximum(logits.std(0), 1e-6)
    terms = np.column_stack([(logits - mean) / spread, np.ones(len(labels))])
    penalty = np.r_[np.full(len(mean), _PENALTY), 0]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        sums = terms @ weights
        value = (np.logaddexp(0, sums) - labels * sums).sum() + penalty @ weights**2 / 2
        return value, (sigmoid(sums) - labels) @ terms + penalty * weights

    bounds = [(0, None)] * len(mean) + [(None, None)]
    best = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    weights = best[:-1] / spread
    return weights.tolist(), float(best[-1] - weights @ mean)


def _logits(member: Model, values: np.ndarray) -> np.ndarray:
    return logit(member.banded(values)).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)


def _files(members: Sequence[Predictor], blend: Blend) -> Files:
    return {**packed(members), BLEND: as_json(blend.model_dump())}


def _hold_out(corpus: Corpus, share: float, seed: int) -> tuple[Corpus, Corpus]:
    try:
        return splits.split(corpus, Split(fraction=share), seed)
    except splits.CannotSplit as error:
        purpose = "a fusion weighs its recipes on held-out training data"
        raise UserError(f"{purpose}: {error.cause}") from None


def _warn_of_seen_data(
    names: Sequence[str], members: Sequence[Predictor | Recipe], fingerprint: str
) -> None:
    for name, member in zip(names, members, strict=True):
        if isinstance(member, Predictor) and member.metadata.data.get("train") == fingerprint:
            log.warning(
                f"{name} was trained on this data, so the fusion will trust it too much."
                " Give data.train that no trained member has seen"
            )


MODEL = Fusion
