import json
from argparse import ArgumentParser, Namespace

from raypan.cli import options

HELP = "give PAN's measures of some answers"


def define(parser: ArgumentParser) -> None:
    options.add_input(parser, "the truth: a PAN folder or file, or a labelled table")
    parser.add_argument("-a", "--answers", required=True, help="what `score` wrote")
    parser.add_argument("--against", metavar="ANSWERS", help="another system's, for a paired test")
    parser.add_argument("--details", action="store_true", help="add intervals and slices")
    options.add_json(parser)


def run(arguments: Namespace) -> None:
    from raypan.evaluation.evaluate import evaluate
    from raypan.evaluation.tables import render
    from raypan.storage import Uri

    truth, answers = options.source(arguments), Uri.of(arguments.answers)
    against = Uri.of(arguments.against) if arguments.against else None
    result = evaluate(truth, answers, against, arguments.details)
    print(json.dumps(result) if arguments.json else render(result))
