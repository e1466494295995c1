"""Which of several candidates wrote this text, if any of them did?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from raypan.analysis import cleanup
from raypan.analysis.embedded_texts import EmbeddedTexts
from raypan.analysis.leave_one_out import leave_one_out
from raypan.analysis.verdicts import (
    CAUTION,
    NAMED,
    RULED_OUT,
    Candidate,
    Comparison,
    Known,
    KnownText,
    LeaveOneOut,
    Verdict,
    is_decisive,
    shares,
    support_in_words,
    top_features,
)
from raypan.core.calibration import Calibration
from raypan.core.model import Feature
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER, logit, sigmoid
from raypan.text import passages
from raypan.text.languages import LanguageProfile
from raypan.utils.hashing import isin_sorted
from raypan.utils.notices import AnswerCode, Notice, TextCode, percent, said_once

_COPY = 0.5  # A known text that holds this much of the questioned one is a version of it.
_RIVAL = 0.25  # The share at which the second candidate fits too.
_UNLIKELY = 0.05


def attribute(
    predictor: Predictor, questioned: Mapping[str, str], known: Known, closed: bool
) -> list[tuple[Comparison, list[Notice]]]:
    """Return each repaired text's answer with its notices. No answer depends on the other texts.

    The known texts may serve as the reference, so a text is judged without its versions among them.
    """
    shingles = [passages.unique_shingles(text) for own in known.values() for text in own.values()]
    by_copies: dict[tuple[int, ...], dict[str, tuple[str, str]]] = {(): {}}
    for name, text in questioned.items():
        rest, copies = _without_known(text, shingles)
        by_copies.setdefault(copies, {})[name] = text, rest
    answers: dict[str, tuple[Comparison, list[Notice]]] = {}
    trials = None
    for copies, own in by_copies.items():
        attribution = _Attribution(predictor, own, known, closed, copies)
        if not copies:
            trials = attribution.leave_one_out()
        answers |= dict(zip(own, attribution.answers(trials), strict=True))
    return [answers[name] for name in questioned]


class _Attribution:
    """Attributes texts, each given whole and without the known texts' passages.

    The known texts whose rows are in `copies` are versions of them all, and are not read.
    """

    def __init__(
        self,
        predictor: Predictor,
        questioned: Mapping[str, tuple[str, str]],
        known: Known,
        closed: bool,
        copies: Sequence[int],
    ) -> None:
        self._candidates, self._closed, self._copies = list(known), closed, copies
        entries = [(who, name, text) for who, own in known.items() for name, text in own.items()]
        self._authors = np.repeat(np.arange(len(known)), [len(own) for own in known.values()])
        self._works = np.unique([_work(*each[:2]) for each in entries], return_inverse=True)[1]
        self._names = [*(name for _, name, _ in entries), *questioned]
        self._given = [*(text for *_, text in entries), *(text for text, _ in questioned.values())]
        self._count, self._unlikely = len(entries), min(_UNLIKELY, 0.25 / len(known))

        read = ["" if row in copies else text for row, (*_, text) in enumerate(entries)]
        self._texts = cleanup.without_shared(read, self._authors.tolist())
        self._texts += [rest for _, rest in questioned.values()]
        self._embedded = EmbeddedTexts(predictor, self._texts, self._count)
        self._languages = list(map(LanguageProfile.of, self._texts))

    def answers(self, trials: LeaveOneOut | None) -> list[tuple[Comparison, list[Notice]]]:
        """Return each questioned text's answer, with its notices."""
        return [self._answer(row, trials) for row in range(self._count, len(self._names))]

    def _answer(self, row: int, trials: LeaveOneOut | None) -> tuple[Comparison, list[Notice]]:
        name, own_refusal = self._names[row], self._refusal(row)
        refusals = [self._why_unused(each, row) for each in range(self._count)]
        judged = np.flatnonzero([not (own_refusal or refusal) for refusal in refusals])
        texts, ratios = self._weigh(row, judged, refusals)
        *found, outsider = shares(ratios, self._closed).tolist()
        if not len(judged):
            found = [NO_ANSWER] * len(found)
        # Only one of them wrote it, so if two fit well, something else than the author does it.
        is_contested = np.count_nonzero(sigmoid(ratios) >= NAMED) > 1
        ranked = sorted(
            map(self._candidate, self._candidates, found, ratios.tolist(), texts),
            key=lambda each: (-each.probability, -each.log10_lr, each.name),
        )
        if is_contested and ranked[0].verdict == "same author":
            ranked[:2] = (replace(each, verdict="undecided") for each in ranked[:2])
        best, nearest = ranked[0], ranked[0].texts[0]
        verdict: Verdict = "none of these" if outsider >= RULED_OUT else "undecided"
        verdict = "same author" if best.verdict == "same author" else verdict

        notices = [own_refusal.about(name)] if own_refusal else self._shared([*judged, row])
        notices += self._embedded.warnings
        notices += [each.about(self._names[n]) for n, each in enumerate(refusals) if each]
        names = {n: self._names[n] for n in [*judged, row]}
        misfits = self._embedded.misfits(names) if len(judged) else []
        notices += misfits
        in_doubt = bool(self._embedded.warnings or misfits) or any(
            each.texts[0].reason for each in ranked
        )
        summary = _summary(name, verdict, ranked, outsider, in_doubt)
        if not len(judged):
            unjudged = (
                f"{name} {own_refusal}" if own_refusal else f"{nearest.name} {nearest.reason}"
            )
            summary = f"Undecided: {unjudged}."
        elif misfits or (verdict == "undecided" and not self._embedded.has_users_reference):
            notices.append(AnswerCode.ADVICE())
        result = Comparison(
            name,
            best.probability,
            verdict,
            best.name if verdict == "same author" else None,
            summary,
            ranked,
            said_once(notices),
            [] if nearest.reason else self._features(row, self._names.index(nearest.name)),
            best.log10_lr,
            outsider if len(judged) else None,
            self._closed,
            trials,
        )
        return result, notices

    def _weigh(
        self, row: int, judged: np.ndarray, refusals: Sequence[Notice | None]
    ) -> tuple[list[list[KnownText]], np.ndarray]:
        """Return each candidate's texts, the nearest first, and its log likelihood ratio."""
        values, pair_ratios = np.full(self._count, NO_ANSWER), np.zeros(self._count)
        ratios = np.zeros(len(self._candidates))
        if len(judged):
            scores = self._embedded.scores(np.column_stack([np.full_like(judged, row), judged]))
            band = self._embedded.predictor.calibration.band
            values[judged] = Calibration(band=band).apply(scores.values)
            pair_ratios[judged], authors = scores.likelihood_ratios(), self._authors[judged]
            present = np.unique(authors)
            groups = [judged[authors == each].tolist() for each in present]
            ratios[present] = self._embedded.candidate_ratios([row] * len(groups), groups)
        texts: list[list[KnownText]] = [[] for _ in self._candidates]
        for n in np.lexsort([-pair_ratios, np.array(refusals, bool)]).tolist():
            reason = str(refusals[n]) if refusals[n] else None
            own = KnownText(self._names[n], values[n].item(), reason, pair_ratios[n].item())
            texts[self._authors[n]].append(own)
        return texts, ratios

    def _candidate(
        self, name: str, share: float, ratio: float, texts: list[KnownText]
    ) -> Candidate:
        """Among many candidates a small share is no evidence, and nor is having no usable text."""
        verdict: Verdict = "undecided"
        log10_lr = ratio / float(np.log(10))
        is_strong = self._closed or is_decisive(log10_lr)
        if not texts[0].reason and share >= NAMED:
            verdict = "same author"
        elif not texts[0].reason and is_strong and share < self._unlikely:
            verdict = "different authors"
        return Candidate(name, share, verdict, texts, log10_lr)

    def _features(self, *rows: int) -> list[Feature]:
        first, second = (self._embedded.inspections[row] for row in rows)
        if first.refusal or second.refusal:
            return []
        return top_features(self._embedded.predictor.model.explain(first.text, second.text))

    def _refusal(self, row: int) -> Notice | None:
        refusal = self._embedded.refusals[row]
        if refusal and 2 * len(self._texts[row]) < len(self._given[row]):
            return TextCode.TOO_MUCH_SHARED(other="the known texts")
        return refusal

    def _why_unused(self, known: int, row: int) -> Notice | None:
        if known in self._copies:
            return TextCode.TOO_MUCH_SHARED(other=self._names[row])
        if (refusal := self._refusal(known)) or self._embedded.refusals[row]:
            return refusal
        return self._languages[known].mismatch(self._languages[row], self._names[row])

    def _shared(self, rows: Sequence[int]) -> list[Notice]:
        own = ((self._names[row], self._given[row], self._texts[row]) for row in rows)
        return [notice for each in own for notice in cleanup.left_out(*each, "the known texts")]

    def leave_one_out(self) -> LeaveOneOut | None:
        """Return how the known texts fare when each is questioned."""
        rows = np.flatnonzero([not refusal for refusal in self._embedded.refusals[: self._count]])
        authors, works = self._authors[rows], self._works[rows]
        return leave_one_out(self._embedded, rows, authors, works, self._closed)


