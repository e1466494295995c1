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
    from raypan.analysis import grouping
    from raypan.analysis.inputs import shown
    from raypan.cli import output, questions
    from raypan.reports import grouping_view as view

    with questions.asking(arguments) as question:
        page = output.page_file(arguments)
        texts = question.inputs.to_group(arguments.texts, grouping.MOST_TEXTS)
        model = questions.model(arguments)
        grouping.check(model.predictor, len(texts))
        if arguments.reference is not None:
            model = model.adapted(arguments.reference, question.inputs)
        result = grouping.ask(question, model, texts)
        if page:
            output.write(page, view.grouping_page(result, shown(arguments.texts)))
        questions.show(arguments, result, view.grouping_text)
