"""The command line's grammar. It imports nothing heavy, so `--help` answers at once."""

import pkgutil
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from raypan import __version__
from raypan.cli import commands


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}. See `{self.prog} --help`.\n")


def parse(argv: Sequence[str] | None) -> Namespace:
    parser = _Parser("raypan", description="Authorship verification and style change detection.")
    parser.add_argument("--version", action="version", version=__version__)
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{found.name}")
        own = choices.add_parser(found.name, help=module.HELP, description=f"To {module.HELP}.")
        module.define(own)
        own.set_defaults(run=module.run)
    return parser.parse_args(argv)
