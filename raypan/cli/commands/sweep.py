"""`raypan sweep`."""

from argparse import ArgumentParser, Namespace

PURPOSE = "train a grid of settings and seeds, and print their table"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sweep", help="a YAML file, or a name such as sweeps/style-change-paper")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", default=[])


def run(arguments: Namespace) -> int:
    from raypan.config.recipes import parse_overrides
    from raypan.training.sweeps import grid, summary

    loaded = grid.load(arguments.sweep, parse_overrides(arguments.settings))
    from raypan.training.sweeps.job import run_sweep

    rows = run_sweep(loaded)
    print(summary.render(loaded.axes, rows))
    return int(any("failed" in row["runs"] for row in rows))
