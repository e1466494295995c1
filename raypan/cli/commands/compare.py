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
    from raypan.cli import options, output
    from raypan.core.adaptation import adapted_to
    from raypan.scoring.questions import comparison, comparison_view, named_texts
    from raypan.tracking.loader import load_model

    encoding, page = options.encoding(arguments), output.page_file(arguments)
    is_folder = named_texts.is_folder(arguments.text)
    texts, known = named_texts.to_compare(arguments.text, arguments.known, encoding)
    predictor = load_model(arguments.model, arguments.tracking_uri)[0]
    if reference := options.reference(arguments):
        predictor = adapted_to(predictor, reference)
    results = comparison.compare_each(predictor, texts, known, arguments.closed)
    if is_folder:
        if page:
            output.write(page, comparison_view.comparisons_page(results))
        output.show(arguments, results, comparison_view.comparisons_text)
        return
    (result,) = results.comparisons
    if page:
        best = result.candidates[0]
        pair = texts[result.questioned], known[best.name][best.texts[0].name]
        output.write(page, comparison_view.comparison_page(predictor, result, *pair))
    output.show(arguments, result, comparison_view.comparison_text)
