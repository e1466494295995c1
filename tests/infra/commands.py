"""Whether a command line would get past its program's parser."""

import warnings

from raypan.cli.arguments import parse
from raypan.config import recipes
from raypan.core import catalog


def check(words):
    program, command, *rest = words
    if program == "raypan":
        arguments = parse([command, *rest])
        if command == "train":
            catalog.load_recipe(arguments.recipe, recipes.parse_overrides(arguments.settings))
    elif program == "ray":
        with warnings.catch_warnings(action="ignore"):  # Ray Serve's own deprecations.
            from ray.scripts.scripts import cli

        cli.commands[command].make_context(command, rest)
    else:
        from mlflow.cli import cli

        assert program == "mlflow"
        cli.commands[command].make_context(command, rest)
