"""Does this document have more than one author, and where does the author change?"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from raypan.analysis.inputs import shown
from raypan.analysis.known_passages import likeness
from raypan.analysis.provenance import (
    Propositions,
    Provenance,
    ReferenceUsed,
    prior_basis,
    sha256_of,
)
from raypan.analysis.questions import LoadedModel, Question
from raypan.core import catalog
from raypan.core.adaptation import adapted_to
from raypan.core.predictor import Predictor
from raypan.core.segmenter import DocumentScores, Evidence, Finding, Segmenter
from raypan.corpus.records import Record
from raypan.text import prose
from raypan.text.prose import Paragraph, Reading
from raypan.utils.errors import UserError, suggestion
from raypan.utils.notices import AnswerCode, counted, listed, said_once

Verdict = Literal["mixed", "no sign of mixing", "undecided"]

_SPANS_NAMED = 3


@dataclass(frozen=True)
class Boundary:
    """The place between two paragraphs, and whether the author changes there."""

    after_line: int  # The last line of one paragraph.
    line: int  # The first line of the next.
    probability: float
    change: bool
    short: bool  # Whether a paragraph beside it is much shorter than the model is used to.
    signs: Mapping[str, float] = field(default_factory=dict)  # Each one's log-odds for a change.


@dataclass(frozen=True)
class Span:
    """A passage by one author. It may begin or end inside a paragraph."""

    start: int  # In characters of the paragraphs' texts, joined by one line end each.
    end: int
    first_paragraph: int  # From 1.
    last_paragraph: int
    hand: int | None  # Spans with one number are by one author. A trained model cannot tell.
    unlike_known: bool | None = None
    log10_lr: float | None = None  # That the known person wrote it.

    @property
    def place(self) -> str:
        first, last = self.first_paragraph, self.last_paragraph
        return f"paragraph {first}" if first == last else f"paragraphs {first} to {last}"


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
    mixed: bool = False
    verdict: Verdict = "undecided"
    reason: str | None = None  # Why it is undecided.
    spans: Sequence[Span] = ()
    evidence: Evidence | None = None  # A trained model has none for the whole document.
    known: str | None = None  # What the known texts show, in words.
    provenance: Provenance | None = field(default=None, compare=False)

    @property
    def text(self) -> str:
        """Return the text whose characters the spans count."""
        return "\n".join(each.text for each in self.paragraphs)


def ask(
    question: Question,
    model: LoadedModel,
    name: str,
    text: str,
    reading: Reading | None,
    reference: Any,
    known: Sequence[str] | None,
) -> Segmentation:
    """Answer as `segment` does, with the question's record. `reference` may be a path or texts."""
    hashes: list[str] = []
    others = None if reference is None else _hashing(question.inputs.reference(reference), hashes)
    result = segment(model.predictor, name, text, reading, others, known)
    used = None
    if reference is not None:
        used = ReferenceUsed(shown(reference), len(hashes), 0, sha256_of("".join(sorted(hashes))))
    return question.recorded(result, _propositions(model.predictor, name), model, used)


def segment(
    predictor: Predictor,
    name: str,
    text: str,
    reading: Reading | None = None,
    reference: Iterable[str] | None = None,
    known: Iterable[str] | None = None,
) -> Segmentation:
    """Find whether a document has more than one author, and where the author changes."""
    advice = "Use compare, or the model named intrinsic"
    catalog.check_task(predictor.task.name, "style-change", advice=advice)
    if reading not in (None, *prose.READINGS):
        raise UserError(f"unknown reading {reading!r}. {suggestion(str(reading), prose.READINGS)}")
    reading = reading or prose.reading_of(text)
    paragraphs = prose.paragraphs(text, reading)
    if not paragraphs:
        raise UserError(f"{name}: is empty")
    if known is not None and reference is not None:
        reference = list(reference)  # It is read twice.
    is_whole = isinstance(predictor.model, Segmenter)
    if reference is not None and (is_whole or known is None):
        predictor = adapted_to(predictor, ((each, None) for each in reference))
    record = Record(None, [each.text for each in paragraphs])
    scores = predictor.score([record] if is_whole or paragraphs[1:] else [])
    finding = scores.findings[0] if isinstance(scores, DocumentScores) else None
    reason = next(iter(scores.reasons), None)
    values = scores.values.tolist()
    result = from_scores(predictor, name, reading, paragraphs, values, finding, reason)
    if known is None:
        return result
    if finding and finding.parts:  # They may all have one author, so none is given a hand.
        spans = [_span(result, each.start, each.end, None) for each in finding.parts]
        result = replace(result, spans=spans, evidence=finding.evidence)
    return _with_known(result, list(known), reference)


def from_scores(
    predictor: Predictor,
    name: str,
    reading: Reading,
    paragraphs: Sequence[Paragraph],
    values: Sequence[float],
    finding: Finding | None = None,
    reason: str | None = None,
) -> Segmentation:
    """Build the answer from each boundary's probability and any finding for the whole document."""
    threshold, least = predictor.calibration.threshold, predictor.metadata.profile.shortest_usual
    signs: list[dict[str, float]] = [{} for _ in values]
    if values and not reason:
        log_odds = predictor.calibration.raw_log_odds(np.array(values))
        signs = predictor.model.signs([each.text for each in paragraphs], log_odds)
    boundaries = [
        Boundary(
            before.last_line,
            after.first_line,
            value,
            value > threshold and not reason,
            min(len(before.text), len(after.text)) < least,
            own,
        )
        for (before, after), value, own in zip(pairwise(paragraphs), values, signs, strict=True)
    ]
    warnings = said_once(each.about(name) for each in finding.warnings) if finding else []
    result = Segmentation(name, reading, threshold, "", boundaries, paragraphs, warnings)
    if reason:
        summary = f"Cannot tell: {name} {reason}."
        return replace(result, summary=summary, reason=reason)
    return _of_whole(result, finding) if finding else _of_boundaries(result, predictor, least)


