"""Calibrating on held-out labels, with a figure that the calibration has not seen."""

from dataclasses import replace

import numpy as np

from raypan.calibration import Calibration, TooFewLabels, logit, sigmoid
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import neighbours
from raypan.guards import doubts_for
from raypan.mapping import chunks
from raypan.model import NO_ANSWER
from raypan.predictor import Predictor
from raypan.seeds import stream
from raypan.settings import Calibrate
from raypan.task import Scores, Task

_FOLDS = 5
_TEXTS_AT_ONCE = 256


def calibrated(calibration: Calibration, raw: Scores, prior: float = 0.5) -> Scores:
    """`prior` is the share of yes among the labels that the calibration was fitted on."""
    before = raw.likelihood_ratios()
    shift = (calibration.intercept - logit(np.array(prior))) / np.log(10)
    ratios = np.where(before == 0, 0, calibration.slope * before + shift)
    return Scores(calibration.apply(raw.values), raw.reasons, calibration.threshold, ratios)


def as_scored(predictor: Predictor, corpus: Corpus, raw: Scores) -> Scores:
    """What `raypan score` gives, with its doubts about texts unlike the calibration's."""
    if not predictor.is_guarded:
        return calibrated(predictor.calibration, raw, predictor.prior)
    keys, places = np.unique(neighbours(corpus.records), return_inverse=True)
    texts = (text for some in chunks(keys, _TEXTS_AT_ONCE) for text in corpus.store.texts(some))
    doubts = doubts_for([predictor.inspect(text).distance for text in texts], places.reshape(-1, 2))
    unbanded = sigmoid(np.log(10) * raw.likelihood_ratios())
    values = np.where(raw.values == NO_ANSWER, unbanded, raw.values)
    return predictor.finish(values, raw.reasons, doubts)


def cross_fitted(
    task: Task, corpus: Corpus, raw: Scores, settings: Calibrate
) -> tuple[Calibration, Scores]:
    """The calibration of all the labels, and each label's score under one fitted without it.

    Folds keep an author's or a document's labels together. A fold that leaves too few labels
    takes the calibration of all of them.
    """
    labels, groups = corpus.labels, task.clusters(corpus.records)[:, 0]
    whole = task.calibrate(labels, raw.values, settings)
    folds = stream("folds").permutation(groups.max() + 1)[groups] % _FOLDS
    scores = calibrated(whole, raw, labels.mean())
    values, ratios = scores.values.copy(), scores.likelihood_ratios().copy()
    for fold in np.unique(folds):
        held = folds == fold
        try:
            other = task.calibrate(labels[~held], raw.values[~held], settings)
        except TooFewLabels:
            continue
        values[held] = other.apply(raw.values[held])
        ratios[held] = calibrated(other, raw[held], labels[~held].mean()).likelihood_ratios()
        if other.threshold != whole.threshold:
            ours, theirs = logit(np.array([whole.threshold, other.threshold]))
            values[held] = sigmoid(logit(values[held]) + ours - theirs)
    return whole, replace(scores, values=values, log10_lr=ratios)
