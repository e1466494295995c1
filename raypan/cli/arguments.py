"""The command line's grammar. It imports nothing heavy, so `--help` answers at once."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import NoReturn

from raypan import __version__

_MODEL = "a model folder, runs:/ID/model or models:/NAME@ALIAS"
_TRACKING = "the MLflow store; by default MLFLOW_TRACKING_URI, or else ./mlflow.db"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}. See `{self.prog} --help`.\n")


def parse(argv: Sequence[str] | None) -> Namespace:
    parser = _Parser("raypan", description="Authorship verification and style change detection.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, what: str) -> ArgumentParser:
        return commands.add_parser(name, help=what, description=f"{what[0].upper()}{what[1:]}.")

    train = command("train", "train a model, track it and register it")
    train.add_argument("recipe", help="a YAML file, or a name such as style-change/nli")
    train.add_argument("settings", nargs="*", metavar="KEY=VALUE", default=[])

    sweep = command("sweep", "train a grid of settings and seeds, and print their table")
    sweep.add_argument("sweep", help="a YAML file, or a name such as sweeps/style-change-paper")
    sweep.add_argument("settings", nargs="*", metavar="KEY=VALUE", default=[])

    score = command("score", "write one answer for every pair or document")
    _model(score)
    _input(score, "a PAN folder or file, or a table")
    score.add_argument("-o", "--output", required=True, metavar="OUT", help="the answers' folder")
    score.add_argument("--format", choices=["pan", "parquet"], default="pan")
    score.add_argument("--local", action="store_true", help="in this process, without Ray")
    score.add_argument("--actors", type=_count, help="by default one for each GPU, or each CPU")
    score.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto")
    score.add_argument("--precision", choices=["auto", "fp32", "bf16"], default="auto")
    score.add_argument("--batch-tokens", type=_count, help="the most tokens in one padded batch")
    score.add_argument("--experiment", default="raypan", help="the MLflow experiment")

    evaluate = command("evaluate", "give PAN's measures of some answers")
    _input(evaluate, "the truth: a PAN folder or file, or a labelled table")
    evaluate.add_argument("-a", "--answers", required=True, help="what `score` wrote")
    evaluate.add_argument(
        "--against", metavar="ANSWERS", help="another system's, for a paired test"
    )
    evaluate.add_argument("--details", action="store_true", help="add intervals and slices")

    audit = command("audit", "look for leaks and shortcuts in a corpus or a split")
    _input(audit, "labelled training data")
    audit.add_argument("--validation", help="the other side of the split")
    audit.add_argument("--method", help="split the input as data.split.method would")
    audit.add_argument("--fraction", type=_share, default=0.2, help="as data.split.fraction")
    audit.add_argument("--seed", type=int, default=0)

    calibrate = command("calibrate", "refit a model's probabilities to your own labels")
    _model(calibrate)
    _input(calibrate, "labelled data that the model did not train on")
    calibrate.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="a new model folder"
    )
    calibrate.add_argument("--no-band", action="store_true", help="answer doubtful pairs too")
    calibrate.add_argument("--local", action="store_true", help="in this process, without Ray")

    ui = command("ui", "serve MLflow's pages on this machine")
    ui.add_argument("--tracking-uri", help=_TRACKING)
    ui.add_argument("--port", type=_count, default=5000)

    for reporting in evaluate, audit, calibrate:
        reporting.add_argument("--json", action="store_true", help="print one JSON object")
    return parser.parse_args(argv)


def _model(parser: ArgumentParser) -> None:
    parser.add_argument("-m", "--model", required=True, help=_MODEL)
    parser.add_argument("--tracking-uri", help=_TRACKING)


def _input(parser: ArgumentParser, what: str) -> None:
    parser.add_argument("-i", "--input", required=True, help=what)
    parser.add_argument("--texts", help="a table of id and text, for pairs given as id1 and id2")
    parser.add_argument("--encoding", default="utf-8", help="of the input's text files")
    parser.add_argument(
        "--column", action="append", default=[], metavar="OURS=YOURS", help="such as text1=essay"
    )
    parser.add_argument("--split", help="which to read, where a folder has train and validation")


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def _share(text: str) -> float:
    if not 0 < float(text) < 1:
        raise ArgumentTypeError(f"must be between 0 and 1, not {text!r}")
    return float(text)
