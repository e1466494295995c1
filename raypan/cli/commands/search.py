"""`raypan search`."""

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from raypan.cli import flags

if TYPE_CHECKING:
    from raypan.search.searcher import Search

PURPOSE = "find the known accounts that write like each new one"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_model(parser, has_default=True)
    add_search(parser, "without them, it looks for duplicates within the input")
    add_accounts(parser, "the new accounts")
    flags.add_output(parser, "the matches' folder")
    parser.add_argument("--format", choices=["jsonl", "csv", "parquet"], default="jsonl")
    flags.add_html(parser)
    flags.add_json(parser)
    flags.add_reference(parser)
    flags.add_scoring(parser)


def add_accounts(parser: ArgumentParser, what: str) -> None:
    what += ": a table of text, with optional id and author, or a folder of such tables"
    parser.add_argument("-i", "--input", required=True, metavar="TABLE", help=what)
    flags.add_encoding(parser)
    parser.add_argument(
        "--column", action="append", default=[], metavar="OURS=YOURS", help="such as author=user"
    )
    flags.add_keep(parser)
    parser.set_defaults(split=None, texts=None)


def add_search(parser: ArgumentParser, effect: str) -> None:
    parser.add_argument("--known", metavar="TABLE", help=f"the known accounts; {effect}")
    what = "candidates for each new account; by default 10"
    parser.add_argument("--top", type=flags.count, metavar="K", help=what)
    what = "the share of accounts with no true match that get flagged anyway; by default 0.05"
    parser.add_argument("--false-alarms", type=flags.share, metavar="RATE", help=what)


def search_of(arguments: Namespace) -> "Search":
    from dataclasses import replace

    from raypan.cli import options
    from raypan.search.searcher import Search
    from raypan.storage.uri import Uri

    known = None
    if arguments.known is not None:
        known = replace(options.source(arguments), uri=Uri.of(arguments.known).existing())
    given = {key: value for key in ("top", "false_alarms") if (value := vars(arguments)[key])}
    return Search(known, **given)


def run(arguments: Namespace) -> None:
    from raypan.cli import options, output
    from raypan.reports import matches_view
    from raypan.scoring.session import Session
    from raypan.search.job import SearchJob

    given, search = options.job(arguments, arguments.format), search_of(arguments)
    output.page_file(arguments)
    with Session(given) as session:
        job = SearchJob(session, search)
        manifest = job.run()
        matches = given.out / manifest["files"][0]
        if file := output.page_file(arguments):  # Once more, since the matches are there now.
            with given.out.scratch() as scratch:
                sources = job.sources.values()
                page = matches_view.page(matches, manifest, sources, scratch, session.mapper)
            output.write(file, page)
    counts = "{flagged:,} of {accounts:,} accounts have a match".format(**manifest)
    if manifest["threshold"] is not None:
        chance = search.false_alarms * (manifest["accounts"] - manifest["unjudged"])
        counts += f" (chance alone would flag about {chance:,.0f})"
    print(json.dumps(manifest) if arguments.json else f"{counts}: {matches}")
