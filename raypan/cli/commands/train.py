from argparse import ArgumentParser, Namespace

HELP = "train a model, track it and register it"


def define(parser: ArgumentParser) -> None:
    parser.add_argument("recipe", help="a YAML file, or a name such as style-change/nli")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", default=[])


def run(arguments: Namespace) -> None:
    from raypan import recipes
    from raypan.evaluation.tables import render

    settings = recipes.load(arguments.recipe, recipes.parse_overrides(arguments.settings))
    settings.data.check()
    from raypan.training import job

    metrics = job.train(settings)
    for name in "validation", "test":
        if name in metrics:
            print(f"{name.capitalize()}\n{render(metrics[name])}\n")
    print(f"Status: {metrics['status']}\nModel: {metrics['model']}")
    print("Registered:", " and ".join(filter(None, [metrics["version"], metrics["alias"]])) or "no")
