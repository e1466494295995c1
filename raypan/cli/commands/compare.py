"""`raypan compare`."""

from argparse import ArgumentParser, Namespace

from raypan.cli import flags

PURPOSE = "say whether the author of some known texts wrote another, or which of several did"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_model(parser, has_default=True)
    parser.add_argument(
        "text", metavar="TEXT", help="the questioned text file, or a folder of them"
    )
    parser.add_argument(
        "known",
        metavar="KNOWN",
        nargs="+",
        help="a candidate: a text file or a folder of one author's. Or a folder of such folders",
    )
    parser.add_argument(
        "--closed", action="store_true", help="the author is surely one of the candidates"
    )
    flags.add_reference(parser)
    flags.add_encoding(parser)
    flags.add_json(parser)
    flags.add_html(parser)


def run(arguments: Namespace) -> None:
    from raypan.analysis import comparison
    from raypan.analysis.inputs import is_collection
    from raypan.cli import output, questions
    from raypan.reports.comparison_view import answer_text

    with questions.asking(arguments) as question:
        page = output.page_file(arguments)
        texts, known = question.inputs.to_compare(arguments.text, arguments.known)
        model = questions.model(arguments)
        if arguments.reference is not None:
            model = model.adapted(arguments.reference, question.inputs)
        results = comparison.ask(question, model, texts, known, arguments.closed)
        result = results if is_collection(arguments.text) else results.only()
        if page:
            from raypan.reports.comparison_pages import answer_page

            output.write(page, answer_page(model.predictor, result, texts, known))
        questions.show(arguments, result, answer_text)
