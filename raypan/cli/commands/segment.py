from argparse import ArgumentParser, Namespace

from raypan.cli import options, output

HELP = "say where in a document the author changes"


def define(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("document", metavar="TEXT", help="a text file")
    parser.add_argument(
        "--paragraphs",
        choices=["blank-lines", "lines"],
        help="what parts them: blank lines, or every line end. By default, what the file suggests",
    )
    options.add_encoding(parser)
    options.add_json(parser)
    output.add_html(parser)


def run(arguments: Namespace) -> None:
    from raypan.scoring.questions import display, files
    from raypan.scoring.questions.segmentation import segment
    from raypan.tracking.loader import load_model

    encoding, page = options.encoding(arguments), output.page_file(arguments)
    text = files.read(arguments.document, encoding)
    predictor = load_model(arguments.model, arguments.tracking_uri)[0]
    result = segment(predictor, files.shown(arguments.document), text, arguments.paragraphs)
    if page:
        output.write(page, display.document_page(predictor, result))
    output.show(arguments, result, display.segmentation_text)
