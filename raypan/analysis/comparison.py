"""Did the author of some known texts write this one? Several candidates go to `attribution`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from raypan.analysis import cleanup
from raypan.analysis.attribution import attribute
from raypan.analysis.provenance import Propositions, prior_basis
from raypan.analysis.questions import LoadedModel, Question
from raypan.analysis.verdicts import (
    CAUTION,
    LEAST_ODDS,
    SCALE,
    Candidate,
    Comparison,
    Comparisons,
    ErrorRates,
    Known,
    KnownText,
    Verdict,
    is_decisive,
    support_in_words,
    top_features,
)
from raypan.core import catalog, guards
from raypan.core.calibration import Calibration
from raypan.core.guards import Inspection
from raypan.core.predictor import Embeddings, Predictor
from raypan.core.scores import NO_ANSWER, logit, sigmoid
from raypan.utils.errors import UserError
from raypan.utils.notices import AnswerCode, Notice, TextCode, said_once

Answer = tuple[Comparison, list[Notice]]

_LARGEST_RATIO = 6.5  # As a base-ten log. One text's certainty must not outvote all the others.


def ask(
    question: Question, model: LoadedModel, texts: Mapping[str, str], known: Known, closed: bool
) -> Comparisons:
    """Answer as `compare_each` does, with the question's record."""
    results = compare_each(model.predictor, texts, known, closed)
    return question.recorded(results, _propositions(model.predictor, results), model)


def compare_each(
    predictor: Predictor, questioned: Mapping[str, str], known: Known, closed: bool = False
) -> Comparisons:
    """Compare each questioned text with the candidates. With `closed`, one of those wrote it."""
    catalog.check_task(predictor.task.name, "verification", advice="Use segment")
    if not known or not all(known.values()):
        raise UserError("a comparison takes at least one known text for each candidate")
    if closed and len(known) == 1:
        raise UserError(f"a closed comparison takes two or more candidates, not only {min(known)}")
    questioned, repairs = cleanup.repaired(predictor.model, questioned)
    repaired = {who: cleanup.repaired(predictor.model, own) for who, own in known.items()}
    known = {who: own for who, (own, _) in repaired.items()}
    known_repairs = [notice for _, own in repaired.values() for notice in own]
    if len(known) > 1:
        answers = attribute(predictor, questioned, known, closed)
    else:
        answers = _verify(predictor, questioned, *min(known.items()))
    results, every = [], [*repairs, *known_repairs]
    rates = ErrorRates.of(predictor.metadata.population)
    for result, notices in answers:
        own = [each for each in repairs if each.subject == result.questioned]
        warnings = said_once([*own, *known_repairs, *notices])
        results.append(replace(result, warnings=warnings, error_rates=rates))
        every += notices
    return Comparisons(results, said_once(every), rates)


def of_scored_pair(
    predictor: Predictor, name: str, text: str, scored: KnownText, other: str
) -> Comparison:
    """Return the comparison of a text with an `other`, whose score is known already."""
    seen = {name: predictor.inspect(text), scored.name: predictor.inspect(other)}
    pairs = {scored.name: (text, other)}
    result, notices = _answer(predictor, name, scored.name, seen, [scored], pairs)
    return replace(result, warnings=said_once(notices))


def _probability(predictor: Predictor, texts: Sequence[KnownText]) -> float:
    """Return the probability of one author, from these texts' ratio and the model's prior.

    It is exactly 0.5 if the odds are too weak, if the model gives no answer, or if the prior
    outweighs the ratio. So it never points another way than the ratio does.
    """
    ratio = combined([each.log10_lr for each in texts])
    if not is_decisive(ratio) or all(each.probability == NO_ANSWER for each in texts):
        return NO_ANSWER
    posterior = sigmoid(logit(np.array(predictor.prior)) + ratio * np.log(10))
    value = float(Calibration(band=predictor.calibration.band).apply(posterior))
    return value if (value > NO_ANSWER) == (ratio > 0) else NO_ANSWER


def combined(ratios: Sequence[float]) -> float:
    """Average the log ratios of one author's texts, which are not independent evidence."""
    if len(ratios) < 2:
        return ratios[0] if ratios else 0.0
    return float(np.clip(ratios, -_LARGEST_RATIO, _LARGEST_RATIO).mean())


def _propositions(predictor: Predictor, results: Comparisons) -> Propositions:
    result, *others = results.comparisons
    text = "the questioned text" if others else result.questioned
    count = len(result.candidates)
    who = f"A given one of the {count:,} candidates"
    if count == 1:
        who, other = f"The author of {result.candidates[0].name}", "Someone else"
        prior, basis = predictor.prior, prior_basis(predictor, "pairs by one author")
    elif result.closed:
        other, prior = "Another candidate", 1 / count
        basis = "The candidates are taken to be equally likely, and nobody else to be possible."
    else:
        other, prior = "Someone who is not a candidate", 0.5 / count
        basis = "The candidates share one half equally, and the alternative has the other half."
    return Propositions([f"{who} wrote {text}.", f"{other} wrote {text}."], prior, basis, SCALE)


