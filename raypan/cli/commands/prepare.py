from argparse import ArgumentParser, Namespace

from raypan.cli import options

HELP = "store a corpus as Parquet, with each distinct text once"


def define(parser: ArgumentParser) -> None:
    options.add_input(parser, "a PAN folder or file, a table, or a folder for each author")
    options.add_output(parser, "a new folder")
    options.add_local(parser)


def run(arguments: Namespace) -> None:
    from raypan.cluster.mappers import open_mapper
    from raypan.core.catalog import task_of
    from raypan.core.preparation import prepare
    from raypan.utils.storage.uri import Uri

    source, out = options.source(arguments), Uri.of(arguments.output)
    task = task_of(source.uri)
    made = prepare(task, source, out, open_mapper(arguments.local))
    labels = "with" if made["labelled"] else "without"
    records = f"{made['records']:,} {task.unit} {labels} labels"
    print(f"{records}, and {made['texts']:,} distinct texts, in {out}")
