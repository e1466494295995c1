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
    from raypan.analysis.logged_warnings import logged_warnings
    from raypan.cli import output

    with output.each_warning_once(), logged_warnings() as warnings:
        _answer(arguments, warnings)


def _answer(arguments: Namespace, warnings: list[str]) -> None:
    from raypan.analysis import comparison, propositions
    from raypan.analysis.inputs import Inputs, is_collection, shown
    from raypan.analysis.provenance import ModelUsed, ReferenceUsed
    from raypan.analysis.recording import Circumstances, recorded
    from raypan.cli import options, output
    from raypan.core.adaptation import adapted_to
    from raypan.reports import comparison_view
    from raypan.tracking.loader import load_model

    encoding, page = options.encoding(arguments), output.page_file(arguments)
    inputs = Inputs(encoding)
    texts, known = inputs.to_compare(arguments.text, arguments.known)
    predictor, source = load_model(arguments.model, arguments.tracking_uri)
    model = ModelUsed.of(predictor, source)
    if (reference := arguments.reference) is not None:
        predictor = adapted_to(predictor, inputs.reference(reference))
    results = comparison.compare_each(predictor, texts, known, arguments.closed)
    used = ReferenceUsed.of(predictor, shown(arguments.reference) if reference else None)
    given = Circumstances(output.command_line(arguments), inputs.hashes, model, used, warnings)
    asked = propositions.of_comparisons(predictor, results)
    if is_collection(arguments.text):
        results = recorded(results, asked, given)
        if page:
            output.write(page, comparison_view.comparisons_page(predictor, results))
        output.show(arguments, results, comparison_view.comparisons_text)
        return
    result = recorded(results.comparisons[0], asked, given)
    if page:
        best = result.candidates[0]
        pair = texts[result.questioned], known[best.name][best.texts[0].name]
        output.write(page, comparison_view.comparison_page(predictor, result, *pair))
    output.show(arguments, result, comparison_view.comparison_text)
