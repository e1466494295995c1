"""`raypan embed`."""

from argparse import ArgumentParser, Namespace

from raypan.cli import flags
from raypan.cli.commands.search import add_accounts

PURPOSE = "write one vector for every account or text"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_model(parser, has_default=True)
    add_accounts(parser, "the accounts")
    flags.add_output(parser, "the vectors' folder")
    flags.add_reference(parser)
    flags.add_scoring(parser)


def run(arguments: Namespace) -> None:
    from raypan.cli import options
    from raypan.scoring.session import Session
    from raypan.search.job import SearchJob

    with Session(job := options.job(arguments, "parquet")) as session:
        manifest = SearchJob(session, None).run()
    count = manifest["accounts"] - manifest["unjudged"]
    print(f"{count:,} vectors in {job.out / manifest['files'][0]}")