def _work(candidate: str, name: str) -> str:
    """A text is one work, unless it is in a folder inside its candidate's."""
    is_inside = name.startswith(f"{candidate}/")
    return f"{candidate}\n{name[len(candidate) + 1 :].split('/')[0] if is_inside else name}"


def _without_known(text: str, known: Sequence[np.ndarray]) -> tuple[str, tuple[int, ...]]:
    """Return the text without the known texts' passages, and those that are versions of it."""
    own = passages.unique_shingles(text)
    shared = [own[isin_sorted(own, theirs)] for theirs in known]
    copies = tuple(row for row, each in enumerate(shared) if len(each) > _COPY * len(own))
    rest = [each for row, each in enumerate(shared) if row not in copies]
    return cleanup.without(text, np.unique(np.concatenate([own[:0], *rest]))), copies


def _summary(
    name: str, verdict: Verdict, ranked: Sequence[Candidate], outsider: float, in_doubt: bool
) -> str:
    best, second = ranked[:2]
    caution = CAUTION if in_doubt else ""
    if verdict == "same author":
        against_rest = (logit(np.array(best.probability)) + np.log(len(ranked) - 1)) / np.log(10)
        support = support_in_words(best.log10_lr if outsider else float(against_rest))
        premise = "" if outsider else ", if one of the candidates wrote it"
        claim = f"{name} is by the author of {best.name}{premise}"
        return f"Same author: {support} that {claim}.{caution}"
    if verdict == "none of these":
        support = support_in_words(float(logit(np.array(outsider)) / np.log(10)))
        return f"None of these: {support} that someone else wrote {name}.{caution}"
    is_rival = second.probability >= _RIVAL or best.probability >= NAMED
    if is_rival and not (best.texts[0].reason or second.texts[0].reason):
        return f"Undecided: {best.name} fits, but so does {second.name}."
    if outsider > best.probability or best.texts[0].reason:
        return f"Undecided: no candidate clearly wrote {name}, and not all can be ruled out."
    share = percent(best.probability)
    return f"Undecided: {best.name} fits {name} best, but {share} is too little to name an author."
