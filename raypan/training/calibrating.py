"""Calibrating on held-out labels, with a figure that the calibration has not seen."""

from dataclasses import replace

import numpy as np

from raypan.calibration import Calibration, TooFewLabels, logit, sigmoid
from raypan.corpus.corpus import Corpus
from raypan.seeds import stream
from raypan.settings import Calibrate
from raypan.task import Scores, Task

_FOLDS = 5


def calibrated(calibration: Calibration, raw: Scores) -> Scores:
    return Scores(calibration.apply(raw.values), raw.reasons, calibration.threshold)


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
    scores = calibrated(whole, raw)
    values = scores.values.copy()
    for fold in np.unique(folds):
        held = folds == fold
        try:
            other = task.calibrate(labels[~held], raw.values[~held], settings)
        except TooFewLabels:
            continue
        values[held] = other.apply(raw.values[held])
        if other.threshold != whole.threshold:
            ours, theirs = logit(np.array([whole.threshold, other.threshold]))
            values[held] = sigmoid(logit(values[held]) + ours - theirs)
    return whole, replace(scores, values=values)
