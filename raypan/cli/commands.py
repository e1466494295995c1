"""What each command does. Modules that are slow to load are imported only where needed."""

import json
import logging
import os
import sys
from argparse import Namespace
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any, NoReturn

from tabulate import tabulate

from raypan.cli import options, output
from raypan.cli.arguments import DRIFTED, REFUSED
from raypan.cluster.mappers import open_mapper
from raypan.config.recipes import locate, parse_overrides, purpose, shipped
from raypan.config.settings import Split
from raypan.core import catalog, preparation
from raypan.core.adaptation import adapted_to
from raypan.evaluation import audit as auditor
from raypan.evaluation import job as evaluation_job
from raypan.evaluation.tables import render
from raypan.scoring import job as scoring_job
from raypan.scoring.nightly import drift
from raypan.scoring.questions import comparison, display, files, segmentation
from raypan.tracking import location
from raypan.tracking.loader import load_model
from raypan.training import adaptation
from raypan.utils.errors import UserError
from raypan.utils.redaction import redacted
from raypan.utils.storage.uri import Uri

log = logging.getLogger(__name__)


def adapt(arguments: Namespace) -> None:
    job = adaptation.AdaptationJob(
        arguments.model,
        options.source(arguments),
        Uri.of(arguments.output),
        options.runtime(arguments),
        arguments.tracking_uri,
        arguments.experiment,
        arguments.name,
        arguments.alias,
    )
    result = adaptation.adapt(job)
    lines = [f"Adapted to {result['texts']:,} texts", f"Model: {result['model']}"]
    if result["version"]:
        lines.append(f"Registered: {result['version']} and {result['alias']}")
    print(json.dumps(result) if arguments.json else "\n".join(lines))


def audit(arguments: Namespace) -> None:
    train, validation, split = options.source(arguments), None, None
    if arguments.validation:
        other = Uri.of(arguments.validation)
        validation = replace(train, uri=other, split="validation", is_split_implied=True)
    if arguments.method:
        split = Split(method=arguments.method, fraction=arguments.fraction)
    train = replace(train, split=train.split or "train", is_split_implied=not train.split)
    result = auditor.audit_files(train, validation, split, arguments.seed)
    print(json.dumps(result) if arguments.json else auditor.render(result))


def calibrate(arguments: Namespace) -> None:
    from raypan.training.calibration import recalibrate

    source, out = options.source(arguments), Uri.of(arguments.output)
    predictor = load_model(arguments.model, arguments.tracking_uri)[0]
    with open_mapper(arguments.local) as mapper:
        result = recalibrate(predictor, source, out, not arguments.no_band, mapper)
    tables = (f"{name.capitalize()}\n{render(each)}\n\n" for name, each in result.items())
    print(json.dumps(result) if arguments.json else f"{''.join(tables)}Model: {out}")


def compare(arguments: Namespace) -> None:
    encoding, page = options.encoding(arguments), output.page_file(arguments)
    text = files.read(arguments.text, encoding)
    known = files.candidates(arguments.known, arguments.text, encoding)
    predictor = load_model(arguments.model, arguments.tracking_uri)[0]
    if reference := options.reference(arguments):
        predictor = adapted_to(predictor, reference)
    result = comparison.compare(predictor, files.shown(arguments.text), text, known)
    if page:
        best = result.candidates[0]
        nearest = known[best.name][best.texts[0].name]
        output.write(page, display.comparison_page(predictor, result, text, nearest))
    output.show(arguments, result, display.comparison_text)


def doctor(arguments: Namespace) -> int:
    from raypan.cluster.doctor import examine

    places = arguments.input, arguments.output or ["."]
    findings = examine(*places, arguments.tracking_uri, arguments.timeout)
    healthy = not any(each.fix for each in findings)
    if arguments.json:
        print(json.dumps({"ok": healthy, "findings": list(map(asdict, findings))}, indent=2))
    else:
        print(*findings, sep="\n")
    return 0 if healthy else 1


def evaluate(arguments: Namespace) -> None:
    truth, file = options.source(arguments), output.page_file(arguments)
    against = Uri.of(arguments.against) if arguments.against else None
    needs_texts = arguments.details or bool(file)
    evaluation = evaluation_job.evaluate(truth, Uri.of(arguments.answers), against, needs_texts)
    result = evaluation.result(arguments.details)
    print(json.dumps(result) if arguments.json else render(result))
    if file:
        from raypan.evaluation.page import evaluation_page_of

        given = {key: vars(arguments)[key] for key in ("input", "answers", "against")}
        names = {key: files.shown(name) for key, name in given.items() if name}
        page = evaluation_page_of(evaluation, *names.values())
        output.write(file, page)
        _track(arguments, evaluation, names, page)


def _track(
    arguments: Namespace, evaluation: evaluation_job.Evaluation, names: dict[str, str], page: str
) -> None:
    if not location.named(arguments.tracking_uri):
        return
    from raypan.tracking.run import Run

    name = f"evaluate {evaluation.task.name}"
    with Run.start(arguments.tracking_uri, arguments.experiment, name, "evaluate") as run:
        run.params(names)
        figures = evaluation.result().items()
        run.metrics({name: value for name, value in figures if isinstance(value, float)})
        run.json("evaluation.json", evaluation.result(details=True))
        run.text("evaluation.html", page)


