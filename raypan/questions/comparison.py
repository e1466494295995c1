"""Did the author of some known texts write this one?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from raypan import reference
from raypan.calibration import Calibration, logit, sigmoid
from raypan.corpus.records import Record
from raypan.errors import UserError
from raypan.mapping import chunks
from raypan.model import NO_ANSWER, Feature
from raypan.predictor import Predictor
from raypan.questions.prose import unwrapped

Verdict = Literal["same author", "different authors", "none of these", "undecided"]

_LARGEST_LOGIT = 15  # One text's 0 or 1 must not outvote all the others.
_PAIRS_AT_ONCE = 256
_FEATURES_EACH_WAY = 10
_WARNINGS_OF_A_KIND = 3


@dataclass(frozen=True)
class KnownText:
    name: str
    probability: float
    reason: str | None  # Why the model could not judge it.


@dataclass(frozen=True)
class Candidate:
    name: str
    probability: float  # That this author wrote the questioned text, whatever the others did.
    verdict: Verdict
    texts: Sequence[KnownText]  # The nearest first.


@dataclass(frozen=True)
class Comparison:
    """The answer of `compare`. As in `raypan score`, a probability of exactly 0.5 is undecided."""

    questioned: str
    probability: float  # The first candidate's.
    verdict: Verdict
    author: str | None  # The first candidate, if the verdict is "same author".
    summary: str
    candidates: Sequence[Candidate]  # The likeliest first.
    warnings: Sequence[str]
    features: Sequence[Feature] = ()  # Against the first candidate's nearest text.


Known = Mapping[str, Mapping[str, str]]  # Each candidate's texts, by name.


def compare(predictor: Predictor, name: str, text: str, known: Known) -> Comparison:
    if predictor.task.name != "verification":
        raise UserError("this model finds style changes, and cannot compare texts. Use segment")
    if not known or not all(known.values()):
        raise UserError("a comparison takes at least one known text for each candidate")
    text = unwrapped(text)
    known = {who: {key: unwrapped(own[key]) for key in own} for who, own in known.items()}
    texts = _all_texts(known)
    without_band = predictor.calibration.model_copy(update={"band": None})
    scorer = replace(predictor, calibration=without_band)
    batches = chunks([Record(None, [text, each]) for each in texts.values()], _PAIRS_AT_ONCE)
    values = [value for some in batches for value in scorer.score(some).values.tolist()]
    return concluded(predictor, name, text, known, dict(zip(texts, values, strict=True)))


def concluded(
    predictor: Predictor, name: str, text: str, known: Known, values: Mapping[str, float]
) -> Comparison:
    """From each known text's probability."""
    texts, band = _all_texts(known), Calibration(band=predictor.calibration.band)
    faults = {key: predictor.model.screen(each) for key, each in {name: text, **texts}.items()}
    joint = {
        who: combined([values[key] for key in own if not faults[key]]) for who, own in known.items()
    }

    def candidate(who: str) -> Candidate:
        keys = sorted(known[who], key=lambda key: (bool(faults[key]), -values[key]))
        own = [KnownText(key, _banded(band, values[key]), faults[key]) for key in keys]
        return Candidate(who, _banded(band, joint[who]), verdict_on([joint[who]], band), own)

    is_unjudged = {who: all(faults[key] for key in own) for who, own in known.items()}
    ranked = [candidate(who) for who in sorted(known, key=lambda c: (is_unjudged[c], -joint[c]))]
    best, verdict = ranked[0], verdict_on(list(joint.values()), band)
    nearest = best.texts[0].name
    unjudged = next((f"{key} {faults[key]}" for key in (name, nearest) if faults[key]), None)
    warnings = _warnings(predictor, {name: text, **texts}, faults) + _conflicts(ranked)
    summary = _summary(name, verdict, ranked, bool(warnings))
    return Comparison(
        name,
        best.probability,
        verdict,
        best.name if verdict == "same author" else None,
        f"Undecided: {unjudged}." if unjudged else summary,
        ranked,
        warnings,
        [] if unjudged else _heaviest(predictor.model.explain(text, texts[nearest])),
    )


