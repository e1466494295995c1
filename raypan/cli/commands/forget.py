"""`raypan forget`."""

import json
from argparse import ArgumentParser, Namespace

from raypan.cli import flags
from raypan.utils.errors import UserError
from raypan.utils.notices import counted, listed

PURPOSE = "remove accounts, and all that was made from their texts, from a nightly search"

_NOUNS = {
    "accounts": "new account",
    "known_accounts": "known account",
    "posts": "post",
    "rows": "published row",
    "rejects": "reject",
    "left_out": "unused text",
    "pages": "page",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="an account, new or known")
    what = "a table of accounts, in a column id or author"
    parser.add_argument("-i", "--input", action="append", default=[], metavar="TABLE", help=what)
    flags.add_encoding(parser)
    parser.add_argument(
        "--column", action="append", default=[], metavar="OURS=YOURS", help="such as id=user_id"
    )
    flags.add_output(parser, "the data set of `raypan nightly --known`")
    flags.add_json(parser)


def run(arguments: Namespace) -> None:
    from raypan.cli import options
    from raypan.config.recipes import parse_overrides
    from raypan.corpus.reading.tables import format_of
    from raypan.corpus.records import Source
    from raypan.search.watchlist import forgetting
    from raypan.storage.uri import Uri

    tables = [each for each in arguments.ids if format_of(each) and Uri.of(each).exists()]
    ids = [each.strip() for each in arguments.ids if each not in tables]
    reading = options.encoding(arguments), parse_overrides(arguments.column)
    for name in tables + arguments.input:
        ids += forgetting.read_ids(Source(Uri.of(name).existing(), None, *reading))
    if not ids or not all(ids):
        raise UserError("name the accounts to forget, or give a table of them with -i")
    removed = forgetting.forget(out := Uri.of(arguments.output), ids)
    counts = [counted(removed[name], noun) for name, noun in _NOUNS.items() if removed[name]]
    line = f"Removed {listed(counts)} from {out}" if counts else f"Nothing to remove from {out}"
    print(json.dumps(removed) if arguments.json else line)
