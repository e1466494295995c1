"""`raypan group`."""

from argparse import ArgumentParser, Namespace

from raypan.cli import flags

PURPOSE = "sort texts into groups by author, without being told how many there are"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_model(parser, has_default=True)
    parser.add_argument(
        "texts", metavar="TEXTS", help="a folder of text files, or a table with text and id"
    )
    flags.add_reference(parser)
    flags.add_encoding(parser)
    parser.add_argument(
        "--column", action="append", default=[], metavar="OURS=YOURS", help="such as text=essay"
    )
    flags.add_json(parser)
    flags.add_html(parser)


def run(arguments: Namespace) -> None:
    from raypan.cli import options, output
    from raypan.config.recipes import parse_overrides
    from raypan.core.adaptation import adapted_to
    from raypan.corpus.records import Source
    from raypan.scoring.questions import files, grouping, grouping_view, named_texts
    from raypan.tracking.loader import load_model
    from raypan.utils.storage.uri import Uri

    reading = options.encoding(arguments), parse_overrides(arguments.column)
    source, page = Source(Uri.of(arguments.texts), None, *reading), output.page_file(arguments)
    texts = named_texts.read(arguments.texts, source, grouping.MOST_TEXTS)
    predictor = load_model(arguments.model, arguments.tracking_uri)[0]
    grouping.check(predictor, len(texts))
    if reference := options.reference(arguments):
        predictor = adapted_to(predictor, reference)
    result = grouping.group(predictor, texts)
    if page:
        output.write(page, grouping_view.grouping_page(result, files.shown(arguments.texts)))
    output.show(arguments, result, grouping_view.grouping_text)
