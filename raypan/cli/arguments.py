"""Parses a command line. It imports nothing heavy, so `--help` answers at once."""

import pkgutil
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from raypan import __version__
from raypan.cli import commands
from raypan.utils.errors import one_line


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {one_line(message)}. See `{self.prog} --help`.\n")


def command(name: str) -> ModuleType:
    return import_module(f"{commands.__name__}.{name}")


def parse(argv: Sequence[str]) -> Namespace:
    parser = _Parser("raypan", description="Authorship verification and style change detection.")
    parser.add_argument("--version", action="version", version=__version__)
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    names = [each.name for each in pkgutil.iter_modules(commands.__path__)]
    # Only `raypan --help` and a mistyped command need all the commands.
    for name in [name for name in names if name in argv[:1]] or names:
        purpose = command(name).PURPOSE
        own = choices.add_parser(name, help=purpose, description=f"To {purpose}.")
        command(name).add_arguments(own)
    return parser.parse_args(argv)
