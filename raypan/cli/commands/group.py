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
    from raypan.analysis.logged_warnings import logged_warnings
    from raypan.cli import output

    with output.each_warning_once(), logged_warnings() as warnings:
        _answer(arguments, warnings)


def _answer(arguments: Namespace, warnings: list[str]) -> None:
    from raypan.analysis import grouping, propositions
    from raypan.analysis.inputs import Inputs, shown
    from raypan.analysis.provenance import ModelUsed, ReferenceUsed
    from raypan.analysis.recording import Circumstances, recorded
    from raypan.cli import options, output
    from raypan.config.recipes import parse_overrides
    from raypan.core.adaptation import adapted_to
    from raypan.reports import grouping_view
    from raypan.tracking.loader import load_model

    inputs = Inputs(options.encoding(arguments), parse_overrides(arguments.column))
    page, texts = output.page_file(arguments), inputs.to_group(arguments.texts, grouping.MOST_TEXTS)
    predictor, origin = load_model(arguments.model, arguments.tracking_uri)
    model = ModelUsed.of(predictor, origin)
    grouping.check(predictor, len(texts))
    if (reference := arguments.reference) is not None:
        predictor = adapted_to(predictor, inputs.reference(reference))
    result = grouping.group(predictor, texts)
    used = ReferenceUsed.of(predictor, shown(arguments.reference) if reference else None)
    given = Circumstances(output.command_line(arguments), inputs.hashes, model, used, warnings)
    result = recorded(result, propositions.of_grouping(), given)
    if page:
        output.write(page, grouping_view.grouping_page(result, shown(arguments.texts)))
    output.show(arguments, result, grouping_view.grouping_text)