def nightly(arguments: Namespace) -> int:
    from raypan.scoring.nightly.job import run_night

    def report(night: dict[str, Any]) -> None:
        counts = "{records:,} answers and {rejects:,} rejects from {inputs:,} inputs"
        line = f"{counts.format(**night)}, in {job.out}" if night["inputs"] else "Nothing new"
        print(json.dumps(night) if arguments.json else line)

    job = options.scoring(arguments, "parquet")
    day = arguments.date or datetime.now(UTC).date()
    night = run_night(job, day.isoformat(), arguments.settle, report)
    limit = drift.NOTABLE if arguments.max_drift is None else arguments.max_drift
    if night.get("drift_sample", 0) < drift.FEWEST_SCORES or night["drift"] <= limit:
        return 0
    log.warning(f"the scores are unlike the model's validation scores: drift {night['drift']:.2f}")
    return 0 if arguments.max_drift is None else DRIFTED


def prepare(arguments: Namespace) -> None:
    source, out = options.source(arguments), Uri.of(arguments.output)
    task = catalog.task_of(source.uri)
    mapper = open_mapper(arguments.local, wait_seconds=arguments.wait_seconds)
    made = preparation.prepare(task, source, out, mapper)
    labels = "with" if made["labelled"] else "without"
    records = f"{made['records']:,} {task.unit} {labels} labels"
    print(f"{records}, and {made['texts']:,} distinct texts, in {out}")


def promote(arguments: Namespace) -> int:
    if arguments.rollback == bool(arguments.input):
        raise UserError("give either -i with labelled data, or --rollback")
    from raypan.training import promotion

    alias = promotion.alias_of(arguments.model, arguments.alias, arguments.tracking_uri)
    if arguments.rollback:
        if arguments.model not in (f"models:/{alias.model}", str(alias)):
            raise UserError(f"--rollback takes -m models:/{alias.model}, and the alias in --alias")
        verdict = promotion.roll_back(alias, arguments.experiment)
    else:
        where = arguments.local, Uri.of(arguments.scratch) if arguments.scratch else None
        source = options.source(arguments)
        verdict = promotion.promote(arguments.model, alias, source, *where, arguments.experiment)
    line = f"{verdict.decision.capitalize()}: {verdict.candidate} as {alias}: {verdict.reason}"
    print(json.dumps(asdict(verdict)) if arguments.json else line)
    return REFUSED if verdict.decision == "refused" else 0


def recipes(arguments: Namespace) -> None:
    known = shipped() | shipped(sweeps=True)
    if arguments.name:
        print(locate(arguments.name, known).read().decode(errors="replace"), end="")
    else:
        rows = [(name, purpose(file)) for name, file in known.items()]
        print(tabulate(rows, tablefmt="plain", maxcolwidths=[None, 66]))


def score(arguments: Namespace) -> None:
    job = options.scoring(arguments, arguments.format)
    print(f"{scoring_job.score(job)['records']:,} answers in {job.out}")


def segment(arguments: Namespace) -> None:
    encoding, page = options.encoding(arguments), output.page_file(arguments)
    text = files.read(arguments.document, encoding)
    predictor = load_model(arguments.model, arguments.tracking_uri)[0]
    name = files.shown(arguments.document)
    result = segmentation.segment(predictor, name, text, arguments.paragraphs)
    if page:
        output.write(page, display.document_page(predictor, result))
    output.show(arguments, result, display.segmentation_text)


def sweep(arguments: Namespace) -> int:
    from raypan.training.sweeps import grid, summary

    loaded = grid.load(arguments.sweep, parse_overrides(arguments.settings))
    from raypan.training.sweeps.job import run_sweep

    rows = run_sweep(loaded)
    print(summary.render(loaded.axes, rows))
    return int(any("failed" in row["runs"] for row in rows))


def train(arguments: Namespace) -> None:
    settings = catalog.load_recipe(arguments.recipe, parse_overrides(arguments.settings))
    if arguments.dry_run:
        import yaml

        from raypan.training.output.results import shown

        print(yaml.safe_dump(shown(settings), sort_keys=False, allow_unicode=True), end="")
        return
    settings.data.check()
    from raypan.training import job

    metrics = job.train(settings)
    for name in "validation", "test":
        if name in metrics:
            print(f"{name.capitalize()}\n{render(metrics[name])}\n")
    print(f"Status: {metrics['status']}\nModel: {metrics['model']}")
    print("Registered:", " and ".join(filter(None, [metrics["version"], metrics["alias"]])) or "no")


def ui(arguments: Namespace) -> NoReturn:
    """This process becomes MLflow's server, on loopback."""
    uri, port = location.existing(arguments.tracking_uri), arguments.port
    if uri.startswith(("http://", "https://")):
        raise UserError(f"{redacted(uri)} is a server already: open it in a browser")
    print(f"Open http://127.0.0.1:{port}", flush=True)
    flags = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", uri, *flags]
    os.execve(sys.executable, command, environment)
