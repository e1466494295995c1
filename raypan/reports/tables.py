"""Results as tables for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

Result = Mapping[str, Any]

_NOT_MEASURES = {"against", "baseline", "count", "intervals", "slices", "unanswered"}
_EXTRAS = "ece", "cllr", "note"
_HEADLINES = ("overall", "f1_score", "c@1")


def render(result: Result) -> str:
    """A result of `evaluate` or of `report`."""
    measures = result.get("measures") or {
        name: value for name, value in result.items() if name not in {*_NOT_MEASURES, *_EXTRAS}
    }
    measures = {name: value for name, value in measures.items() if value is not None}
    if "baseline" in result:
        blocks = [_detailed(measures, result)]
    else:
        figures = measures | ({} if result.get("cllr") is None else {"cllr": result["cllr"]})
        blocks = [table(["measure", "value"], [[n, f"{v:.3f}"] for n, v in figures.items()])]
    if result.get("slices"):
        blocks.append(_slices(result["slices"], next(n for n in _HEADLINES if n in measures)))
    if result.get("against"):
        blocks.append(_comparison(result["against"]))
    if result.get("note"):
        blocks.append(f"Note: {result['note']}.")
    return "\n\n".join(blocks)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    aligned = ["left", *["right"] * (len(header) - 1)]
    return tabulate(rows, header, disable_numparse=True, colalign=aligned)


def _cells(name: str, measures: Result, part: Result) -> list[str]:
    low, high = part["intervals"][name]
    baseline = f"{part['baseline'][name]:.3f}" if name in part["baseline"] else ""
    return [f"{measures[name]:.3f}", f"{low:.3f} to {high:.3f}", baseline]


def _detailed(measures: Result, result: Result) -> str:
    figures, legend = dict(measures), "Trivial is always giving one answer"
    if "ece" in result:
        figures["ece"] = result["ece"]
        legend += "; ece is the calibration error"
    if result.get("cllr") is not None:
        figures["cllr"] = result["cllr"]
        legend += "; cllr is 1 for silence, and lower is better"
    rows = [[name, *_cells(name, figures, result)] for name in figures]
    return (
        f"{table(['measure', 'value', '95% interval', 'trivial'], rows)}\n"
        f"{result['count']:,} labels, {result['unanswered']:,} unanswered. {legend}."
    )


def _slices(slices: Result, headline: str) -> str:
    rows = [
        [name, f"{part['count']:,}", *_cells(headline, part["measures"], part)]
        for name, part in slices.items()
    ]
    return table(["slice", "labels", headline, "95% interval", "trivial"], rows)


def _comparison(against: Result) -> str:
    rows = [
        [
            name,
            f"{test['first']:.3f}",
            f"{test['second']:.3f}",
            f"{test['difference']:+.3f}",
            "{:+.3f} to {:+.3f}".format(*test["interval"]),
            f"{test['p_value']:.3f}",
        ]
        for name, test in against.items()
        if test
    ]
    return table(["measure", "answers", "against", "difference", "95% interval", "p"], rows)
