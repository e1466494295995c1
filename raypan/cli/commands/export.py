"""`raypan export`."""

import json
from argparse import ArgumentParser, Namespace

from raypan.cli import flags

PURPOSE = "write a neural model for sentence-transformers, transformers or ONNX"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_output(parser, "a new folder, or an earlier export's", "FOLDER")
    parser.add_argument(
        "--format", required=True, choices=["sentence-transformers", "transformers", "onnx"]
    )
    flags.add_json(parser)


def run(arguments: Namespace) -> None:
    from raypan.lifecycle.export import export
    from raypan.storage.uri import Uri

    out = Uri.of(arguments.output)
    loading = arguments.tracking_uri, arguments.trust_remote_code
    manifest = export(arguments.model, out, arguments.format, *loading)
    lines = [
        f"Exported to {out}. Its README.md shows how to load it in {arguments.format}.",
        "What stays behind:",
        *(f"- {each}" for each in manifest["stays_behind"]),
    ]
    print(json.dumps(manifest) if arguments.json else "\n".join(lines))
