"""The pages of a comparison and of a document."""

from collections.abc import Sequence

import numpy as np

from raypan.core.predictor import Predictor
from raypan.scoring.questions import prose
from raypan.scoring.questions.comparison import Comparison
from raypan.scoring.questions.segmentation import Segmentation
from raypan.scoring.questions.tables import answer, percent, ratio
from raypan.utils.rendering import render

_SHOWN_CHARACTERS = 20_000


def comparison_page(
    predictor: Predictor, result: Comparison, text: str, nearest: str, truth: str | None = None
) -> str:
    """`nearest` is the known text that the result's features are from."""
    return render(
        "scoring/questions/comparison.html",
        result=result,
        texts=[_reflowed(text), _reflowed(nearest)],
        truth=truth,
        band=predictor.calibration.band or (0.5, 0.5),
        model=predictor.model.settings.name,
        answer=answer,
        ratio=ratio,
    )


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


def _reflowed(text: str) -> str:
    shown = text[:_SHOWN_CHARACTERS]
    paragraphs = (each.text for each in prose.paragraphs(shown, prose.reading_of(shown)))
    return "\n\n".join(paragraphs) + " …" * (len(shown) < len(text))
