"""Refitting a trained model's probabilities to a user's own labels."""

import logging
from dataclasses import replace
from typing import Any

from raypan import reference
from raypan.corpus.records import Source
from raypan.corpus.staging import Stager
from raypan.errors import UserError
from raypan.evaluation.report import report
from raypan.mapping import Mapper
from raypan.nightly.drift import true_scores
from raypan.ownership import check_new_folder
from raypan.predictor import Predictor
from raypan.reports.card import facts
from raypan.scoring.pipeline import Scorer
from raypan.settings import Calibrate
from raypan.storage import Uri
from raypan.training.calibrating import as_scored, cross_fitted

log = logging.getLogger(__name__)

_ROUGH_BELOW = 200  # Labels of the rarer class.


def recalibrate(
    predictor: Predictor, source: Source, out: Uri, band: bool, mapper: Mapper
) -> dict[str, Any]:
    """Writes a new model folder. Returns reports on those labels from `before` and `after`."""
    task = predictor.task
    check_new_folder(out, "the calibrated model")
    with out.parent.scratch() as scratch:
        read = task.prepare(source, Stager(scratch, mapper), labelled=True).load()
        corpus = task.with_problems(read, None, 0)
        if not len(corpus.labels):
            raise UserError(f"{source.uri}: too few labels to calibrate on: it holds none")
        raw = Scorer(mapper, scratch).corpus(predictor.uncalibrated(), corpus)
        fitted, unseen = cross_fitted(task, corpus, raw, Calibrate(enabled=True, band=band))
        # These two read the texts, from `scratch`.
        seen = reference.describe(corpus, unseen.values, predictor.model.repair)
        before = report(task, corpus.records, as_scored(predictor, corpus, raw))
    seen |= true_scores(corpus.labels, unseen.values)
    rarer = min(int(corpus.labels.sum()), int((corpus.labels == 0).sum()))
    if rarer < _ROUGH_BELOW:
        log.warning(f"{rarer} labels of a class give a rough calibration; {_ROUGH_BELOW} do better")
    if corpus.fingerprint() == predictor.about.get("data", {}).get("train"):
        log.warning("the model trained on these labels, so it will be too sure of other texts")
    after = report(task, corpus.records, unseen)
    sets = {**predictor.about.get("sets", {}), "recalibration": facts(corpus, source.uri, after)}
    news = {"calibrated_on": corpus.fingerprint(), "reference": seen, "sets": sets}
    check_new_folder(out, "the calibrated model")  # Again: scoring may have taken hours.
    replace(predictor, calibration=fitted, about={**predictor.about, **news}).save(out)
    return {"before": before, "after": after}
