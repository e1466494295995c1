from argparse import ArgumentParser, Namespace

from raypan.cli import options

HELP = "serve MLflow's pages on this machine"


def define(parser: ArgumentParser) -> None:
    options.add_tracking(parser)
    parser.add_argument("--port", type=options.count, default=5000)


def run(arguments: Namespace) -> None:
    from raypan.tracking.ui import serve

    serve(arguments.tracking_uri, arguments.port)
