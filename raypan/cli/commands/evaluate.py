"""`raypan evaluate`."""

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from raypan.cli import flags
from raypan.utils.errors import UserError

if TYPE_CHECKING:
    from raypan.evaluation.job import Evaluation

PURPOSE = "give PAN's measures of some answers, or the measures of a search"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_input(
        parser, "the truth: a PAN folder or file, a labelled table, or id and candidate"
    )
    parser.add_argument("-a", "--answers", required=True, help="what `score` or `search` wrote")
    what = "for a search: the share of strangers to flag in counting finds; by default 0.05"
    parser.add_argument("--false-alarms", type=flags.share, metavar="RATE", help=what)
    parser.add_argument("--against", metavar="ANSWERS", help="another system's, for a paired test")
    parser.add_argument("--details", action="store_true", help="add intervals and slices")
    flags.add_json(parser)
    flags.add_html(parser)
    what = "an MLflow store, to keep the page in a run; by default MLFLOW_TRACKING_URI, or none"
    parser.add_argument("--tracking-uri", help=what)
    flags.add_experiment(parser)


def run(arguments: Namespace) -> None:
    from raypan.analysis.inputs import shown
    from raypan.cli import options, output
    from raypan.evaluation import job as evaluation_job
    from raypan.evaluation import matches
    from raypan.reports.tables import render, render_search
    from raypan.storage.uri import Uri

    truth, file = options.source(arguments), output.page_file(arguments)
    if found := matches.files_of(Uri.of(arguments.answers)):
        if file or arguments.against:
            raise UserError("--html and --against are for scores. `search --html` shows matches")
        measures = matches.evaluate(truth, found, arguments.false_alarms or 0.05, arguments.details)
        print(json.dumps(measures) if arguments.json else render_search(measures))
        return
    if arguments.false_alarms:
        raise UserError(f"--false-alarms is for a search, and {arguments.answers} has no matches")
    against = Uri.of(arguments.against) if arguments.against else None
    needs_texts = arguments.details or bool(file)
    evaluation = evaluation_job.evaluate(truth, Uri.of(arguments.answers), against, needs_texts)
    result = evaluation.result(arguments.details)
    print(json.dumps(result) if arguments.json else render(result))
    if file:
        from raypan.reports.evaluation_view import evaluation_page_of

        given = {key: vars(arguments)[key] for key in ("input", "answers", "against")}
        names = {key: shown(name) for key, name in given.items() if name}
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
