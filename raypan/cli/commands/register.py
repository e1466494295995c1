"""`raypan register`."""

import json
from argparse import ArgumentParser, Namespace

from raypan.cli import flags

PURPOSE = "put any model, such as a calibrated one, in MLflow's registry"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument("--name", required=True, help="the registered model to add a version to")
    what = "the alias to point at it; by default candidate, and '' for none"
    parser.add_argument("--alias", help=what)
    flags.add_experiment(parser)
    flags.add_json(parser)


def run(arguments: Namespace) -> None:
    from raypan.lifecycle.registration import register_model

    where = arguments.tracking_uri, arguments.experiment, arguments.trust_remote_code
    result = register_model(arguments.model, arguments.name, arguments.alias, *where)
    names = " and ".join(filter(None, [result["version"], result["alias"]]))
    print(json.dumps(result) if arguments.json else f"Registered: {names}")
