"""Did the author of some known texts write this one? Several candidates go to `attribution`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from raypan.analysis import cleanup, decision, population
from raypan.analysis.attribution import Attribution
from raypan.analysis.remarks import ADVICE, Remark, said_once
from raypan.analysis.verdicts import (
    CAUTION,
    LEAST_ODDS,
    Candidate,
    Comparison,
    Comparisons,
    Known,
    KnownText,
    support_in_words,
    top_features,
)
from raypan.core import guards
from raypan.core.guards import Inspection
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER
from raypan.corpus.records import Record
from raypan.utils.errors import UserError
from raypan.utils.pipeline import chunks

Answer = tuple[Comparison, list[Remark]]

_PAIRS_AT_ONCE = 256


@dataclass(frozen=True)
class _CachingPredictor(Predictor):
    """A text is inspected once, for both its scores and its warnings."""

    seen: dict[str, Inspection] = field(default_factory=dict)

    def inspect(self, text: str) -> Inspection:
        if text not in self.seen:
            self.seen[text] = super().inspect(text)
        return self.seen[text]


def compare_each(
    predictor: Predictor, questioned: Mapping[str, str], known: Known, closed: bool = False
) -> Comparisons:
    """With `closed`, the author is surely one of the candidates."""
    if predictor.task.name != "verification":
        raise UserError("this model finds style changes, and cannot compare texts. Use segment")
    if not known or not all(known.values()):
        raise UserError("a comparison takes at least one known text for each candidate")
    if closed and len(known) == 1:
        raise UserError(f"a closed comparison takes two or more candidates, not only {min(known)}")
    questioned, notes = cleanup.repaired(predictor.model, questioned)
    repaired = {who: cleanup.repaired(predictor.model, own) for who, own in known.items()}
    known = {who: own for who, (own, _) in repaired.items()}
    known_notes = [note for _, own in repaired.values() for note in own]
    if len(known) > 1:
        answers = Attribution(predictor, questioned, known, closed).answers()
    else:
        caching = _CachingPredictor(**vars(predictor))
        answers = [_verify(caching, *each, *min(known.items())) for each in questioned.items()]
    results, every, rates = [], [*notes, *known_notes], population.error_rates(predictor)
    for result, remarks in answers:
        own = [note for note in notes if note.text == result.questioned]
        warnings = said_once([*own, *known_notes, *remarks])
        results.append(replace(result, warnings=warnings, error_rates=rates))
        every += remarks
    return Comparisons(results, said_once(every), rates)


def of_scored_pair(
    predictor: Predictor, name: str, text: str, scored: KnownText, other: str
) -> Comparison:
    """For a text and an `other` whose score is known already."""
    known, pairs = {scored.name: other}, {scored.name: (text, other)}
    result, remarks = _answer(predictor, name, text, scored.name, known, [scored], pairs)
    return replace(result, warnings=said_once(remarks))


def _verify(
    predictor: Predictor, name: str, text: str, who: str, known: Mapping[str, str]
) -> Answer:
    pairs, scored = cleanup.pairs_without_shared(text, known), []
    for keys in chunks(list(pairs), _PAIRS_AT_ONCE):
        encoded = predictor.encode([Record(None, pairs[key]) for key in keys])
        scores = predictor.predict(encoded, has_band=False)
        each = scores.values.tolist(), scores.likelihood_ratios().tolist(), scores.reasons
        for key, value, ratio, reason in zip(keys, *each, strict=True):
            scored.append(KnownText(key, value, reason and cleanup.too_much_shared(name), ratio))
    notes = [note for key in pairs for note in cleanup.left_out(key, text, pairs[key][0], name)]
    result, remarks = _answer(predictor, name, text, who, known, scored, pairs)
    return result, notes + remarks


def _answer(
    predictor: Predictor,
    name: str,
    text: str,
    who: str,
    known: Mapping[str, str],
    scored: Sequence[KnownText],
    pairs: Mapping[str, tuple[str, str]],
) -> Answer:
    """From each known text's score before the band, and the pairs as the model read them."""
    seen = {key: predictor.inspect(each) for key, each in {name: text, **known}.items()}
    faults = {key: each.fault for key, each in seen.items()}
    if not faults[name]:
        faults |= {each.name: faults[each.name] or each.reason for each in scored}
    judged = [each for each in scored if not faults[each.name]]
    ratio = decision.combined([each.log10_lr for each in judged])
    probability = decision.probability_of(predictor, judged)
    verdict = decision.verdict_of(probability)

    texts = [replace(each, reason=faults[each.name]) for each in scored]
    texts.sort(key=lambda each: (bool(each.reason), -each.log10_lr))
    texts = [
        replace(each, probability=decision.probability_of(predictor, [each])) for each in texts
    ]
    nearest, remarks = texts[0], _remarks(predictor, seen, faults)
    if nearest.probability > NO_ANSWER > min(each.probability for each in texts):
        words = (
            f"the texts of {who} count as one author's, but only some of them fit."
            " If they are by several, name each as a candidate"
        )
        remarks.append(Remark(None, words))
    unjudged = next((f"{key} {faults[key]}" for key in (name, nearest.name) if faults[key]), None)
    summary = _summary(f"{name} and {who}", probability, ratio)
    if remarks and verdict != "undecided":
        summary += CAUTION
    result = Comparison(
        name,
        probability,
        verdict,
        who if verdict == "same author" else None,
        f"Undecided: {unjudged}." if unjudged else summary,
        [Candidate(who, probability, verdict, texts, ratio)],
        [],
        [] if unjudged else top_features(predictor.model.explain(*pairs[nearest.name])),
        ratio,
    )
    return result, remarks


def _summary(both: str, probability: float, ratio: float) -> str:
    support = support_in_words(ratio)
    if probability > NO_ANSWER:
        return f"Same author: {support} that one person wrote {both}."
    if probability < NO_ANSWER:
        return f"Different authors: {support} that two people wrote {both}."
    if decision.is_decisive(ratio):
        side = "one author" if ratio > 0 else "two authors"
        cause = f"{support} for {side} falls short of what the calibration asks"
    else:
        cause = f"the odds are under {LEAST_ODDS} to 1"
    return f"Undecided: {cause}, so the model cannot tell whether one person wrote {both}."


def _remarks(
    predictor: Predictor, seen: Mapping[str, Inspection], faults: Mapping[str, str | None]
) -> list[Remark]:
    profile = predictor.metadata.profile
    judged = {key: each for key, each in seen.items() if not faults[key]}
    unlike = {
        key: each.remark if predictor.is_guarded else profile.unlike(each.text)
        for key, each in judged.items()
    }
    short = {key: profile.too_short(each.text) for key, each in judged.items()}
    found = [Remark(None, w) for w in predictor.warnings]
    found += [
        Remark(k, words) for own in (faults, short, unlike) for k, words in own.items() if words
    ]
    is_foreign = any(fault == guards.UNKNOWN_SCRIPT for fault in faults.values())
    with_each = np.array([(0, number) for number in range(len(seen))])[1:]
    if guards.doubts_for([each.signs for each in seen.values()], with_each)[:, 0].any():
        found.append(Remark(None, f"the odds already allow for that. {guards.ADVICE}"))
    elif is_foreign or any(unlike.values()):
        found.append(ADVICE)
    return found
