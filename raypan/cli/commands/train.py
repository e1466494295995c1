"""`raypan train`."""

from argparse import ArgumentParser, Namespace

PURPOSE = "train a model, track it and register it"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--dry-run] recipe [KEY=VALUE ...]"
    parser.add_argument("recipe", help="a YAML file, or a name such as style-change/nli")
    # With "*", argparse would refuse settings that follow a flag.
    parser.add_argument("settings", nargs="+", metavar="KEY=VALUE", default=[]).required = False
    parser.add_argument(
        "--dry-run", action="store_true", help="check and print the resolved settings, and stop"
    )


def run(arguments: Namespace) -> None:
    from raypan.config.recipes import parse_overrides
    from raypan.core import catalog
    from raypan.reports.tables import render

    settings = catalog.load_recipe(arguments.recipe, parse_overrides(arguments.settings))
    if arguments.dry_run:
        import yaml

        from raypan.training.output.results import shown

        print(yaml.safe_dump(shown(settings), sort_keys=False, allow_unicode=True), end="")
        return
    settings.data.check()
    from raypan.training import job

    metrics = job.train(settings)
    for name in "validation", "test":
        if name in metrics:
            print(f"{name.capitalize()}\n{render(metrics[name])}\n")
    print(f"Status: {metrics['status']}\nModel: {metrics['model']}")
    print("Registered:", " and ".join(filter(None, [metrics["version"], metrics["alias"]])) or "no")
