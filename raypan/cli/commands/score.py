"""`raypan score`."""

from argparse import ArgumentParser, Namespace

from raypan.cli import flags

PURPOSE = "write one answer for every pair or document"


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "-m intrinsic asks of each document whether it has more than one author."
    flags.add_model(parser, has_default=True)
    flags.add_input(
        parser, "a PAN folder or file, a table, a folder of documents, or a prepared corpus"
    )
    flags.add_output(parser, "the answers' folder")
    parser.add_argument("--format", choices=["pan", "parquet", "csv"], default="pan")
    flags.add_keep(parser)
    flags.add_reference(parser)
    flags.add_scoring(parser)


def run(arguments: Namespace) -> None:
    from raypan.cli import options
    from raypan.scoring.job import score

    job = options.job(arguments, arguments.format)
    print(f"{score(job)['records']:,} answers in {job.out}")
