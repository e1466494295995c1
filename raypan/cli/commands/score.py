from argparse import ArgumentParser, Namespace

from raypan.cli import options

HELP = "write one answer for every pair or document"


def define(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_input(parser, "a PAN folder or file, or a table")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the answers' folder")
    parser.add_argument("--format", choices=["pan", "parquet"], default="pan")
    options.add_local(parser)
    parser.add_argument(
        "--actors", type=options.count, help="by default one for each GPU, or each CPU"
    )
    options.add_runtime(parser)
    parser.add_argument("--experiment", default="raypan", help="the MLflow experiment")


def run(arguments: Namespace) -> None:
    from raypan.scoring import job
    from raypan.storage import Uri

    scoring = job.Scoring(
        arguments.model,
        options.source(arguments),
        Uri.of(arguments.output),
        arguments.format,
        arguments.local,
        options.runtime(arguments),
        arguments.actors,
        arguments.tracking_uri,
        arguments.experiment,
    )
    print(f"{job.score(scoring)['records']:,} answers in {scoring.out}")
