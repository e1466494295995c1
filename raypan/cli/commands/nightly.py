import json
import logging
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import UTC, date, datetime
from typing import Any

from raypan.cli import options

HELP = "score what is new or changed in a folder, into dated Parquet"
DRIFTED = 3

log = logging.getLogger(__name__)


def define(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_input(parser, "the folder in which tables or documents arrive")
    options.add_output(parser, "the data set")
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
    options.add_scoring(parser)
    options.add_json(parser)


def run(arguments: Namespace) -> int:
    from raypan.scoring.nightly import drift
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


def _date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"must be a date such as 2026-01-31, not {text!r}") from None


def _amount(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise ArgumentTypeError(f"must be a number from 0 up, not {text!r}")
    return float(text)
