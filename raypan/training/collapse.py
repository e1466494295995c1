"""Telling when a model gives one answer, whatever it reads."""

from typing import Literal

import numpy as np

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import owners, sizes
from raypan.evaluation.ranking import auc
from raypan.seeds import stream
from raypan.settings import Settings
from raypan.task import Scores
from raypan.training.batches import Plan

Status = Literal["ok", "collapsed", "non-finite"]

_PROBES_OF_A_CLASS = 24
_FLAT = 0.1  # From the lowest probability to the highest.
_RANKING = 0.7  # An AUC that chance rarely reaches on so few labels.
_STRAY_ANSWERS = 0.01


def gives_one_answer(labels: np.ndarray, scores: Scores) -> bool:
    """Apart from a few stray ones, on labels of both classes."""
    judged = scores.values != 0.5
    yes = (scores.values[judged] > scores.threshold).mean() if judged.any() else 0.0
    rarer = min(labels.mean(), 1 - labels.mean())
    return bool(rarer > 0 and min(yes, 1 - yes) <= min(_STRAY_ANSWERS, rarer / 10))


class Watch:
    """Scores a few validation labels between validations, to see a collapse early."""

    def __init__(self, settings: Settings, plan: Plan, validation: Corpus) -> None:
        self.probe = _probe(validation, settings.seed)
        self._every = settings.collapse.check_every or min(max(plan.steps // 20, 25), 200)
        self._settings, self._plan = settings, plan

    def is_due(self, done: int) -> bool:
        return done % self._every == 0 and self._plan.warmup_steps < done < self._plan.steps

    def is_flat(self, raw: Scores) -> bool:
        labels = self.probe.labels
        flat = gives_one_answer(labels, raw) and np.ptp(raw.values) < _FLAT
        # Calibration spreads out a narrow range that ranks well.
        mendable = self._settings.calibration.enabled and self._ranks(raw)
        return bool(flat and not mendable)

    def _ranks(self, raw: Scores) -> bool:
        return auc(self.probe.labels, raw.values, np.ones(len(raw.values))) > _RANKING


def _probe(validation: Corpus, seed: int) -> Corpus:
    """The fewest records, in a seeded order, that have enough labels of each class."""
    order = stream(seed, "probe").permutation(len(validation))
    yes = np.bincount(owners(validation.records), validation.labels, len(validation))
    chosen = np.zeros(len(validation), bool)
    for counts in yes, sizes(validation.records) - 1 - yes:
        holders = order[(counts[order] > 0) & ~chosen[order]]
        before = counts[chosen].sum() + np.cumsum(counts[holders]) - counts[holders]
        chosen[holders[before < _PROBES_OF_A_CLASS]] = True
    return validation.subset(chosen)
