"""Results as tables for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from raypan.utils.errors import one_line

Result = Mapping[str, Any]

_NOT_MEASURES = {"against", "baseline", "count", "intervals", "slices", "unanswered"}
_EXTRAS = "ece", "cllr", "note", "false_alarms", "threshold", "recall", "false_alarm_rate"
_ABOVE = {"recall": "recall", "false_alarm_rate": "false alarms"}
_HEADLINES = ("overall", "f1_score", "c@1")
_SEARCH_LABELS = {
    "accounts": "New accounts whose author is known",
    "strangers": "New accounts whose author is not (strangers)",
    "recall_at_1": "Right account ranked first",
    "recall_at_8": "Right account in the first 8",
    "mrr": "Mean reciprocal rank",
    "found": "Found, with {:g}% of the strangers flagged",
    "flagged_right": "Found at the search's own threshold",
    "flagged_wrong": "Matched there with a wrong account, of those with a known author",
    "flagged_strangers": "Strangers flagged there",
}


def render(result: Result) -> str:
    """Format the result of `evaluate` or of `report`."""
    measures = result.get("measures") or {
        name: value for name, value in result.items() if name not in {*_NOT_MEASURES, *_EXTRAS}
    }
    measures = {name: value for name, value in measures.items() if value is not None}
    if "baseline" in result:
        blocks = [_detailed(measures, result)]
    else:
        if result.get("cllr") is not None:
            measures["cllr"] = result["cllr"]
        blocks = [table(["measure", "value"], [[n, f"{v:.3f}"] for n, v in measures.items()])]
    if "threshold" in result:
        blocks.append(_operating_point(result))
    if result.get("slices"):
        blocks.append(_slices(result["slices"], next(n for n in _HEADLINES if n in measures)))
    if result.get("against"):
        blocks.append(_comparison(result["against"]))
    if result.get("note"):
        blocks.append(f"Note: {result['note']}.")
    return "\n\n".join(blocks)


def render_search(result: Result) -> str:
    """Format the measures of a search, with their intervals if the result has them."""
    rows, intervals = [], result.get("intervals")
    for key, label in _SEARCH_LABELS.items():
        value = result[key]
        shown = "-" if value is None else format(value, "," if isinstance(value, int) else ".3f")
        rows.append([label.format(100 * result["false_alarms"]), shown])
        if intervals is not None:
            rows[-1].append("{:.3f} to {:.3f}".format(*intervals[key]) if key in intervals else "")
    if intervals is not None:
        blocks = [table(["measure", "value", "95% interval"], rows)]
    else:
        aligned = "left", "right"
        blocks = [tabulate(rows, tablefmt="plain", colalign=aligned, disable_numparse=True)]
    if slices := result.get("slices"):
        shown_keys = "recall_at_1", "found", "flagged_strangers"
        rows = [
            [name, f"{part['accounts']:,}", f"{part['strangers']:,}"]
            + [_within(part, key) for key in shown_keys]
            for name, part in slices.items()
        ]
        header = ["slice", "accounts", "strangers", "ranked first", "found", "strangers flagged"]
        blocks.append(table(header, rows))
    if mistakes := result.get("mistakes"):
        rows = [
            [each["id"], each["candidate"], f"{each['score']:.2f}", ", ".join(each["right"]) or "-"]
            for each in mistakes
        ]
        header = ["account", "wrongly matched with", "score", "right account"]
        blocks.append(table(header, rows, ["left", "left", "right", "left"]))
    if result.get("against"):
        blocks.append(_comparison(result["against"]))
    return "\n\n".join(blocks)


def render_audit(result: Result) -> str:
    """Format the result of `audit`."""
    columns = [name for name in ("train", "validation", "both") if name in result]
    rows = {
        "records": result["unit"],
        "labels": "labels",
        "positive": "labels that are yes",
        "authors": "known authors",
        "texts": "distinct texts",
        "texts_read": "texts read for paragraphs",
        "paragraphs": "distinct paragraphs",
        "overlapping_texts": "texts that overlap",
        "duplicates": f"repeated {result['unit']}",
        "conflicts": "conflicting labels",
        "identical": "labels between equal texts",
    }
    counts = [
        [title, *(f"{result[side][key]:,}" if key in result[side] else "" for side in columns)]
        for key, title in rows.items()
        if any(key in result[side] for side in columns)
    ]
    guesses = [
        [name, "unknown" if value is None else f"{value:.3f}"]
        for name, value in result["shortcuts"].items()
    ]
    verdict = [f"Warning: {each}" for each in result["warnings"]] or ["No leak or shortcut found."]
    blocks = table(["", *columns], counts), table(["guessing from", "AUC"], guesses)
    return "\n\n".join([*blocks, "\n".join(verdict)])


def table(header: Sequence[str], rows: Sequence[Sequence[str]], aligned: Sequence[str] = ()) -> str:
    """Format rows, by default with the first column aligned left and the others right."""
    aligned = aligned or ["left", *["right"] * (len(header) - 1)]
    cells = [list(map(one_line, row)) for row in rows]
    return tabulate(cells, header, disable_numparse=True, colalign=aligned)


def _cells(name: str, measures: Result, part: Result) -> list[str]:
    if measures[name] is None:
        return ["-", "one class", ""]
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
    above = [key for key in _ABOVE if key in next(iter(slices.values()))]
    rows = [
        [name, f"{part['count']:,}", *_cells(headline, part["measures"], part)]
        + [_within(part, key) for key in above]
        for name, part in slices.items()
    ]
    header = ["slice", "labels", headline, "95% interval", "trivial"]
    return table([*header, *(_ABOVE[key] for key in above)], rows)


def _within(part: Result, key: str) -> str:
    if part[key] is None:
        return "-"
    return "{:.3f} ({:.3f} to {:.3f})".format(part[key], *part["intervals"][key])


def _operating_point(result: Result) -> str:
    """The last line has the threshold's every digit, since scores may crowd near 1."""
    rows = [
        [title, f"{result[key]:.3f}", "{:.3f} to {:.3f}".format(*result["intervals"][key])]
        for key, title in ({"threshold": "threshold"} | _ABOVE).items()
    ]
    title = f"at {100 * result['false_alarms']:g}% false alarms"
    return (
        f"{table([title, 'value', '95% interval'], rows)}\n"
        f"To get these figures, flag each value above {result['threshold']!r}."
    )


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
