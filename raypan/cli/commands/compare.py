from argparse import ArgumentParser, Namespace

from raypan.cli import answering, options

HELP = "say whether the author of some known texts wrote another"


def define(parser: ArgumentParser) -> None:
    options.add_model(parser, has_default=True)
    parser.add_argument("text", metavar="TEXT", help="the questioned text file")
    parser.add_argument(
        "known",
        metavar="KNOWN",
        nargs="+",
        help="a candidate: a text file or a folder of one author's. Or a folder of such folders",
    )
    options.add_reference(parser)
    options.add_encoding(parser)
    options.add_json(parser)
    answering.add_html(parser)


def run(arguments: Namespace) -> None:
    from raypan.questions import files, tables
    from raypan.questions.comparison import compare
    from raypan.tracking.loading import load_model

    encoding, page = options.encoding(arguments), answering.page_file(arguments)
    text = files.read(arguments.text, encoding)
    known = files.candidates(arguments.known, arguments.text, encoding)
    predictor = load_model(arguments.model, arguments.tracking_uri)[0]
    if reference := options.reference(arguments):
        predictor = predictor.task.adapt(predictor, reference)
    result = compare(predictor, files.shown(arguments.text), text, known)
    if page:
        from raypan.reports.pages import comparison_page

        best = result.candidates[0]
        nearest = known[best.name][best.texts[0].name]
        answering.write(page, comparison_page(predictor, result, text, nearest))
    answering.show(arguments, result, tables.comparison)
