"""One function for each command. Each imports what it needs, after checking what it can."""

import json
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace

from raypan import recipes
from raypan.corpus.records import Source
from raypan.errors import UserError
from raypan.evaluation.tables import render
from raypan.mapping import Mapper, map_here
from raypan.model import Runtime
from raypan.settings import Split, known_encoding
from raypan.storage import Uri


def train(arguments: Namespace) -> None:
    settings = recipes.load(arguments.recipe, recipes.parse_overrides(arguments.settings))
    settings.data.check()
    from raypan.training import job

    metrics = job.train(settings)
    for name in "validation", "test":
        if name in metrics:
            print(f"{name.capitalize()}\n{render(metrics[name])}\n")
    print(f"Status: {metrics['status']}\nModel: {metrics['model']}")
    print("Registered:", " and ".join(filter(None, [metrics["version"], metrics["alias"]])))


def sweep(arguments: Namespace) -> int:
    from raypan.sweeps import grid, summary

    loaded = grid.load(arguments.sweep, recipes.parse_overrides(arguments.settings))
    from raypan.sweeps.job import run_sweep

    rows = run_sweep(loaded)
    print(summary.render(loaded.axes, rows))
    return int(any("failed" in row["runs"] for row in rows))


def score(arguments: Namespace) -> None:
    from raypan.scoring import job

    gpu = {"auto": None, "cpu": False, "gpu": True}[arguments.device]
    scoring = job.Scoring(
        arguments.model,
        _source(arguments),
        Uri.of(arguments.output),
        arguments.format,
        arguments.local,
        Runtime(gpu, arguments.precision, arguments.batch_tokens),
        arguments.actors,
        arguments.tracking_uri,
        arguments.experiment,
    )
    print(f"{job.score(scoring)['records']:,} answers in {scoring.out}")


def evaluate(arguments: Namespace) -> None:
    from raypan.evaluation.evaluate import evaluate

    against = Uri.of(arguments.against) if arguments.against else None
    result = evaluate(_source(arguments), Uri.of(arguments.answers), against, arguments.details)
    print(json.dumps(result) if arguments.json else render(result))


def audit(arguments: Namespace) -> None:
    from raypan.evaluation import audit

    train, validation, split = _source(arguments), None, None
    if arguments.validation:
        validation = replace(train, uri=Uri.of(arguments.validation), split="validation")
    if arguments.method:
        split = Split(method=arguments.method, fraction=arguments.fraction)
    train = replace(train, split=train.split or "train")
    result = audit.audit_files(train, validation, split, arguments.seed)
    print(json.dumps(result) if arguments.json else audit.render(result))


def calibrate(arguments: Namespace) -> None:
    from raypan.tracking.loading import load_model
    from raypan.training.recalibration import recalibrate

    source, out = _source(arguments), Uri.of(arguments.output)
    predictor = load_model(arguments.model, arguments.tracking_uri)[0]
    with ExitStack() as stack:
        mapper: Mapper = map_here
        if not arguments.local:
            from raypan.cluster import data, session

            stack.enter_context(session.connected())
            mapper = data.RayMapper()
        result = recalibrate(predictor, source, out, not arguments.no_band, mapper)
    tables = (f"{name.capitalize()}\n{render(each)}\n\n" for name, each in result.items())
    print(json.dumps(result) if arguments.json else f"{''.join(tables)}Model: {out}")


def ui(arguments: Namespace) -> None:
    from raypan.tracking.ui import serve

    serve(arguments.tracking_uri, arguments.port)


def _source(arguments: Namespace) -> Source:
    try:
        encoding = known_encoding(arguments.encoding)
    except ValueError as error:
        raise UserError(f"--encoding: {error}") from None
    texts = Uri.of(arguments.texts).existing() if arguments.texts else None
    columns = recipes.parse_overrides(arguments.column)
    return Source(Uri.of(arguments.input).existing(), texts, encoding, columns, arguments.split)
