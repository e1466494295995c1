"""How a segmentation is shown: as text for the terminal, and as a page."""

import textwrap
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from raypan.analysis.segmentation import Segmentation, Span
from raypan.core.predictor import Predictor
from raypan.core.segmenter import Evidence
from raypan.reports.tables import table
from raypan.utils.errors import one_line
from raypan.utils.notices import percent
from raypan.utils.rendering import render

_OPENING = 48
_SCALE = 8  # A page's scale of scores runs this far to each side of the threshold.
_KNOWN = {True: "unlike", False: "nearest", None: "cannot tell"}


@dataclass(frozen=True)
class _Piece:
    """The part of a paragraph that lies in one span."""

    paragraph: int  # From 0, as `span` is.
    span: int
    text: str
    opens_paragraph: bool
    opens_span: bool


def segmentation_text(result: Segmentation) -> str:
    """Write a segmentation for the terminal."""
    answer = one_line(result.summary) + (f" {result.known}" if result.known else "")
    if result.reason:
        parts = [answer, _spans_text(result)] if result.spans else [answer]
    elif result.evidence:
        parts = [answer, _spans_text(result)] if result.mixed else [answer]
        parts.append(_caution(result))
    else:
        parts = [_boundaries_text(result)]
        if result.known:
            parts += [result.known, _spans_text(result)]
    return "\n\n".join(parts)


def _boundaries_text(result: Segmentation) -> str:
    rows = []
    for each, after in zip(result.boundaries, result.paragraphs[1:], strict=True):
        marks = ["change"] if each.change else []
        if each.short:
            marks.append("(short)")
        figures = str(each.line), percent(each.probability)
        rows.append([*figures, " ".join(marks), _opening(after.text)])
    header = ["before line", "probability", "", "next paragraph"]
    legend = f"A change is a probability above {result.threshold:.0%}."
    shown = table(header, rows, ["right", "right", "left", "left"])
    return f"{shown}\n\n{result.summary} {legend}"


def _spans_text(result: Segmentation) -> str:
    rows = [["passage", "hand", "where", "characters", "known", "begins"]]
    for number, (each, opening) in enumerate(_with_openings(result), 1):
        size = f"{each.end - each.start:,}"
        rows.append([str(number), _letter(each), each.place, size, _likeness(each), opening])
    aligned = ["right", "left", "left", "right", "left", "left"]
    if not result.known:
        for row in *rows, aligned:
            del row[-2]
    return table(rows[0], rows[1:], aligned)


def _with_openings(result: Segmentation) -> list[tuple[Span, str]]:
    text = result.text
    return [(each, _opening(text[each.start : each.end])) for each in result.spans]


def _opening(text: str) -> str:
    words = textwrap.shorten(text[: 2 * _OPENING], _OPENING, placeholder="...")
    return f"{text[: _OPENING // 2]}..." if words == "..." else words


def _letter(span: Span) -> str:
    return chr(ord("A") + span.hand - 1) if span.hand else ""


def _likeness(span: Span) -> str:
    is_like = span.unlike_known is False and span.log10_lr is not None
    return "like" if is_like else _KNOWN[span.unlike_known]


def _caution(result: Segmentation) -> str:
    assert result.evidence
    rate, texts = result.evidence.false_alarm_rate, result.evidence.reference_texts
    kind = f"like the {texts:,} in the reference" if texts else "of most kinds"
    flags = f"This test flags up to {rate:.0%} of one-author texts {kind}."
    if result.mixed:
        return (
            f"{flags} It often flags two separate works of one author that were joined, and a sharp"
            " change of subject can look the same."
        )
    misses = "It can miss a second author, above all one who writes on the same subject."
    if not texts:
        misses += " In stories and essays, it misses fewer with --reference."
    return f"{flags} {misses}"


def _pieces(result: Segmentation) -> list[_Piece]:
    starts, found, at = [each.start for each in result.spans] or [0], [], 0
    for number, paragraph in enumerate(result.paragraphs):
        end = at + len(paragraph.text)
        for span in range(bisect_right(starts, at) - 1, bisect_right(starts, end - 1)):
            low = max(starts[span], at)
            high = starts[span + 1] if span + 1 < len(starts) else end
            text = paragraph.text[low - at : high - at].rstrip()
            found.append(_Piece(number, span, text, low == at, low == starts[span]))
        at = end + 1
    return found


def _on_scale(evidence: Evidence) -> dict[str, list[float]]:
    """In percent of the scale's width."""
    groups = {"score": [evidence.score], "one": evidence.one_author, "two": evidence.two_authors}
    return {
        name: [round(50 + 50 * min(max(each / _SCALE, -1), 1), 1) for each in scores]
        for name, scores in groups.items()
    }


def document_page(
    predictor: Predictor,
    result: Segmentation,
    truth: Sequence[int] | None = None,
    has_lines: bool = True,
) -> str:
    """Render a segmentation.

    Without `has_lines`, as for a Word file, paragraphs go by their own numbers.
    """
    return render(
        "reports/document.html",
        result=result,
        truth=truth,
        pieces=_pieces(result),
        spans=_with_openings(result),
        scale=result.evidence and _on_scale(result.evidence),
        caution=result.evidence and _caution(result),
        by_line=has_lines and not result.evidence and not result.reason,
        model=predictor.model.settings.name,
        percent=percent,
        letter=_letter,
        likeness=_likeness,
    )
