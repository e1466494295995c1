import json
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from raypan.cli import options

HELP = "look for leaks and shortcuts in a corpus or a split"


def define(parser: ArgumentParser) -> None:
    options.add_input(parser, "labelled training data")
    parser.add_argument("--validation", help="the other side of the split")
    parser.add_argument("--method", help="split the input as data.split.method would")
    parser.add_argument("--fraction", type=options.share, default=0.2, help="the share held out")
    parser.add_argument("--seed", type=int, default=0)
    options.add_json(parser)


def run(arguments: Namespace) -> None:
    from raypan.config.settings import Split
    from raypan.evaluation import audit
    from raypan.utils.storage.uri import Uri

    train, validation, split = options.source(arguments), None, None
    if arguments.validation:
        other = Uri.of(arguments.validation)
        validation = replace(train, uri=other, split="validation", is_split_implied=True)
    if arguments.method:
        split = Split(method=arguments.method, fraction=arguments.fraction)
    train = replace(train, split=train.split or "train", is_split_implied=not train.split)
    result = audit.audit_files(train, validation, split, arguments.seed)
    print(json.dumps(result) if arguments.json else audit.render(result))
