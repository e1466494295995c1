"""Did the author of some known texts write this one?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from raypan.core import data_profile, guards
from raypan.core.calibration import Calibration
from raypan.core.guards import Inspection
from raypan.core.model import Feature, Model
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER, logit, sigmoid
from raypan.core.text import passages
from raypan.core.text.repairs import repair
from raypan.core.text.traits import is_table
from raypan.corpus.reading.fields import as_text
from raypan.corpus.records import Record
from raypan.scoring.questions.prose import unwrapped
from raypan.utils.errors import UserError
from raypan.utils.hashing import isin_sorted
from raypan.utils.pipeline import chunks

Verdict = Literal["same author", "different authors", "none of these", "undecided"]
Known = Mapping[str, Mapping[str, str]]  # Each candidate's texts, by name.

_LARGEST_LOGIT = 15  # One text's 0 or 1 must not outvote all the others.
_PAIRS_AT_ONCE = 256
_FEATURES_EACH_WAY = 10
_WARNINGS_OF_A_KIND = 3
_LEAST_ODDS_RATIO = 3  # To be named, a candidate needs this many times the odds of the next.
_TOO_MUCH_SHARED = "shares so much with {} that too little is left to compare"
_LEAST_SHARED = 0.01  # Of either text. A smaller share is a stock phrase, and is kept.


@dataclass(frozen=True)
class KnownText:
    name: str
    probability: float
    reason: str | None  # Why the model could not judge it.
    log10_lr: float = 0.0


@dataclass(frozen=True)
class Candidate:
    name: str
    probability: float  # That this author wrote the questioned text, whatever the others did.
    verdict: Verdict
    texts: Sequence[KnownText]  # The nearest first.
    log10_lr: float = 0.0  # The mean of the texts'.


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
    log10_lr: float = 0.0  # The first candidate's likelihood ratio, also inside the band.


def compare(predictor: Predictor, name: str, text: str, known: Known) -> Comparison:
    if predictor.task.name != "verification":
        raise UserError("this model finds style changes, and cannot compare texts. Use segment")
    if not known or not all(known.values()):
        raise UserError("a comparison takes at least one known text for each candidate")
    own, notes = _repaired(predictor.model, {name: text})
    texts, more = _repaired(predictor.model, _all_texts(known))
    pairs, scored = _without_shared(own[name], texts), {}
    for keys in chunks(list(pairs), _PAIRS_AT_ONCE):
        encoded = predictor.encode([Record(None, pairs[key]) for key in keys])
        scores = predictor.predict(encoded, has_band=False)
        each = scores.values.tolist(), scores.likelihood_ratios().tolist(), scores.reasons
        for key, value, ratio, reason in zip(keys, *each, strict=True):
            scored[key] = KnownText(key, value, reason and _TOO_MUCH_SHARED.format(name), ratio)
    left_out = [
        f"{key} shares {shared:,} characters of text with {name}, which were left out"
        for key, (rest, _) in pairs.items()
        if (shared := len(own[name]) - len(rest))
    ]
    known = {who: {key: texts[key] for key in keys} for who, keys in known.items()}
    result = from_scores(predictor, name, own[name], known, scored, pairs)
    notes = _capped(left_out, "share passages too") + _capped(notes + more, "were repaired too")
    return replace(result, warnings=[*notes, *result.warnings])


def from_scores(
    predictor: Predictor,
    name: str,
    text: str,
    known: Known,
    scored: Mapping[str, KnownText],
    pairs: Mapping[str, tuple[str, str]] | None = None,
) -> Comparison:
    """From each known text's score before the band, and the pairs as the model read them."""
    texts, band = _all_texts(known), Calibration(band=predictor.calibration.band)
    seen = {key: predictor.inspect(each) for key, each in {name: text, **texts}.items()}
    faults = {key: each.fault for key, each in seen.items()}
    if not faults[name]:
        faults |= {key: faults[key] or scored[key].reason for key in texts}
    judged = {who: [scored[key] for key in own if not faults[key]] for who, own in known.items()}
    joint = {who: combined([each.probability for each in own]) for who, own in judged.items()}

    def candidate(who: str) -> Candidate:
        own = [replace(scored[key], reason=faults[key]) for key in known[who]]
        own.sort(key=lambda each: (bool(each.reason), -each.probability, -each.log10_lr))
        own = [replace(each, probability=_banded(band, each.probability)) for each in own]
        ratio = float(np.mean([each.log10_lr for each in judged[who]] or 0))
        return Candidate(who, _banded(band, joint[who]), verdict_on([joint[who]], band), own, ratio)

    ranked = list(map(candidate, known))
    ranked.sort(key=lambda each: (not judged[each.name], -joint[each.name], -each.log10_lr))
    best, verdict = ranked[0], verdict_on(list(joint.values()), band)
    nearest = best.texts[0].name
    unjudged = next((f"{key} {faults[key]}" for key in (name, nearest) if faults[key]), None)
    warnings = _warnings(predictor, seen, faults) + _conflicts(ranked)
    summary = _summary(name, verdict, ranked, bool(warnings))
    read = pairs[nearest] if pairs else (text, texts[nearest])
    return Comparison(
        name,
        best.probability,
        verdict,
        best.name if verdict == "same author" else None,
        f"Undecided: {unjudged}." if unjudged else summary,
        ranked,
        warnings,
        [] if unjudged else _top_features(predictor.model.explain(*read)),
        best.log10_lr,
    )