def _verify(
    predictor: Predictor, questioned: Mapping[str, str], who: str, known: Mapping[str, str]
) -> list[Answer]:
    """Judge each questioned text against one author's texts, which are embedded only once."""
    authors = [predictor.inspect(text, is_repaired=True) for text in known.values()]
    vectors, answers = predictor.embed(authors).vectors, []
    for name, text in questioned.items():
        # A pair that shares passages is read without them, as two more texts.
        pairs = cleanup.pairs_without_shared(text, known)
        others = list(dict.fromkeys([text, *(each for pair in pairs.values() for each in pair)]))
        rows = {each.text: row for row, each in enumerate(authors)}
        new = [predictor.inspect(each, is_repaired=True) for each in others if each not in rows]
        rows |= {each.text: row for row, each in enumerate(new, len(authors))}
        inspections = [*authors, *new]
        embeddings = Embeddings.of(inspections, [vectors, predictor.embed(new).vectors])
        places = np.array([[rows[each] for each in pair] for pair in pairs.values()])
        scores = predictor.score_pairs(embeddings, places, has_band=False)
        figures = scores.values.tolist(), scores.reasons, scores.likelihood_ratios().tolist()
        scored = list(map(KnownText, known, *figures))
        seen = {key: inspections[rows[each]] for key, each in {name: text, **known}.items()}
        result, notices = _answer(predictor, name, who, seen, scored, pairs)
        shared = [n for key in pairs for n in cleanup.left_out(key, text, pairs[key][0], name)]
        answers.append((result, shared + notices))
    return answers


def _answer(
    predictor: Predictor,
    name: str,
    who: str,
    seen: Mapping[str, Inspection],
    scored: Sequence[KnownText],
    pairs: Mapping[str, tuple[str, str]],
) -> Answer:
    """Answer from each known text's score before the band, and the pairs as the model read them."""
    refusals = {key: each.refusal for key, each in seen.items()}
    for each in scored:
        # If each text can be judged alone, what the two share is why their pair has no score.
        if each.reason and not (refusals[name] or refusals[each.name]):
            refusals[each.name] = TextCode.TOO_MUCH_SHARED(other=name)
    reasons = {key: each.words for key, each in refusals.items() if each}
    judged = [each for each in scored if each.name not in reasons]
    ratio = combined([each.log10_lr for each in judged])
    probability = _probability(predictor, judged)
    verdict, summary = _verdict(f"{name} and {who}", probability, ratio)

    texts = [
        replace(each, probability=_probability(predictor, [each]), reason=reasons.get(each.name))
        for each in scored
    ]
    texts.sort(key=lambda each: (bool(each.reason), -each.log10_lr))
    nearest, notices = texts[0], _notices(predictor, seen, refusals)
    if nearest.probability > NO_ANSWER > min(each.probability for each in texts):
        notices.append(AnswerCode.MIXED_CANDIDATE(candidate=who))
    unjudged = next((key for key in (name, nearest.name) if key in reasons), None)
    if unjudged:
        summary = f"Undecided: {unjudged} {reasons[unjudged]}."
    elif notices and verdict != "undecided":
        summary += CAUTION
    result = Comparison(
        name,
        probability,
        verdict,
        who if verdict == "same author" else None,
        summary,
        [Candidate(who, probability, verdict, texts, ratio)],
        [],
        [] if unjudged else top_features(predictor.model.explain(*pairs[nearest.name])),
        ratio,
    )
    return result, notices


def _verdict(both: str, probability: float, ratio: float) -> tuple[Verdict, str]:
    """Return the verdict and its summary."""
    support = support_in_words(ratio)
    if probability > NO_ANSWER:
        return "same author", f"Same author: {support} that one person wrote {both}."
    if probability < NO_ANSWER:
        return "different authors", f"Different authors: {support} that two people wrote {both}."
    if is_decisive(ratio):
        side = "one author" if ratio > 0 else "two authors"
        cause = f"{support} for {side} falls short of what the calibration asks"
    else:
        cause = f"the odds are under {LEAST_ODDS} to 1"
    summary = f"Undecided: {cause}, so the model cannot tell whether one person wrote {both}."
    return "undecided", summary


def _notices(
    predictor: Predictor, seen: Mapping[str, Inspection], refusals: Mapping[str, Notice | None]
) -> list[Notice]:
    profile = predictor.metadata.profile
    judged = {key: each for key, each in seen.items() if not refusals[key]}
    unlike = {
        key: each.warning if predictor.is_guarded else profile.unlike(each.text)
        for key, each in judged.items()
    }
    short = {key: profile.too_short(each.text) for key, each in judged.items()}
    found = predictor.warnings
    found += [each.about(k) for own in (refusals, short, unlike) for k, each in own.items() if each]
    is_foreign = any(each.code is TextCode.UNKNOWN_SCRIPT for each in found)
    with_each = np.array([(0, number) for number in range(len(seen))])[1:]
    if guards.doubts_for([each.signs for each in seen.values()], with_each)[:, 0].any():
        found.append(AnswerCode.ODDS_HELD_BACK())
    elif is_foreign or any(unlike.values()):
        found.append(AnswerCode.ADVICE())
    return found
