"""`raypan segment`."""

from argparse import ArgumentParser, Namespace

from raypan.cli import flags

PURPOSE = "say where in a document the author changes"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument("document", metavar="TEXT", help="a text file")
    parser.add_argument(
        "--paragraphs",
        choices=["blank-lines", "lines"],
        help="what parts them: blank lines, or every line end. By default, what the file suggests",
    )
    flags.add_encoding(parser)
    flags.add_json(parser)
    flags.add_html(parser)


def run(arguments: Namespace) -> None:
    from raypan.cli import options, output
    from raypan.scoring.questions import files, segmentation, segmentation_view
    from raypan.tracking.loader import load_model

    encoding, page = options.encoding(arguments), output.page_file(arguments)
    text = files.read(arguments.document, encoding)
    predictor = load_model(arguments.model, arguments.tracking_uri)[0]
    name = files.shown(arguments.document)
    result = segmentation.segment(predictor, name, text, arguments.paragraphs)
    if page:
        output.write(page, segmentation_view.document_page(predictor, result))
    output.show(arguments, result, segmentation_view.segmentation_text)