def combined(values: Sequence[float]) -> float:
    """One author's texts are not independent evidence, so their log-odds are averaged."""
    if len(values) < 2:
        return values[0] if values else NO_ANSWER
    return float(sigmoid(_logits(values).mean()))


def verdict_on(values: Sequence[float], band: Calibration) -> Verdict:
    """The verdict, from each candidate's probability.

    Among many candidates, one may fit by chance. So the best is named only if the mean of all the
    odds is above the band, and its own odds are well above those of the second.
    """
    if all(_banded(band, value) < NO_ANSWER for value in values):
        return "different authors" if len(values) == 1 else "none of these"
    odds = np.sort(np.exp(_logits(values)))
    if len(odds) > 1 and odds[-1] < _LEAST_ODDS_RATIO * odds[-2]:
        return "undecided"
    among = values[0] if len(values) == 1 else odds.mean() / (1 + odds.mean())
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
    if others and others[0].verdict == "same author":
        return f"Undecided: {best.name} fits, but so does {others[0].name}."
    if best.verdict == "same author":
        return f"Undecided: {best.name} fits, but among {len(ranked)} candidates one may by chance."
    if others:
        return f"Undecided: no candidate clearly wrote {name}, and not all can be ruled out."
    return f"Undecided: the model cannot tell whether one person wrote {both}."


def _warnings(
    predictor: Predictor, seen: Mapping[str, Inspection], faults: Mapping[str, str | None]
) -> list[str]:
    about, judged = predictor.about, {key: each for key, each in seen.items() if not faults[key]}
    unlike = {
        key: each.remark if predictor.is_guarded else data_profile.unlike(about, each.text)
        for key, each in judged.items()
    }
    short = {key: data_profile.too_short(about, each.text) for key, each in judged.items()}
    kinds = {
        "cannot be judged": faults,
        "are much shorter too": short,
        "are unlike them too": unlike,
    }
    found = data_profile.model_warnings(about, predictor.is_calibrated)
    for kind, remarks in kinds.items():
        found += _capped([f"{key} {remark}" for key, remark in remarks.items() if remark], kind)
    is_foreign = any(fault == guards.UNKNOWN_SCRIPT for fault in faults.values())
    with_each = np.array([(0, number) for number in range(len(seen))])[1:]
    if guards.doubts_for([each.distance for each in seen.values()], with_each).any():
        found.append(f"the probability was therefore moved toward 0.5. {guards.ADVICE}")
    elif is_foreign or any(unlike.values()):
        found.append(guards.ADVICE[0].lower() + guards.ADVICE[1:])
    return found


def _capped(warnings: list[str], kind: str) -> list[str]:
    more = len(warnings) - _WARNINGS_OF_A_KIND
    return warnings[:_WARNINGS_OF_A_KIND] + [f"{more:,} more of the texts {kind}"] * (more > 0)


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


def _top_features(features: Sequence[Feature]) -> list[Feature]:
    ordered = sorted(features, key=lambda each: -abs(each.weight))
    alike = [each for each in ordered if each.weight > 0]
    apart = [each for each in ordered if each.weight < 0]
    return alike[:_FEATURES_EACH_WAY] + apart[:_FEATURES_EACH_WAY]


def _repaired(model: Model, texts: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Each text repaired and unwrapped, with notes for the user. Tables are kept, to be refused."""
    found, notes = {}, list[str]()
    for name, text in texts.items():
        text, repairs = repair(as_text(text, "text"), model.familiar_traits)
        notes += (f"{name} {each.note}" for each in repairs if each.note)
        own = model.repair(text)
        if len(own) < len(text):
            notes.append(f"{name} shares passages with the reference texts, which were left out")
        found[name] = own if is_table(own) else unwrapped(own)
    return found, notes


def _without_shared(text: str, others: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """The questioned text with each known one, without the passages that those two share."""
    own, pairs = passages.unique_shingles(text), {}
    for name, other in others.items():
        theirs = passages.unique_shingles(other)
        shared = theirs[isin_sorted(theirs, own)]
        first, second = (passages.without(each, shared) for each in (text, other))
        kept = min(len(a) / (len(b) or 1) for a, b in ((first, text), (second, other)))
        if 1 - kept < _LEAST_SHARED:
            first, second = text, other
        pairs[name] = first, second
    return pairs
