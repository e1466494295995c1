"""`raypan recipes`."""

from argparse import ArgumentParser, Namespace

PURPOSE = "list the shipped recipes and sweeps, or print one"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="the one to print, such as style-change/nli")


def run(arguments: Namespace) -> None:
    from tabulate import tabulate

    from raypan.config.recipes import locate, purpose, shipped

    known = shipped() | shipped(sweeps=True)
    if arguments.name:
        print(locate(arguments.name, known).read().decode(errors="replace"), end="")
    else:
        rows = [(name, purpose(file)) for name, file in known.items()]
        print(tabulate(rows, tablefmt="plain", maxcolwidths=[None, 66]))