def _hashing(texts: Iterable[tuple[str, str | None]], hashes: list[str]) -> Iterator[str]:
    """Yield the texts and note their hashes, since they may be too many to keep."""
    for text, _ in texts:
        hashes.append(sha256_of(text))
        yield text


def _propositions(predictor: Predictor, name: str) -> Propositions:
    if isinstance(predictor.model, Segmenter):
        claims = [f"More than one person wrote {name}.", f"One person wrote {name}."]
        basis = "The test uses no prior: its threshold is set by a rate of false alarms."
        return Propositions(claims, None, basis, None)
    change = f"The author changes at a given boundary between two paragraphs of {name}."
    basis = prior_basis(predictor, "changes of author")
    return Propositions([change, "One person wrote both paragraphs."], predictor.prior, basis, None)


def _of_whole(result: Segmentation, finding: Finding) -> Segmentation:
    spans = [_span(result, each.start, each.end, each.hand) for each in finding.passages]
    name, summary = result.document, f"No sign of more than one author in {result.document}."
    if spans[1:]:
        starts = list(dict.fromkeys(each.first_paragraph for each in spans[1:]))
        times = {2: "once", 3: "twice"}.get(len(spans), f"{len(spans) - 1} times")
        summary = f"Signs of more than one author in {name}: the writing changes {times}"
        if result.paragraphs[1:] and len(starts) <= _SPANS_NAMED:
            summary += f", at {'paragraphs' if starts[1:] else 'paragraph'} {listed(starts)}"
        summary += "."
    return replace(_with_spans(result, spans, summary), evidence=finding.evidence)


def _of_boundaries(result: Segmentation, predictor: Predictor, least: int) -> Segmentation:
    boundaries, paragraphs = result.boundaries, result.paragraphs
    notices = predictor.warnings
    if short := sum(each.short for each in boundaries):
        notices.append(AnswerCode.SHORT_PARAGRAPHS(count=short, least=least))
    if unlike := predictor.metadata.profile.unlike(" ".join(each.text for each in paragraphs)):
        notices.append(unlike.about(result.document))
    result = replace(result, warnings=said_once(notices))
    read_as = f" (read as {prose.READINGS[result.reading]})."
    if not boundaries:
        summary = f"One paragraph, so no boundary to judge{read_as}"
        return replace(result, summary=summary, reason="has one paragraph")
    starts = _starts(result)
    cuts = [0, *(n for n, each in enumerate(boundaries, 1) if each.change), len(paragraphs)]
    spans = [Span(starts[a], starts[b] - 1, a + 1, b, None) for a, b in pairwise(cuts)]
    changes = counted(len(spans) - 1, "change") if spans[1:] else "No change"
    summary = f"{changes} of author in {len(paragraphs)} paragraphs{read_as}"
    return _with_spans(result, spans, summary)


def _with_spans(result: Segmentation, spans: Sequence[Span], summary: str) -> Segmentation:
    is_mixed = len(spans) > 1
    verdict: Verdict = "mixed" if is_mixed else "no sign of mixing"
    return replace(result, summary=summary, mixed=is_mixed, verdict=verdict, spans=spans)


def _starts(result: Segmentation) -> list[int]:
    return [0, *accumulate(len(each.text) + 1 for each in result.paragraphs)]


def _span(result: Segmentation, start: int, end: int, hand: int | None) -> Span:
    starts = _starts(result)
    return Span(start, end, bisect_right(starts, start), bisect_right(starts, end - 1), hand)


def _with_known(
    result: Segmentation, known: Sequence[str], reference: Iterable[str] | None
) -> Segmentation:
    """Compare the spans with the known texts. Each hand's spans are judged together."""
    if not result.spans:
        return replace(result, known="It was not compared with the known texts.")
    text, parts = result.text, dict[int, list[str]]()
    keys = [each.hand or number for number, each in enumerate(result.spans, 1)]
    for key, each in zip(keys, result.spans, strict=True):
        parts.setdefault(key, []).append(text[each.start : each.end])
    found, notices = likeness(
        ["\n".join(own) for own in parts.values()],
        all(each.hand for each in result.spans),
        known,
        None if reference is None else list(reference),
    )
    own = dict(zip(parts, found, strict=True))
    spans = [
        replace(each, unlike_known=own[key].unlike, log10_lr=own[key].log10_lr)
        for key, each in zip(keys, result.spans, strict=True)
    ]
    warnings = [*result.warnings, *said_once(notices)]
    return replace(result, spans=spans, known=_known_in_words(spans), warnings=warnings)


def _known_in_words(spans: Sequence[Span]) -> str:
    unlike = [str(number) for number, each in enumerate(spans, 1) if each.unlike_known]
    if all(each.unlike_known is None for each in spans):
        return "The known texts settle nothing."
    if not spans[1:]:
        return (
            f"Taken as a whole, the document is {'unlike' if unlike else 'like'} the known texts."
        )
    if not unlike:
        return "No passage is clearly unlike the known texts."
    subject = f"Passages {listed(unlike)} are" if unlike[1:] else f"Passage {unlike[0]} is"
    return f"{subject} unlike the known texts."
