"""`raypan calibrate`."""

import json
from argparse import ArgumentParser, Namespace

from raypan.cli import flags

PURPOSE = "refit a model's probabilities to your own labels"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_input(parser, "labelled data that the model did not train on")
    flags.add_output(parser, "a new model folder")
    parser.add_argument("--no-band", action="store_true", help="answer doubtful pairs too")
    flags.add_local(parser)
    flags.add_json(parser)


def run(arguments: Namespace) -> None:
    from raypan.cli import options
    from raypan.cluster.mappers import open_mapper
    from raypan.lifecycle.calibration import recalibrate
    from raypan.reports.tables import render
    from raypan.storage.uri import Uri
    from raypan.tracking.loader import load_model

    source, out = options.source(arguments), Uri.of(arguments.output)
    predictor = load_model(arguments.model, arguments.tracking_uri, arguments.trust_remote_code)[0]
    result = recalibrate(
        predictor, source, out, not arguments.no_band, open_mapper(arguments.local)
    )
    tables = (f"{name.capitalize()}\n{render(each)}\n\n" for name, each in result.items())
    print(json.dumps(result) if arguments.json else f"{''.join(tables)}Model: {out}")
