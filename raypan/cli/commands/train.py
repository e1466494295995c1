"""`raypan train`."""

import logging
from argparse import ArgumentParser, Namespace

PURPOSE = "train a model, track it and register it"

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--dry-run] recipe [KEY=VALUE ...]"
    parser.add_argument(
        "recipe", help="a name such as style-change/nli, a YAML file, or a run's settings.json"
    )
    # With "*", argparse would refuse settings that follow a flag.
    parser.add_argument("settings", nargs="+", metavar="KEY=VALUE", default=[]).required = False
    parser.add_argument(
        "--dry-run", action="store_true", help="check and print the resolved settings, and stop"
    )


def run(arguments: Namespace) -> None:
    from raypan.config import recipes
    from raypan.core import catalog
    from raypan.reports.tables import render
    from raypan.training.output import results

    settings = catalog.load_recipe(arguments.recipe, recipes.parse_overrides(arguments.settings))
    if arguments.dry_run:
        import yaml

        print(yaml.safe_dump(results.shown(settings), sort_keys=False, allow_unicode=True), end="")
        return
    settings.data.check()
    from raypan.training import job

    metrics = job.train(settings)
    if recipes.is_of_a_run(file := recipes.locate(arguments.recipe, recipes.shipped())):
        before = results.metrics_in(file.parent) or metrics
        changes = results.changed_data(before.get("data", metrics["data"]), metrics["data"])
        for change in changes + results.changed_parent(before.get("parent"), metrics.get("parent")):
            log.warning(f"this run differs from that of {file}: {change}")
    for name in "validation", "test":
        if name in metrics:
            print(f"{name.capitalize()}\n{render(metrics[name])}\n")
    print(f"Status: {metrics['status']}\nModel: {metrics['model']}")
    print("Registered:", " and ".join(filter(None, [metrics["version"], metrics["alias"]])) or "no")
