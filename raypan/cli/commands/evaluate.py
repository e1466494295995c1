"""`raypan evaluate`."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import replace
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
    what = (
        "give the threshold that flags this share of the pairs by two authors, and the recall at"
        " it. For a search it is the share of strangers, by default 0.05"
    )
    parser.add_argument("--false-alarms", type=flags.share, metavar="RATE", help=what)
    parser.add_argument("--against", metavar="ANSWERS", help="another system's, for a paired test")
    what = "add intervals, and slices or for a search its worst mistakes"
    parser.add_argument("--details", action="store_true", help=what)
    what = "a column of the input to slice by, such as a genre; repeatable"
    parser.add_argument("--by", action="append", default=[], metavar="COLUMN", help=what)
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
    truth = replace(truth, keep={column: column for column in arguments.by})
    answers, rate = Uri.of(arguments.answers), arguments.false_alarms
    against = Uri.of(arguments.against) if arguments.against else None
    found, rival = matches.files_of(answers), matches.files_of(against) if against else None
    if against and bool(found) != bool(rival):
        search, other = (answers, against) if found else (against, answers)
        raise UserError(
            f"--against: {search} is a search and {other} is not, so they cannot be compared"
        )
    if found:
        if file:
            raise UserError("--html is for scores. `search --html` shows matches")
        measures = matches.evaluate(truth, found, rate or 0.05, arguments.details, rival)
        print(json.dumps(measures) if arguments.json else render_search(measures))
        return
    needs_texts = arguments.details or bool(file)
    evaluation = evaluation_job.evaluate(truth, answers, against, needs_texts, rate)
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
        result = evaluation.result(details=True)
        run.metrics({name: value for name, value in result.items() if isinstance(value, float)})
        for measure, test in (result.get("against") or {}).items():
            if test:
                both = {
                    f"against/{measure}": test["second"],
                    f"difference/{measure}": test["difference"],
                }
                run.metrics(both)
        run.json("evaluation.json", result)
        run.text("evaluation.html", page)
