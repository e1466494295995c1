"""`raypan segment`."""

from argparse import ArgumentParser, Namespace

from raypan.cli import flags

PURPOSE = "say whether a document has more than one author, and where the author changes"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-m",
        "--model",
        default="intrinsic",
        help="a model folder, runs:/ID/model or models:/NAME@ALIAS; by default intrinsic, which"
        " needs no training",
    )
    flags.add_tracking(parser)
    parser.add_argument("document", metavar="FILE", help="a text, Word, PDF, HTML or mail file")
    flags.add_reference(parser)
    parser.add_argument(
        "--known",
        metavar="TEXTS",
        action="append",
        help="one person's own writing: a file, a folder or a table. It may be given again",
    )
    parser.add_argument(
        "--paragraphs",
        choices=["blank-lines", "lines"],
        help="what parts them: blank lines, or every line end. By default, what the file suggests",
    )
    flags.add_encoding(parser)
    flags.add_json(parser)
    flags.add_html(parser)


def run(arguments: Namespace) -> None:
    from raypan import documents
    from raypan.analysis import segmentation
    from raypan.analysis.inputs import shown
    from raypan.cli import output, questions
    from raypan.reports import segmentation_view as view

    with questions.asking(arguments) as question:
        page, name, known = output.page_file(arguments), shown(arguments.document), None
        text = question.inputs.file(arguments.document)
        if arguments.known:
            known = [own for each in arguments.known for own in question.inputs.known(each)]
        has_lines, model = not documents.is_document(name), questions.model(arguments)
        reading = arguments.paragraphs
        if not reading and not has_lines:
            reading = "blank-lines"
        result = segmentation.ask(question, model, name, text, reading, arguments.reference, known)
        if page:
            output.write(page, view.document_page(model.predictor, result, has_lines=has_lines))
        questions.show(arguments, result, view.segmentation_text)
