from argparse import ArgumentParser, Namespace

HELP = "list the shipped recipes and sweeps, or print one"


def define(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="the one to print, such as style-change/nli")


def run(arguments: Namespace) -> None:
    from tabulate import tabulate

    from raypan.config import recipes

    known = recipes.shipped() | recipes.shipped(sweeps=True)
    if arguments.name:
        print(recipes.locate(arguments.name, known).read().decode(errors="replace"), end="")
    else:
        rows = [(name, recipes.purpose(file)) for name, file in known.items()]
        print(tabulate(rows, tablefmt="plain", maxcolwidths=[None, 66]))
