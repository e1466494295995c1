"""`raypan promote`."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from raypan.cli import flags
from raypan.utils.errors import UserError

PURPOSE = "move an alias to a model that is no worse than its holder, or move it back"
REFUSED = 3  # An exit status.


def add_arguments(parser: ArgumentParser) -> None:
    what = "models:/NAME@ALIAS or models:/NAME/VERSION; with --rollback, models:/NAME"
    parser.add_argument("-m", "--model", required=True, help=what)
    flags.add_tracking(parser)
    what = "let the two models run the Python code that comes with them"
    parser.add_argument("--trust-remote-code", action="store_true", help=what)
    parser.add_argument(
        "--alias", default="champion", help="the alias to move; by default champion"
    )
    flags.add_input(parser, "labelled data that neither model trained on", required=False)
    parser.add_argument(
        "--measure",
        metavar="NAME",
        help="what decides, such as auc or overall; by default cllr for calibrated verifiers,"
        " auc_unbanded for other verifiers, and f1_score for style change",
    )
    parser.add_argument("--rollback", action="store_true", help="undo the last promotion")
    flags.add_local(parser)
    parser.add_argument("--scratch", help="a folder that all the nodes share, to score on them")
    flags.add_experiment(parser)
    flags.add_json(parser)


def run(arguments: Namespace) -> int:
    from raypan.cli import options
    from raypan.storage.uri import Uri

    if arguments.rollback == bool(arguments.input):
        raise UserError("give either -i with labelled data, or --rollback")
    if arguments.rollback and arguments.measure:
        raise UserError("--rollback measures nothing, so it takes no --measure")
    from raypan.lifecycle import promotion

    alias = promotion.alias_of(arguments.model, arguments.alias, arguments.tracking_uri)
    if arguments.rollback:
        if arguments.model not in (f"models:/{alias.model}", str(alias)):
            raise UserError(f"--rollback takes -m models:/{alias.model}, and the alias in --alias")
        verdict = promotion.roll_back(alias, arguments.experiment)
    else:
        where = arguments.local, Uri.of(arguments.scratch) if arguments.scratch else None
        source = options.source(arguments)
        verdict = promotion.promote(
            arguments.model,
            alias,
            source,
            *where,
            arguments.experiment,
            arguments.measure,
            arguments.trust_remote_code,
        )
    line = f"{verdict.decision.capitalize()}: {verdict.candidate} as {alias}: {verdict.reason}"
    print(json.dumps(asdict(verdict)) if arguments.json else line)
    return REFUSED if verdict.decision == "refused" else 0
