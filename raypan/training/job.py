"""A training job, from its settings to a registered model."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from raypan import catalog, reference
from raypan.calibration import Calibration, TooFewLabels
from raypan.cluster import session
from raypan.cluster.data import RayMapper
from raypan.cluster.resources import Allotment
from raypan.corpus.records import neighbours
from raypan.corpus.staging import Stager
from raypan.evaluation.audit import audit
from raypan.evaluation.report import report
from raypan.model import ClassicalModel
from raypan.predictor import Predictor
from raypan.recipes import flatten
from raypan.settings import Settings
from raypan.storage import Uri
from raypan.task import Scores, Task
from raypan.tracking.registry import register
from raypan.tracking.run import Run
from raypan.training import output
from raypan.training.calibrating import calibrated, cross_fitted
from raypan.training.collapse import Status, gives_one_answer
from raypan.training.data import Sets, read_sets
from raypan.training.events import ADVICE
from raypan.training.fitting import Fitted, fit_classical, fit_neural

log = logging.getLogger(__name__)


def train(settings: Settings, name: str | None = None, parent: str | None = None) -> dict[str, Any]:
    """Returns what it writes to metrics.json. `name` and `parent` are those of the MLflow run."""
    started, tracking = time.monotonic(), settings.tracking
    settings.data.check()
    folder = output.folder_for(settings.output, settings.registered_name)
    output.check_free(folder, settings)
    name = name or f"{settings.task}/{settings.model.name}"
    with Run.start(tracking.uri, tracking.experiment, name, "train", parent, folder) as run:
        run.params(flatten(output.shown(settings)) | {"output": folder})
        with folder.scratch() as scratch, session.connected():
            sets, data, fitted = _fit(settings, scratch, run)
            metrics = _finish(settings, sets, data, fitted, folder, run)
        metrics["seconds"] = round(time.monotonic() - started, 1)
        run.json(output.METRICS, metrics)
        (folder / output.METRICS).write_json(metrics)
    return metrics


def _fit(settings: Settings, scratch: Uri, run: Run) -> tuple[Sets, dict[str, str], Fitted]:
    task, kind = catalog.task(settings.task), catalog.model(settings.task, settings.model.name)
    if not issubclass(kind, ClassicalModel):
        Allotment.for_training(settings.train).check("train.workers", settings.train.wait_seconds)
    sets, data = read_sets(settings, task, Stager(scratch, RayMapper()))
    output.check_free(scratch.parent, settings, data)
    run.tags({f"data.{name}": fingerprint for name, fingerprint in data.items()})
    findings = audit(task, sets.train, sets.validation)
    run.json("audit.json", findings)
    for warning in findings["warnings"]:
        log.warning(warning)
    if issubclass(kind, ClassicalModel):
        fitted = fit_classical(kind, settings, sets, scratch, data["train"])
    else:
        fitted = fit_neural(
            kind, settings, sets, scratch, Allotment.for_training(settings.train), run
        )
    return sets, data, replace(fitted, summary={**fitted.summary, "audit": findings})


def _finish(
    settings: Settings, sets: Sets, data: Mapping[str, str], fitted: Fitted, folder: Uri, run: Run
) -> dict[str, Any]:
    task, tracking = fitted.predictor.task, settings.tracking
    calibration, scores = _calibrate(settings, task, sets, fitted.raw)
    reports = {
        name: report(task, each.records, scores[name], each.store.lengths(neighbours(each.records)))
        for name, each in sets.held_out().items()
        if name != "calibration"
    }
    status = _status(task, sets, fitted, scores["validation"], reports["validation"])
    about = {"run": run.id, "status": status, "settings": output.digest(settings), "data": data}
    measures = reports["validation"]["measures"]
    seen = reference.describe(sets.validation, scores["validation"].values)
    whole = about | {"validation": measures, "reference": seen}
    model = fitted.predictor.model
    public = type(model)(
        model.Settings.model_validate(output.shown(settings)["model"]), model.files
    )
    predictor = Predictor(task, public, calibration, whole)

    (folder / output.METRICS).remove()
    output.replace_model(predictor, folder / output.MODEL)
    split = {"seed": settings.seed, **settings.data.split.model_dump(), **sets.record()}
    for name, content in ("settings.json", output.shown(settings)), ("split.json", split):
        (folder / name).write_json(content)
        run.json(name, content)
    run.tags({"status": status})
    for name, each in reports.items():
        run.metrics(each["measures"] | {"ece": each["ece"]}, prefix=f"{name}/")
        run.metrics(each["baseline"], prefix=f"{name}/trivial/")

    alias = tracking.alias if status == "ok" or tracking.alias_if_collapsed else None
    version = register(run, predictor, settings.registered_name, alias, status)
    aliased = f"models:/{settings.registered_name}@{alias}" if alias and version else None
    places = {"model": str(folder / output.MODEL), "version": version, "alias": aliased}
    return {"task": task.name, **measures, **about, **places, **reports, **fitted.summary}


def _calibrate(
    settings: Settings, task: Task, sets: Sets, raw: Mapping[str, Scores]
) -> tuple[Calibration, Mapping[str, Scores]]:
    if not settings.calibration.enabled:
        return Calibration(), raw
    name = "validation" if sets.calibration is None else "calibration"
    try:
        fitted, unseen = cross_fitted(task, sets.named()[name], raw[name], settings.calibration)
    except TooFewLabels as error:
        log.warning(f"the model stays uncalibrated: {error}")
        return Calibration(), raw
    return fitted, {each: calibrated(fitted, raw[each]) for each in raw} | {name: unseen}


def _status(
    task: Task, sets: Sets, fitted: Fitted, scores: Scores, result: Mapping[str, Any]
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
