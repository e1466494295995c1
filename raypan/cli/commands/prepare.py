"""`raypan prepare`."""

from argparse import ArgumentParser, Namespace

from raypan.cli import flags

PURPOSE = "store a corpus as Parquet, with each distinct text once"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_input(parser, "a PAN folder or file, a table, or a folder for each author")
    flags.add_output(parser, "a new folder")
    flags.add_keep(parser)
    flags.add_local(parser)
    flags.add_waiting(parser)


def run(arguments: Namespace) -> None:
    from raypan.cli import options
    from raypan.cluster.mappers import open_mapper
    from raypan.core import catalog
    from raypan.lifecycle import preparation
    from raypan.storage.uri import Uri

    source, out = options.source(arguments), Uri.of(arguments.output)
    task = catalog.task_of(source.uri)
    mapper = open_mapper(arguments.local, wait_seconds=arguments.wait_seconds)
    made = preparation.prepare(task, source, out, mapper)
    labels = "with" if made["labelled"] else "without"
    records = f"{made['records']:,} {task.unit} {labels} labels"
    print(f"{records}, and {made['texts']:,} distinct texts, in {out}")
