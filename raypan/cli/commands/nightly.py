"""`raypan nightly`."""

import json
import logging
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from typing import Any

from raypan.cli import flags
from raypan.cli.commands.search import add_search, search_of
from raypan.utils.errors import UserError
from raypan.utils.notices import JobCode

PURPOSE = "score or search what is new or changed in a folder, into dated Parquet"
DRIFTED = 3  # An exit status.

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_input(parser, "the folder in which tables or documents arrive")
    flags.add_output(parser, "the data set")
    parser.add_argument("--date", type=flags.day, help="to publish under; by default today, in UTC")
    parser.add_argument(
        "--settle",
        type=flags.amount,
        default=5,
        metavar="SECONDS",
        help="how long a file must have stood still",
    )
    parser.add_argument(
        "--max-drift", type=flags.amount, help=f"exit with {DRIFTED} above this stability index"
    )
    add_search(parser, "with them, the tables that arrive hold new accounts to search for")
    flags.add_scoring(parser)
    flags.add_json(parser)


def run(arguments: Namespace) -> int:
    from raypan.cli import options
    from raypan.scoring.nightly import drift
    from raypan.scoring.nightly.job import NightlyJob
    from raypan.scoring.session import Session
    from raypan.search.nightly import NightlySearch

    def report(night: dict[str, Any]) -> None:
        rows = "new rows" if search else "answers"
        counts = "{records:,} {rows} and {rejects:,} rejects from {inputs:,} inputs, in {out}"
        if "flagged" in night:
            counts = "{flagged:,} of {accounts:,} accounts have a match; " + counts
        line = (
            counts.format(**night, rows=rows, out=given.out) if night["inputs"] else "Nothing new"
        )
        print(json.dumps(night) if arguments.json else line)

    given, search = options.job(arguments, "parquet"), None
    if arguments.known is not None:
        search = search_of(arguments)
        if arguments.texts or arguments.max_drift is not None:
            raise UserError("--texts and --max-drift are for scoring pairs, and --known searches")
    elif arguments.top or arguments.false_alarms:
        raise UserError("--top and --false-alarms are for a search, which needs --known")
    day = arguments.date or datetime.now(UTC).date()
    with Session(given) as session:
        job = NightlySearch(session, search) if search else NightlyJob(session)
        night = job.run(day.isoformat(), arguments.settle, report)
    limit = drift.NOTABLE if arguments.max_drift is None else arguments.max_drift
    if night.get("drift_sample", 0) < drift.FEWEST_SCORES or night["drift"] <= limit:
        return 0
    log.warning(JobCode.DRIFTED(drift=night["drift"]))
    return 0 if arguments.max_drift is None else DRIFTED
