"""From a fitted model to its folder, its figures and its version in MLflow."""

import logging
from collections.abc import Mapping
from typing import Any

from raypan.config.settings import Settings
from raypan.core import data_profile, seen_records
from raypan.core.calibration import Calibration, TooFewLabels
from raypan.core.ensemble import unpacked
from raypan.core.metadata import DatasetFacts, ModelMetadata
from raypan.core.metrics import gives_one_answer
from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.core.task import Task
from raypan.corpus.records import neighbours
from raypan.evaluation.report import report
from raypan.lifecycle.calibration import as_scored, calibrated, cross_fitted
from raypan.reports.training_pages import documented
from raypan.storage.uri import Uri, json_bytes
from raypan.tracking import location
from raypan.tracking.registry import register
from raypan.tracking.run import Run
from raypan.training.datasets import Datasets
from raypan.training.events import ADVICE, Status
from raypan.training.fit import FitResult
from raypan.training.output import results
from raypan.utils.redaction import redacted

log = logging.getLogger(__name__)


def write_model(
    settings: Settings,
    sets: Datasets,
    data: Mapping[str, str],
    fitted: FitResult,
    folder: Uri,
    origin: Mapping[str, Any],
    inherited: str | None = None,
) -> tuple[Predictor, dict[str, Any]]:
    """Calibrate and write the model, and return it with its metrics.

    `origin` has the metadata that the job knows: the run, the settings' digest and any parent.
    `inherited` describes the records that the parent trained on.
    """
    task, shown = fitted.predictor.task, results.shown(settings)
    model = fitted.predictor.model
    calibration, scores = _calibrate(settings, task, sets, fitted.raw)
    if calibration == Calibration() != model.own_calibration():
        calibration = model.own_calibration()
        scores = {name: calibrated(calibration, each) for name, each in scores.items()}
    profile = data_profile.describe(sets.validation, scores["validation"].values, model.repair)
    if sets.test is not None:
        shares = {
            name: DatasetFacts(positive=each.labels.mean())
            for name, each in sets.held_out().items()
        }
        final = Predictor(task, model, calibration, ModelMetadata(profile=profile, sets=shares))
        scores = {**scores, "test": as_scored(final, sets.test, fitted.raw["test"])}
    reports = {
        name: report(task, each.records, scores[name], each.store.lengths(neighbours(each.records)))
        for name, each in sets.held_out().items()
        if name != "calibration"
    }
    status = _status(task, sets, fitted, scores["validation"], reports["validation"])
    about = {**origin, "status": status, "data": data}
    measures = reports["validation"]["measures"]
    whole = ModelMetadata.model_validate(about).replace(validation=measures, profile=profile)
    if "validation" not in data:
        whole = whole.replace(split=settings.split.model_dump())
    if task.remembers_records:
        earlier = [inherited, *(each.metadata.trained_on for each in unpacked(model.files))]
        whole = whole.replace(trained_on=seen_records.describe(sets.train, earlier))
    without_secrets = type(model)(model.Settings.model_validate(shown["model"]), model.files)
    predictor = Predictor(task, without_secrets, calibration, whole)
    predictor, pages = documented(predictor, settings.data, sets.named(), scores, reports)

    split = settings.split.model_dump() | sets.record()
    files = {f"{results.MODEL}/{name}": content for name, content in predictor.files().items()}
    files |= {results.SETTINGS: json_bytes(shown), results.SPLIT: json_bytes(split)}
    results.replace_results(folder, files | {name: page.encode() for name, page in pages.items()})
    metrics = {"task": task.name, **measures, **about, **reports, **fitted.summary}
    return Predictor.load(folder / results.MODEL, stored=True), metrics | {"pages": list(pages)}


def publish(
    settings: Settings, predictor: Predictor, metrics: Mapping[str, Any], folder: Uri, run: Run
) -> dict[str, Any]:
    """Log and register a written model, and write metrics.json whatever MLflow does."""
    for name in results.SETTINGS, results.SPLIT:
        run.json(name, (folder / name).read_json())
    for name in metrics.get("pages", ()):
        if (folder / name).exists():
            run.text(name, (folder / name).read().decode())
    run.tags({"status": metrics["status"]})
    measures: dict[str, float] = {}
    for name in {"validation", "test"} & metrics.keys():
        beside = {key: metrics[name][key] for key in ("ece", "cllr") if key in metrics[name]}
        measures |= {f"{name}/{k}": v for k, v in (metrics[name]["measures"] | beside).items()}
        run.metrics(metrics[name]["baseline"], prefix=f"{name}/trivial/")
    name, alias = settings.registered_name, _alias(settings, metrics)
    version = register(run, predictor, name, alias, metrics["status"], measures)
    places = {
        "run": run.id,
        "store": redacted(run.uri),
        "model": str(folder / results.MODEL),
        "version": version,
        "alias": f"models:/{name}@{alias}" if alias and version else None,
    }
    whole = {**metrics, **places}
    run.json(results.METRICS, whole)
    results.write_metrics(folder, whole)
    return whole


def is_published(settings: Settings, metrics: Mapping[str, Any]) -> bool:
    """Return whether the model is in the store, name and alias that these settings ask for."""
    name, alias = f"models:/{settings.registered_name}", _alias(settings, metrics)
    return (
        metrics.get("store") == redacted(location.resolve(settings.tracking.uri))
        and (metrics["version"] or "").startswith(f"{name}/")
        and (not alias or metrics["alias"] == f"{name}@{alias}")
    )


def _alias(settings: Settings, metrics: Mapping[str, Any]) -> str | None:
    tracking = settings.tracking
    return tracking.alias if metrics["status"] == "ok" or tracking.alias_if_collapsed else None


def _calibrate(
    settings: Settings, task: Task, sets: Datasets, raw: Mapping[str, Scores]
) -> tuple[Calibration, Mapping[str, Scores]]:
    if not settings.calibration.enabled:
        return Calibration(), raw
    name = "validation" if sets.calibration is None else "calibration"
    try:
        fitted, unseen = cross_fitted(task, sets.named()[name], raw[name], settings.calibration)
    except TooFewLabels as error:
        log.warning(f"the model stays uncalibrated: {error}")
        return Calibration(), raw
    prior = sets.named()[name].labels.mean()
    return fitted, {each: calibrated(fitted, raw[each], prior) for each in raw} | {name: unseen}


def _status(
    task: Task, sets: Datasets, fitted: FitResult, scores: Scores, result: Mapping[str, Any]
) -> Status:
    withheld = "It takes no alias unless tracking.alias_if_collapsed=true."
    if fitted.non_finite:
        step = fitted.summary["best_step"]
        log.warning(f"the run is non-finite: the model has the weights of step {step}. {withheld}")
        return "non-finite"
    if gives_one_answer(sets.validation.labels, scores):
        advice = f" {ADVICE}" if "steps" in fitted.summary else ""
        log.warning(f"the model has collapsed: it gives one answer. {withheld}{advice}")
        return "collapsed"
    if result["measures"][task.headline] <= result["baseline"][task.headline]:
        log.warning("the model does no better than always giving one answer")
    return "ok"
