"""Which of a document's hands are unlike one person's known texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from raypan.core.adaptation import adapted_to
from raypan.core.defaults import default_segmenter, default_verifier
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER
from raypan.core.segmenter import Segmenter
from raypan.corpus.records import Record
from raypan.text import passages, scripts
from raypan.utils.errors import UserError
from raypan.utils.notices import AnswerCode, Notice

_FEWEST_CHARACTERS, _MOST_CHARACTERS = 1000, 200_000  # Of the known texts together.
_MOST_SHARED = 0.2
_AGAINST, _FOR = -0.6, 0.3  # Likelihood ratios of 1 to 4 and 2 to 1, as base-ten logs.
_GAP = 0.6  # How much better another hand must fit, likewise.


@dataclass(frozen=True)
class Likeness:
    """How one part of a document compares with the known texts."""

    unlike: bool | None = None  # None if it cannot be told.
    log10_lr: float | None = None  # That the known person wrote it. It takes a reference.


def likeness(
    parts: Sequence[str], are_hands: bool, known: Sequence[str], reference: Sequence[str] | None
) -> tuple[list[Likeness], list[Notice]]:
    """Judge each part against the known texts. Only one of several hands can be that person's."""
    pooled, warnings = _pooled(known, "\n".join(parts))
    if scripts.is_foreign("".join(parts), scripts.scripts_of(pooled)):
        return [Likeness()] * len(parts), [*warnings, AnswerCode.KNOWN_IN_OTHER_SCRIPT()]
    verifier, is_ranked = default_verifier(), are_hands and len(parts) > 1
    if reference is not None:
        verifier = adapted_to(verifier, [(text, None) for text in reference])
    elif not is_ranked:
        return [Likeness()] * len(parts), [*warnings, AnswerCode.KNOWN_WITHOUT_REFERENCE()]
    ratios, gaps = _ratios(verifier, parts, pooled), np.zeros(len(parts))
    if is_ranked:
        nearness = cast(Segmenter, default_segmenter().model).nearness(pooled, parts)
        fits = np.nan_to_num(ratios) + nearness
        gaps = fits - [np.delete(fits, n).max() for n in range(len(parts))]
    if reference is None:
        found = [Likeness(gap < 0 if abs(gap) > _GAP else None) for gap in gaps.tolist()]
        return found, [*warnings, AnswerCode.KNOWN_WITHOUT_REFERENCE()]
    return list(map(_against_reference, ratios.tolist(), gaps.tolist())), warnings


def _against_reference(ratio: float, gap: float) -> Likeness:
    if np.isnan(ratio):
        return Likeness()
    if ratio > _FOR or (ratio > 0 and gap > _GAP):
        return Likeness(False if gap >= 0 else None, ratio)
    is_unlike = ratio < 0 and (gap < -_GAP or (ratio < _AGAINST and gap <= 0))
    return Likeness(True if is_unlike else None, ratio)


def _ratios(verifier: Predictor, parts: Sequence[str], known: str) -> np.ndarray:
    """Return each part's log10 likelihood ratio, or NaN if the verifier cannot judge it."""
    encoded = verifier.encode([Record(None, [part, known]) for part in parts])
    scores = verifier.predict(encoded, has_band=False)
    return np.where(scores.values == NO_ANSWER, np.nan, scores.likelihood_ratios())


def _pooled(known: Sequence[str], document: str) -> tuple[str, list[Notice]]:
    """Join the known texts, but for drafts of the document, which would fit all its hands."""
    pairs = np.array([[0, n + 1] for n in range(len(known))], int).reshape(-1, 2)
    shared = passages.overlaps(list(map(passages.sketch, [document, *known])), pairs)
    own = [text for text, share in zip(known, shared, strict=True) if share <= _MOST_SHARED]
    warnings = []
    if copies := len(known) - len(own):
        warnings.append(AnswerCode.KNOWN_REPEATS_DOCUMENT(count=copies))
    if (size := sum(map(len, own))) < _FEWEST_CHARACTERS:
        raise UserError(
            f"too little known text: it takes {_FEWEST_CHARACTERS:,} characters that are not in"
            f" the document, and there are {size:,}"
        )
    each = _MOST_CHARACTERS // len(own) if size > _MOST_CHARACTERS else size
    return "\n\n".join(text[:each] for text in sorted(own)), warnings
