"""Calibrating on held-out labels: at the end of training, or later on a user's own."""

import logging
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from raypan.config.settings import Calibrate
from raypan.core import data_profile
from raypan.core.calibration import Calibration, TooFewLabels
from raypan.core.guards import doubts_for
from raypan.core.metadata import DatasetFacts
from raypan.core.predictor import LAYOUT, MANIFEST, Predictor
from raypan.core.scores import NO_ANSWER, Scores, logit, sigmoid
from raypan.core.task import Task
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Source, neighbours
from raypan.evaluation.report import report
from raypan.scoring.scorer import Scorer
from raypan.storage.lock import locked
from raypan.storage.output_folder import OutputFolder, checksums
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import Mapper, chunks

log = logging.getLogger(__name__)

_FOLDS = 5
_TEXTS_AT_ONCE = 256
_ROUGH_BELOW = 200  # Labels of the rarer class.


def calibrated(calibration: Calibration, raw: Scores, prior: float = 0.5) -> Scores:
    """Apply a calibration whose labels had the share `prior` of yes."""
    before = raw.likelihood_ratios()
    shift = (calibration.intercept - logit(np.array(prior))) / np.log(10)
    ratios = np.where(before == 0, 0, calibration.slope * before + shift)
    return Scores(calibration.apply(raw.values), raw.reasons, calibration.threshold, ratios)


def as_scored(predictor: Predictor, corpus: Corpus, raw: Scores) -> Scores:
    """Return what `raypan score` gives, with its doubts about texts unlike the calibration's."""
    if not predictor.is_guarded:
        return calibrated(predictor.calibration, raw, predictor.prior)
    keys, places = np.unique(neighbours(corpus.records), return_inverse=True)
    texts = (text for some in chunks(keys, _TEXTS_AT_ONCE) for text in corpus.store.texts(some))
    doubts = doubts_for([predictor.inspect(text).signs for text in texts], places.reshape(-1, 2))
    unbanded = sigmoid(np.log(10) * raw.likelihood_ratios())
    values = np.where(raw.values == NO_ANSWER, unbanded, raw.values)
    return predictor.finish(values, raw.reasons, doubts)


def cross_fitted(
    task: Task, corpus: Corpus, raw: Scores, settings: Calibrate
) -> tuple[Calibration, Scores]:
    """Return the calibration of all labels, and each one's score under one fitted without it.

    Folds keep an author's or a document's labels together. A fold that leaves too few labels
    takes the calibration of all of them.
    """
    labels, groups = corpus.labels, task.clusters(corpus.records)[:, 0]
    whole = task.calibrate(labels, raw.values, settings)
    folds = seeded_rng("folds").permutation(groups.max() + 1)[groups] % _FOLDS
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


def recalibrate(
    predictor: Predictor,
    source: Source,
    out: Uri,
    band: bool,
    where: AbstractContextManager[Mapper],
) -> dict[str, Any]:
    """Write a recalibrated model folder, and return reports from `before` and `after`."""
    stored = (out / MANIFEST).json_object()
    is_recalibrated = "calibrated_on" in stored.get("about", ())
    if stored.get("files") != checksums(predictor.model.files) or not is_recalibrated:
        OutputFolder(out, LAYOUT).check()  # Or else it may be this very job's, submitted again.
    with locked(out) as lock, where as mapper:
        refitted, reports = _refitted(predictor, source, band, mapper, lock.scratch)
        lock.check()
        refitted.save(out)
    return reports


def _refitted(
    predictor: Predictor, source: Source, band: bool, mapper: Mapper, scratch: Uri
) -> tuple[Predictor, dict[str, Any]]:
    task = predictor.task
    read = task.prepare(source, CorpusBuilder(scratch, mapper), labelled=True).load()
    corpus = task.with_problems(read, None, 0)
    if not len(corpus.labels):
        raise UserError(f"{source.uri}: too few labels to calibrate on: it holds none")
    raw = Scorer(predictor.uncalibrated(), mapper).score_corpus(corpus, scratch)
    fitted, unseen = cross_fitted(task, corpus, raw, Calibrate(enabled=True, band=band))
    profile = data_profile.describe(corpus, unseen.values, predictor.model.repair)
    before = report(task, corpus.records, as_scored(predictor, corpus, raw))
    rarer = min(int(corpus.labels.sum()), int((corpus.labels == 0).sum()))
    if rarer < _ROUGH_BELOW:
        log.warning(f"{rarer} labels of a class give a rough calibration; {_ROUGH_BELOW} do better")
    if corpus.fingerprint() == predictor.metadata.data.get("train"):
        log.warning("the model trained on these labels, so it will be too sure of other texts")
    after = report(task, corpus.records, unseen)
    sets = predictor.metadata.sets | {"recalibration": DatasetFacts.of(corpus, source.uri, after)}
    # The error rates on an adapted model's reference were those of its earlier calibration.
    metadata = predictor.metadata.replace(
        calibrated_on=corpus.fingerprint(), profile=profile, sets=sets, population=None
    )
    refitted = replace(predictor, calibration=fitted, metadata=metadata)
    return refitted, {"before": before, "after": after}
