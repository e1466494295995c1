"""`raypan audit`."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from raypan.cli import flags

PURPOSE = "look for leaks and shortcuts in a corpus or a split"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_input(parser, "labelled training data")
    parser.add_argument("--validation", help="the other side of the split")
    parser.add_argument("--method", help="split the input as data.split.method would")
    parser.add_argument("--fraction", type=flags.share, default=0.2, help="the share held out")
    parser.add_argument("--seed", type=int, default=0)
    flags.add_json(parser)


def run(arguments: Namespace) -> None:
    from raypan.cli import options
    from raypan.config.settings import Split
    from raypan.evaluation.audit import audit_files
    from raypan.reports.tables import render_audit
    from raypan.storage.uri import Uri

    train, validation, split = options.source(arguments), None, None
    if arguments.validation:
        other = Uri.of(arguments.validation)
        validation = replace(train, uri=other, split="validation", is_split_implied=True)
    if arguments.method:
        split = Split(method=arguments.method, fraction=arguments.fraction)
    train = replace(train, split=train.split or "train", is_split_implied=not train.split)
    result = audit_files(train, validation, split, arguments.seed)
    print(json.dumps(result) if arguments.json else render_audit(result))