def combined(values: Sequence[float]) -> float:
    """One author's texts are far from independent witnesses: their log-odds are averaged."""
    if len(values) < 2:
        return values[0] if values else NO_ANSWER
    return float(sigmoid(_logits(values).mean()))


def verdict_on(values: Sequence[float], band: Calibration) -> Verdict:
    """From each candidate's probability.

    Among many, one may fit by chance. So naming the first takes mean odds that pass the band.
    """
    if all(_banded(band, value) < NO_ANSWER for value in values):
        return "different authors" if len(values) == 1 else "none of these"
    odds = np.exp(_logits(values)).mean()
    among = values[0] if len(values) == 1 else odds / (1 + odds)
    return "same author" if _banded(band, among) > NO_ANSWER else "undecided"


def _logits(values: Sequence[float]) -> np.ndarray:
    return logit(np.array(values)).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)


def _banded(band: Calibration, value: float) -> float:
    return float(band.apply(np.array(value)))


def _all_texts(known: Known) -> dict[str, str]:
    return {key: text for own in known.values() for key, text in own.items()}


def _summary(name: str, verdict: Verdict, ranked: Sequence[Candidate], in_doubt: bool) -> str:
    best, *others = ranked
    sureness = max(best.probability, 1 - best.probability)
    strength = "strong" if sureness >= 0.95 else "moderate" if sureness >= 0.75 else "weak"
    evidence = "some evidence" if in_doubt else f"{strength} evidence"
    both = f"{name} and {best.name}"
    if verdict == "same author":
        return f"Same author: {evidence} that one person wrote {both}."
    if verdict == "different authors":
        return f"Different authors: {evidence} that two people wrote {both}."
    if verdict == "none of these":
        return f"None of these: {evidence} that someone else wrote {name}."
    if best.verdict == "same author":
        return f"Undecided: {best.name} fits, but among {len(ranked)} candidates one may by chance."
    if others:
        return f"Undecided: no candidate clearly wrote {name}, and not all can be ruled out."
    return f"Undecided: the model cannot tell whether one person wrote {both}."


def _warnings(
    predictor: Predictor, texts: Mapping[str, str], faults: Mapping[str, str | None]
) -> list[str]:
    judged = {key: text for key, text in texts.items() if not faults[key]}
    kinds = {
        "cannot be judged": faults,
        "are much shorter too": {
            k: reference.too_short(predictor.about, t) for k, t in judged.items()
        },
        "are unlike them too": {k: reference.unlike(predictor.about, t) for k, t in judged.items()},
    }
    found = reference.doubts(predictor.about, predictor.is_calibrated)
    for kind, remarks in kinds.items():
        own = [f"{key} {remark}" for key, remark in remarks.items() if remark]
        found += own[:_WARNINGS_OF_A_KIND]
        if own[_WARNINGS_OF_A_KIND:]:
            found.append(f"{len(own) - _WARNINGS_OF_A_KIND:,} more of the texts {kind}")
    return found


def _conflicts(ranked: Sequence[Candidate]) -> list[str]:
    best, found = ranked[0], []
    if (fitting := sum(each.verdict == "same author" for each in ranked)) > 1:
        found.append(
            f"{fitting} candidates fit. Unless they are one person, the model cannot tell"
            " authors of such texts apart. See `raypan calibrate`"
        )
    if best.texts[0].probability > NO_ANSWER > min(each.probability for each in best.texts):
        found.append(
            f"the texts of {best.name} count as one author's, but only some of them fit."
            " If they are by several, name each as a candidate"
        )
    return found


def _heaviest(features: Sequence[Feature]) -> list[Feature]:
    ordered = sorted(features, key=lambda each: -abs(each.weight))
    alike = [each for each in ordered if each.weight > 0]
    apart = [each for each in ordered if each.weight < 0]
    return alike[:_FEATURES_EACH_WAY] + apart[:_FEATURES_EACH_WAY]
