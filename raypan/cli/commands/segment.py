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
    from raypan.analysis.logged_warnings import logged_warnings
    from raypan.cli import output

    with output.each_warning_once(), logged_warnings() as warnings:
        _answer(arguments, warnings)


def _answer(arguments: Namespace, warnings: list[str]) -> None:
    from raypan import documents
    from raypan.analysis import propositions, segmentation
    from raypan.analysis.inputs import Inputs, shown
    from raypan.analysis.provenance import ModelUsed, ReferenceUsed
    from raypan.analysis.recording import Circumstances, HashedReference, recorded
    from raypan.cli import options, output
    from raypan.reports import segmentation_view
    from raypan.tracking.loader import load_model

    encoding, page = options.encoding(arguments), output.page_file(arguments)
    inputs = Inputs(encoding)
    text, name = inputs.file(arguments.document), shown(arguments.document)
    has_lines, known, reference = not documents.is_document(name), None, None
    if arguments.known:
        known = [text for each in arguments.known for text in inputs.known(each)]
    if arguments.reference is not None:
        others = (text for text, _ in inputs.reference(arguments.reference))
        reference = HashedReference(shown(arguments.reference), others)
    predictor, origin = load_model(arguments.model, arguments.tracking_uri)
    reading = arguments.paragraphs
    if not reading and not has_lines:
        reading = "blank-lines"
    result = segmentation.segment(predictor, name, text, reading, reference, known)
    model = ModelUsed.of(predictor, origin)
    used = reference.used() if reference else ReferenceUsed.of(predictor)
    given = Circumstances(output.command_line(arguments), inputs.hashes, model, used, warnings)
    result = recorded(result, propositions.of_segmentation(predictor, name), given)
    if page:
        output.write(page, segmentation_view.document_page(predictor, result, has_lines=has_lines))
    output.show(arguments, result, segmentation_view.segmentation_text)
