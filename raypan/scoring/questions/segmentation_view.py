"""How a segmentation is shown: as text for the terminal, and as a page."""

import textwrap
from collections.abc import Sequence

import numpy as np

from raypan.core.predictor import Predictor
from raypan.scoring.questions.display import percent, table
from raypan.scoring.questions.segmentation import Segmentation
from raypan.utils.rendering import render

_OPENING = 48


def segmentation_text(result: Segmentation) -> str:
    rows = [
        [
            str(each.line),
            percent(each.probability),
            " ".join(["change"] * each.change + ["(short)"] * each.short),
            textwrap.shorten(after.text[: 2 * _OPENING], _OPENING, placeholder="..."),
        ]
        for each, after in zip(result.boundaries, result.paragraphs[1:], strict=True)
    ]
    if not rows:
        return result.summary
    header = ["before line", "probability", "", "next paragraph"]
    legend = f"A change is a probability above {result.threshold:.0%}."
    return f"{table(header, rows, 'right right left left')}\n\n{result.summary} {legend}"


def document_page(
    predictor: Predictor, result: Segmentation, truth: Sequence[int] | None = None
) -> str:
    from raypan.evaluation import plots

    lines = np.array([each.line for each in result.boundaries])
    values = np.array([each.probability for each in result.boundaries])
    return render(
        "scoring/questions/document.html",
        result=result,
        truth=truth,
        overview=plots.boundaries(lines, values, result.threshold) if len(lines) else None,
        model=predictor.model.settings.name,
        percent=percent,
    )
