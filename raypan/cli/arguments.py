"""The commands and their flags. It imports nothing heavy, so `--help` answers at once."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from datetime import date
from typing import NoReturn

from raypan import __version__

DRIFTED = REFUSED = 3  # Exit statuses of `nightly` and `promote`.

Define = Callable[[ArgumentParser], None]
_COMMANDS: dict[str, tuple[str, Define]] = {}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}. See `{self.prog} --help`.\n")


def parse(argv: Sequence[str] | None) -> Namespace:
    parser = _Parser("raypan", description="Authorship verification and style change detection.")
    parser.add_argument("--version", action="version", version=__version__)
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, define) in _COMMANDS.items():
        define(choices.add_parser(name, help=purpose, description=f"To {purpose}."))
    return parser.parse_args(argv)


def _command(purpose: str) -> Callable[[Define], None]:
    """`_train` defines the flags of `raypan train`, which `commands.train` runs."""
    return lambda define: _COMMANDS.update({define.__name__[1:]: (purpose, define)})


@_command("fit a model to unlabelled texts of your own kind")
def _adapt(parser: ArgumentParser) -> None:
    _add_model(parser, has_default=True)
    _add_input(parser, "a table of texts or of pairs, or a folder of text files", has_splits=False)
    _add_output(parser, "a new model folder", "NEW")
    parser.add_argument(
        "--name",
        help="register it in MLflow under this name; with a tracking URI, by default"
        " verification-adapted",
    )
    parser.add_argument("--alias", default="candidate", help="for the registered version")
    _add_experiment(parser)
    parser.add_argument("--local", action="store_true", help="it always works without Ray")
    _add_runtime(parser)
    _add_json(parser)


@_command("look for leaks and shortcuts in a corpus or a split")
def _audit(parser: ArgumentParser) -> None:
    _add_input(parser, "labelled training data")
    parser.add_argument("--validation", help="the other side of the split")
    parser.add_argument("--method", help="split the input as data.split.method would")
    parser.add_argument("--fraction", type=_share, default=0.2, help="the share held out")
    parser.add_argument("--seed", type=int, default=0)
    _add_json(parser)


@_command("refit a model's probabilities to your own labels")
def _calibrate(parser: ArgumentParser) -> None:
    _add_model(parser)
    _add_input(parser, "labelled data that the model did not train on")
    _add_output(parser, "a new model folder")
    parser.add_argument("--no-band", action="store_true", help="answer doubtful pairs too")
    _add_local(parser)
    _add_json(parser)


@_command("say whether the author of some known texts wrote another")
def _compare(parser: ArgumentParser) -> None:
    _add_model(parser, has_default=True)
    parser.add_argument("text", metavar="TEXT", help="the questioned text file")
    parser.add_argument(
        "known",
        metavar="KNOWN",
        nargs="+",
        help="a candidate: a text file or a folder of one author's. Or a folder of such folders",
    )
    _add_reference(parser)
    _add_encoding(parser)
    _add_json(parser)
    _add_html(parser)


@_command("check the GPU, cluster, tracking and storage, and say how to mend each fault")
def _doctor(parser: ArgumentParser) -> None:
    parser.add_argument("-i", "--input", action="append", default=[], help="a place to read")
    parser.add_argument(
        "-o", "--output", action="append", default=[], help="a place to write; by default ."
    )
    _add_tracking(parser)
    parser.add_argument(
        "--timeout", type=_count, default=30, metavar="SECONDS", help="for all the checks"
    )
    _add_json(parser)


@_command("give PAN's measures of some answers")
def _evaluate(parser: ArgumentParser) -> None:
    _add_input(parser, "the truth: a PAN folder or file, or a labelled table")
    parser.add_argument("-a", "--answers", required=True, help="what `score` wrote")
    parser.add_argument("--against", metavar="ANSWERS", help="another system's, for a paired test")
    parser.add_argument("--details", action="store_true", help="add intervals and slices")
    _add_json(parser)
    _add_html(parser)
    what = "an MLflow store, to keep the page in a run; by default MLFLOW_TRACKING_URI, or none"
    parser.add_argument("--tracking-uri", help=what)
    _add_experiment(parser)


@_command("score what is new or changed in a folder, into dated Parquet")
def _nightly(parser: ArgumentParser) -> None:
    _add_model(parser)
    _add_input(parser, "the folder in which tables or documents arrive")
    _add_output(parser, "the data set")
    parser.add_argument("--date", type=_date, help="to publish under; by default today, in UTC")
    parser.add_argument(
        "--settle",
        type=_amount,
        default=5,
        metavar="SECONDS",
        help="how long a file must have stood still",
    )
    parser.add_argument(
        "--max-drift", type=_amount, help=f"exit with {DRIFTED} above this stability index"
    )
    _add_scoring(parser)
    _add_json(parser)


@_command("store a corpus as Parquet, with each distinct text once")
def _prepare(parser: ArgumentParser) -> None:
    _add_input(parser, "a PAN folder or file, a table, or a folder for each author")
    _add_output(parser, "a new folder")
    _add_local(parser)
    _add_waiting(parser)


@_command("move an alias to a model that is no worse than its holder, or move it back")
def _promote(parser: ArgumentParser) -> None:
    what = "models:/NAME@ALIAS or models:/NAME/VERSION; with --rollback, models:/NAME"
    parser.add_argument("-m", "--model", required=True, help=what)
    _add_tracking(parser)
    parser.add_argument(
        "--alias", default="champion", help="the alias to move; by default champion"
    )
    _add_input(parser, "labelled data that neither model trained on", required=False)
    parser.add_argument("--rollback", action="store_true", help="undo the last promotion")
    _add_local(parser)
    parser.add_argument("--scratch", help="a folder that all the nodes share, to score on them")
    _add_experiment(parser)
    _add_json(parser)


@_command("list the shipped recipes and sweeps, or print one")
def _recipes(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="the one to print, such as style-change/nli")


@_command("write one answer for every pair or document")
def _score(parser: ArgumentParser) -> None:
    _add_model(parser, has_default=True)
    _add_input(parser, "a PAN folder or file, a table, or a prepared corpus")
    _add_output(parser, "the answers' folder")
    parser.add_argument("--format", choices=["pan", "parquet", "csv"], default="pan")
    _add_reference(parser)
    _add_scoring(parser)


@_command("say where in a document the author changes")
def _segment(parser: ArgumentParser) -> None:
    _add_model(parser)
    parser.add_argument("document", metavar="TEXT", help="a text file")
    parser.add_argument(
        "--paragraphs",
        choices=["blank-lines", "lines"],
        help="what parts them: blank lines, or every line end. By default, what the file suggests",
    )
    _add_encoding(parser)
    _add_json(parser)
    _add_html(parser)


@_command("train a grid of settings and seeds, and print their table")
def _sweep(parser: ArgumentParser) -> None:
    parser.add_argument("sweep", help="a YAML file, or a name such as sweeps/style-change-paper")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", default=[])


@_command("train a model, track it and register it")
def _train(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--dry-run] recipe [KEY=VALUE ...]"
    parser.add_argument("recipe", help="a YAML file, or a name such as style-change/nli")
    # With "*", argparse would refuse settings that follow a flag.
    parser.add_argument("settings", nargs="+", metavar="KEY=VALUE", default=[]).required = False
    parser.add_argument(
        "--dry-run", action="store_true", help="check and print the resolved settings, and stop"
    )


@_command("serve MLflow's pages on this machine")
def _ui(parser: ArgumentParser) -> None:
    _add_tracking(parser)
    parser.add_argument("--port", type=_count, default=5000)


def _add_model(parser: ArgumentParser, has_default: bool = False) -> None:
    what = "a model folder, runs:/ID/model or models:/NAME@ALIAS"
    what += "; by default the verifier that comes with raypan" * has_default
    parser.add_argument("-m", "--model", required=not has_default, help=what)
    _add_tracking(parser)


def _add_reference(parser: ArgumentParser) -> None:
    what = "other texts of the same kind to judge against: a table, or a folder of text files"
    parser.add_argument("--reference", metavar="TEXTS", help=what)


def _add_tracking(parser: ArgumentParser) -> None:
    what = "the MLflow store; by default MLFLOW_TRACKING_URI, or else ./mlflow.db"
    parser.add_argument("--tracking-uri", help=what)


def _add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _add_experiment(parser: ArgumentParser) -> None:
    parser.add_argument("--experiment", default="raypan", help="the MLflow experiment")


def _add_output(parser: ArgumentParser, what: str, metavar: str = "OUT") -> None:
    parser.add_argument("-o", "--output", required=True, metavar=metavar, help=what)


def _add_waiting(parser: ArgumentParser) -> None:
    what = "how long to wait for missing nodes; by default 600 on a cluster with an autoscaler"
    parser.add_argument("--wait-seconds", type=_whole, metavar="N", help=what)


def _add_local(parser: ArgumentParser) -> None:
    parser.add_argument("--local", action="store_true", help="in this process, without Ray")


def _add_encoding(parser: ArgumentParser) -> None:
    parser.add_argument("--encoding", default="utf-8", help="of the input's text files")


def _add_input(
    parser: ArgumentParser, what: str, has_splits: bool = True, required: bool = True
) -> None:
    parser.add_argument("-i", "--input", required=required, help=what)
    parser.add_argument("--texts", help="a table of id and text, for pairs given as id1 and id2")
    _add_encoding(parser)
    parser.add_argument(
        "--column", action="append", default=[], metavar="OURS=YOURS", help="such as text1=essay"
    )
    parser.set_defaults(split=None)
    if has_splits:
        what = "which to read, where a folder has train and validation"
        parser.add_argument("--split", help=what)


def _add_runtime(parser: ArgumentParser) -> None:
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto")
    parser.add_argument(
        "--precision", choices=["auto", "fp32", "bf16", "fp16", "int8"], default="auto"
    )
    parser.add_argument("--batch-tokens", type=_count, help="the most tokens in one batch")
    parser.add_argument("--no-fast", action="store_true", help="run transformers' own encoders")
    parser.add_argument(
        "--compile",
        choices=["auto", "always", "never"],
        default="auto",
        help="by default, only where the job is large enough to repay it",
    )


def _add_scoring(parser: ArgumentParser) -> None:
    _add_local(parser)
    _add_waiting(parser)
    parser.add_argument("--actors", type=_count, help="by default one for each GPU, or each CPU")
    _add_runtime(parser)
    parser.add_argument(
        "--max-rejects",
        type=_whole,
        default=0,
        metavar="N",
        help="how many bad records an input may have; they go to a rejects file",
    )
    _add_experiment(parser)


def _add_html(parser: ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained page")


def _date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"must be a date such as 2026-01-31, not {text!r}") from None


def _amount(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise ArgumentTypeError(f"must be a number from 0 up, not {text!r}")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number, not {text!r}")
    return int(text)


def _share(text: str) -> float:
    if not 0 < float(text) < 1:
        raise ArgumentTypeError(f"must be between 0 and 1, not {text!r}")
    return float(text)
