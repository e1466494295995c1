"""`raypan compare`."""

from argparse import ArgumentParser, Namespace

from raypan.cli import flags

PURPOSE = "say whether the author of some known texts wrote another"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_model(parser, has_default=True)
    parser.add_argument("text", metavar="TEXT", help="the questioned text file")
    parser.add_argument(
        "known",
        metavar="KNOWN",
        nargs="+",
        help="a candidate: a text file or a folder of one author's. Or a folder of such folders",
    )
    flags.add_reference(parser)
    flags.add_encoding(parser)
    flags.add_json(parser)
    flags.add_html(parser)


def run(arguments: Namespace) -> None:
    from raypan.cli import options, output
    from raypan.core.adaptation import adapted_to
    from raypan.scoring.questions import comparison, comparison_view, files
    from raypan.tracking.loader import load_model

    encoding, page = options.encoding(arguments), output.page_file(arguments)
    text = files.read(arguments.text, encoding)
    known = files.candidates(arguments.known, arguments.text, encoding)
    predictor = load_model(arguments.model, arguments.tracking_uri)[0]
    if reference := options.reference(arguments):
        predictor = adapted_to(predictor, reference)
    result = comparison.compare(predictor, files.shown(arguments.text), text, known)
    if page:
        best = result.candidates[0]
        nearest = known[best.name][best.texts[0].name]
        output.write(page, comparison_view.comparison_page(predictor, result, text, nearest))
    output.show(arguments, result, comparison_view.comparison_text)
