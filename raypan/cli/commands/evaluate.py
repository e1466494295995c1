"""`raypan evaluate`."""

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from raypan.cli import flags

if TYPE_CHECKING:
    from raypan.evaluation.job import Evaluation

PURPOSE = "give PAN's measures of some answers"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_input(parser, "the truth: a PAN folder or file, or a labelled table")
    parser.add_argument("-a", "--answers", required=True, help="what `score` wrote")
    parser.add_argument("--against", metavar="ANSWERS", help="another system's, for a paired test")
    parser.add_argument("--details", action="store_true", help="add intervals and slices")
    flags.add_json(parser)
    flags.add_html(parser)
    what = "an MLflow store, to keep the page in a run; by default MLFLOW_TRACKING_URI, or none"
    parser.add_argument("--tracking-uri", help=what)
    flags.add_experiment(parser)


def run(arguments: Namespace) -> None:
    from raypan.cli import options, output
    from raypan.evaluation import job as evaluation_job
    from raypan.evaluation.tables import render
    from raypan.scoring.questions import files
    from raypan.utils.storage.uri import Uri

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
    arguments: Namespace, evaluation: "Evaluation", names: dict[str, str], page: str
) -> None:
    from raypan.tracking import location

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
