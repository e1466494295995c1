"""`raypan adapt`."""

import json
from argparse import ArgumentParser, Namespace

from raypan.cli import flags

PURPOSE = "fit a model to unlabelled texts of your own kind"


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "-m intrinsic adapts the model of `raypan segment`."
    flags.add_model(parser, has_default=True)
    flags.add_input(
        parser, "a table of texts or of pairs, or a folder of text files", has_splits=False
    )
    flags.add_output(parser, "a new model folder", "NEW")
    parser.add_argument(
        "--name",
        help="register it in MLflow under this name; with a tracking URI, by default"
        " verification-adapted or style-change-adapted",
    )
    parser.add_argument("--alias", default="candidate", help="for the registered version")
    flags.add_experiment(parser)
    parser.add_argument("--local", action="store_true", help="it always works without Ray")
    flags.add_runtime(parser)
    flags.add_json(parser)


def run(arguments: Namespace) -> None:
    from raypan.cli import options
    from raypan.lifecycle import adaptation
    from raypan.storage.uri import Uri

    job = adaptation.AdaptationJob(
        arguments.model,
        options.source(arguments),
        Uri.of(arguments.output),
        options.runtime(arguments),
        arguments.tracking_uri,
        arguments.experiment,
        arguments.name,
        arguments.alias,
        arguments.trust_remote_code,
    )
    result = adaptation.adapt(job)
    lines = [f"Adapted to {result['texts']:,} texts", f"Model: {result['model']}"]
    if result["version"]:
        lines.append(
            f"Registered: {' and '.join(filter(None, (result['version'], result['alias'])))}"
        )
    print(json.dumps(result) if arguments.json else "\n".join(lines))
