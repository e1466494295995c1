"""`raypan nightly`."""

import json
import logging
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from raypan.cli import flags
from raypan.cli.commands.search import add_search, search_of
from raypan.utils.errors import UserError
from raypan.utils.notices import JobCode, counted

if TYPE_CHECKING:
    from raypan.search.nightly import Watch
    from raypan.search.watchlist.page import NewMatches

PURPOSE = "score or search what is new or changed in a folder, into dated Parquet"
DRIFTED = 3  # An exit status.
_FOR_A_SEARCH = "top", "false_alarms", "cleared", "rebuild", "html"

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
    what = "a table of id and candidate: pairs that a reviewer has dismissed, never to raise again"
    parser.add_argument("--cleared", metavar="TABLE", help=what)
    what = "embed all accounts again, from the tables that are still in the inbox"
    parser.add_argument("--rebuild", action="store_true", help=what)
    what = "also write a page of the matches that were first raised on this date"
    parser.add_argument("--html", metavar="FILE", help=what)
    flags.add_keep(parser)
    flags.add_scoring(parser)
    flags.add_json(parser)


def run(arguments: Namespace) -> int:
    from raypan.cli import options, output
    from raypan.scoring.nightly import drift
    from raypan.scoring.nightly.job import NightlyJob
    from raypan.scoring.session import Session
    from raypan.search.nightly import NightlySearch

    def report(night: dict[str, Any]) -> None:
        print(json.dumps(night) if arguments.json else _line(night, bool(search), given.out))
        if isinstance(job, NightlySearch) and (file := output.page_file(arguments)):
            output.write(file, job.new_matches(day, _page))

    given, search = options.job(arguments, "parquet"), None
    if arguments.known is not None:
        search = search_of(arguments)
        if arguments.texts or arguments.max_drift is not None:
            raise UserError("--texts and --max-drift are for scoring pairs, and --known searches")
    elif flag := next((name for name in _FOR_A_SEARCH if vars(arguments)[name]), None):
        raise UserError(f"--{flag.replace('_', '-')} is for a search, which needs --known")
    day = (arguments.date or datetime.now(UTC).date()).isoformat()
    with Session(given) as session:
        job = NightlySearch(session, search, _watch(arguments)) if search else NightlyJob(session)
        night = job.run(day, arguments.settle, report)
    limit = drift.NOTABLE if arguments.max_drift is None else arguments.max_drift
    if night.get("drift_sample", 0) < drift.FEWEST_SCORES or night["drift"] <= limit:
        return 0
    log.warning(JobCode.DRIFTED(drift=night["drift"]))
    return 0 if arguments.max_drift is None else DRIFTED


def _watch(arguments: Namespace) -> "Watch":
    from raypan.cli import options, output
    from raypan.corpus.records import Source
    from raypan.search.nightly import Watch
    from raypan.storage.uri import Uri

    cleared = None
    if arguments.cleared is not None:
        cleared = Source(Uri.of(arguments.cleared).existing(), None, options.encoding(arguments))
    return Watch(cleared, output.page_file(arguments), arguments.rebuild)


def _line(night: dict[str, Any], is_search: bool, out: object) -> str:
    rows = "new rows" if is_search else "answers"
    read = "{records:,} {rows} and {rejects:,} rejects from {inputs:,} inputs, in {out}"
    if "flagged" not in night:
        return read.format(**night, rows=rows, out=out) if night["inputs"] else "Nothing new"
    found = "{flagged:,} of {accounts:,} accounts have a match; ".format(**night)
    known = f"{counted(night['new_known'], 'new known account')}, " if night["new_known"] else ""
    queue = ". Matches raised for the first time: {raised:,}, of {current:,} that are current"
    return found + known + (read + queue).format(**night, rows=rows, out=out)


def _page(new: "NewMatches") -> str:
    from raypan.reports.matches_view import Excerpt, render_page
    from raypan.search.watchlist.review import CURRENT

    def excerpts(role: str, names: set[str]) -> dict[str, Excerpt]:
        return {name: Excerpt(name, *own) for name, own in new.texts(role, names).items()}

    return render_page(new.rows(), new.figures(), excerpts, CURRENT)
