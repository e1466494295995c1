"""Where in this document does the author change?"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from raypan.core import data_profile
from raypan.core.predictor import Predictor
from raypan.corpus.records import Record
from raypan.scoring.questions import prose
from raypan.scoring.questions.prose import Paragraph, Reading
from raypan.utils.errors import UserError, suggestion


@dataclass(frozen=True)
class Boundary:
    after_line: int  # The last line of one paragraph.
    line: int  # The first line of the next.
    probability: float
    change: bool
    short: bool  # Whether a paragraph beside it is much shorter than the model is used to.


@dataclass(frozen=True)
class Segmentation:
    """The answer of `segment`. Boundary N lies between paragraphs N and N + 1."""

    document: str
    reading: Reading
    threshold: float  # A probability above it is a change.
    summary: str
    boundaries: Sequence[Boundary]
    paragraphs: Sequence[Paragraph]
    warnings: Sequence[str]


def segment(
    predictor: Predictor, name: str, text: str, reading: Reading | None = None
) -> Segmentation:
    if predictor.task.name != "style-change":
        raise UserError("this model compares two texts, and cannot segment one. Use compare")
    if reading not in (None, *prose.READINGS):
        raise UserError(f"unknown reading {reading!r}. {suggestion(str(reading), prose.READINGS)}")
    reading = reading or prose.reading_of(text)
    paragraphs = prose.paragraphs(text, reading)
    if not paragraphs:
        raise UserError(f"{name}: is empty")
    records = [Record(None, [each.text for each in paragraphs])] if paragraphs[1:] else []
    values = predictor.score(records).values.tolist()
    return from_scores(predictor, name, reading, paragraphs, values)


def from_scores(
    predictor: Predictor,
    name: str,
    reading: Reading,
    paragraphs: Sequence[Paragraph],
    values: Sequence[float],
) -> Segmentation:
    """The answer, from each boundary's probability."""
    threshold, least = predictor.calibration.threshold, data_profile.shortest_usual(predictor.about)
    boundaries = [
        Boundary(
            before.last_line,
            after.first_line,
            value,
            value > threshold,
            min(len(before.text), len(after.text)) < least,
        )
        for (before, after), value in zip(pairwise(paragraphs), values, strict=True)
    ]
    warnings = data_profile.model_warnings(predictor.about, predictor.is_calibrated)
    if short := sum(each.short for each in boundaries):
        warnings.append(
            f"{short:,} of the boundaries, marked short, touch a paragraph of under {least:,}"
            " characters: much shorter than those that the model was calibrated on"
        )
    if remark := data_profile.unlike(predictor.about, " ".join(each.text for each in paragraphs)):
        warnings.append(f"{name} {remark}")
    changes = sum(each.change for each in boundaries)
    found = (
        f"{changes or 'No'} change{'s' * (changes > 1)} of author in {len(paragraphs)} paragraphs"
    )
    summary = found if boundaries else "One paragraph, so no boundary to judge"
    summary += f" (read as {prose.READINGS[reading]})."
    return Segmentation(name, reading, threshold, summary, boundaries, paragraphs, warnings)
