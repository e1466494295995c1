from argparse import ArgumentParser, Namespace

from raypan.cli import options

HELP = "write one answer for every pair or document"


def define(parser: ArgumentParser) -> None:
    options.add_model(parser, has_default=True)
    options.add_input(parser, "a PAN folder or file, a table, or a prepared corpus")
    options.add_output(parser, "the answers' folder")
    parser.add_argument("--format", choices=["pan", "parquet", "csv"], default="pan")
    options.add_reference(parser)
    options.add_scoring(parser)


def run(arguments: Namespace) -> None:
    from raypan.scoring.job import score

    job = options.scoring(arguments, arguments.format)
    print(f"{score(job)['records']:,} answers in {job.out}")
