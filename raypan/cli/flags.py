"""The flags that several commands share, and the types of their values."""

from argparse import ArgumentParser, ArgumentTypeError
from datetime import date


def add_model(parser: ArgumentParser, has_default: bool = False) -> None:
    what = (
        "a model folder, runs:/ID/model, models:/NAME@ALIAS, hf://OWNER/NAME,"
        " a sentence-transformers folder, or default for raypan's verifier"
    )
    parser.add_argument("-m", "--model", required=not has_default, help=what)
    what = "let a model run the Python code that comes with it"
    parser.add_argument("--trust-remote-code", action="store_true", help=what)
    add_tracking(parser)


def add_keep(parser: ArgumentParser) -> None:
    what = "a column of the input to copy to the output, or NEW=COLUMN to rename it; repeatable"
    parser.add_argument("--keep", action="append", default=[], metavar="COLUMN", help=what)


def add_reference(parser: ArgumentParser) -> None:
    what = "other texts of the same kind to judge against: a table, or a folder of text files"
    parser.add_argument("--reference", metavar="TEXTS", help=what)


def add_tracking(parser: ArgumentParser) -> None:
    what = "the MLflow store; by default MLFLOW_TRACKING_URI, or else ./mlflow.db"
    parser.add_argument("--tracking-uri", help=what)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_experiment(parser: ArgumentParser) -> None:
    parser.add_argument("--experiment", default="raypan", help="the MLflow experiment")


def add_output(parser: ArgumentParser, what: str, metavar: str = "OUT") -> None:
    parser.add_argument("-o", "--output", required=True, metavar=metavar, help=what)


def add_waiting(parser: ArgumentParser) -> None:
    what = "how long to wait for missing nodes; by default 600 on a cluster with an autoscaler"
    parser.add_argument("--wait-seconds", type=whole, metavar="N", help=what)


def add_local(parser: ArgumentParser) -> None:
    parser.add_argument("--local", action="store_true", help="in this process, without Ray")


def add_encoding(parser: ArgumentParser) -> None:
    parser.add_argument("--encoding", default="utf-8", help="of those files that are not UTF-8")


def add_input(
    parser: ArgumentParser, what: str, has_splits: bool = True, required: bool = True
) -> None:
    parser.add_argument("-i", "--input", required=required, help=what)
    parser.add_argument("--texts", help="a table of id and text, for pairs given as id1 and id2")
    add_encoding(parser)
    parser.add_argument(
        "--column", action="append", default=[], metavar="OURS=YOURS", help="such as text1=essay"
    )
    parser.set_defaults(split=None)
    if has_splits:
        what = "which to read, where a folder has train and validation"
        parser.add_argument("--split", help=what)
        what = "which year's format a style-change input has, if its files do not show it"
        parser.add_argument(
            "--pan-year", type=int, choices=range(2020, 2027), metavar="YEAR", help=what
        )


def add_runtime(parser: ArgumentParser) -> None:
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto")
    parser.add_argument(
        "--precision", choices=["auto", "fp32", "bf16", "fp16", "int8"], default="auto"
    )
    parser.add_argument("--batch-tokens", type=count, help="the most tokens in one batch")
    parser.add_argument("--no-fast", action="store_true", help="run transformers' own encoders")
    parser.add_argument(
        "--compile",
        choices=["auto", "always", "never"],
        default="auto",
        help="by default, only where the job is large enough to repay it",
    )


def add_scoring(parser: ArgumentParser) -> None:
    add_local(parser)
    add_waiting(parser)
    parser.add_argument("--actors", type=count, help="by default one for each GPU, or each CPU")
    add_runtime(parser)
    parser.add_argument(
        "--max-rejects",
        type=whole,
        default=0,
        metavar="N",
        help="how many bad records an input may have; they go to a rejects file",
    )
    add_experiment(parser)


def add_html(parser: ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained page")


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"must be a date such as 2026-01-31, not {text!r}") from None


def amount(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise ArgumentTypeError(f"must be a number from 0 up, not {text!r}")
    return float(text)


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def whole(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number, not {text!r}")
    return int(text)


def share(text: str) -> float:
    if not 0 < float(text) < 1:
        raise ArgumentTypeError(f"must be between 0 and 1, not {text!r}")
    return float(text)
