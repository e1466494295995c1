"""Scores a few validation labels between validations, to see early that a model has collapsed."""

import numpy as np

from raypan.core.metrics import auc, gives_one_answer
from raypan.core.scores import Scores
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import owners, sizes
from raypan.training import events
from raypan.training.trainer import Callback, Trainer
from raypan.utils.hashing import seeded_rng

_PROBES_OF_A_CLASS = 24
_FLAT = 0.1  # From the lowest probability to the highest.
_RANKING = 0.7  # An AUC that chance rarely reaches on so few labels.


class CollapseCallback(Callback):
    def __init__(self, trainer: Trainer) -> None:
        super().__init__(trainer)
        self._probe = _probe(trainer.job.sets.validation, self.settings.seed)
        usual = min(max(trainer.batch_sampler.steps // 20, 25), 200)
        self._every = self.settings.collapse.check_every or usual

    def on_evaluate(self) -> None:
        trainer, state, batch_sampler = self.trainer, self.state, self.trainer.batch_sampler
        if (
            state.done % self._every
            or not batch_sampler.warmup_steps < state.done < batch_sampler.steps
        ):
            return
        is_flat = self._is_flat(trainer.score(self._probe))
        state.flat_checks = state.flat_checks + 1 if is_flat else 0
        if state.flat_checks == self.settings.collapse.patience:
            trainer.report(events.Diverged("collapsed", state.done))
            if self.settings.collapse.action != "warn":
                trainer.status = "collapsed"

    def _is_flat(self, raw: Scores) -> bool:
        labels = self._probe.labels
        is_narrow = gives_one_answer(labels, raw) and np.ptp(raw.values) < _FLAT
        # Calibration spreads out a narrow range that ranks well.
        is_mendable = self.settings.calibration.enabled and auc(labels, raw.values) > _RANKING
        return bool(is_narrow and not is_mendable)


def _probe(validation: Corpus, seed: int) -> Corpus:
    """The fewest records, in a seeded order, that have enough labels of each class."""
    order = seeded_rng(seed, "probe").permutation(len(validation))
    yes = np.bincount(owners(validation.records), validation.labels, len(validation))
    chosen = np.zeros(len(validation), bool)
    for counts in yes, sizes(validation.records) - 1 - yes:
        holders = order[(counts[order] > 0) & ~chosen[order]]
        before = counts[chosen].sum() + np.cumsum(counts[holders]) - counts[holders]
        chosen[holders[before < _PROBES_OF_A_CLASS]] = True
    return validation.subset(chosen)
