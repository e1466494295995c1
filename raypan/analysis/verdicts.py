"""What `compare` answers, and the odds that a verdict takes. The fields are the JSON's keys."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from raypan.analysis.provenance import Provenance
from raypan.core.metadata import PopulationTrials
from raypan.core.model import Feature

Verdict = Literal["same author", "different authors", "none of these", "undecided"]
Known = Mapping[str, Mapping[str, str]]  # Each candidate's texts, by name.

LEAST_ODDS = 3  # To 1, either way. With one candidate, a weaker likelihood ratio is undecided.
NAMED, RULED_OUT = 0.9, 0.8  # The share that a candidate needs for a verdict, and "none of these".
SCALE = "ENFSI Guideline for Evaluative Reporting in Forensic Science (2015)"
CAUTION = " Read the warnings before you rely on it."  # Follows a summary that they cast doubt on.

_LEAST_SUPPORT = math.log10(2)
_STRENGTHS = (  # Each with its highest likelihood ratio, as a base-ten log.
    (1, "weak"),
    (2, "moderate"),
    (3, "moderately strong"),
    (4, "strong"),
    (6, "very strong"),
    (math.inf, "extremely strong"),
)
_FEATURES_EACH_WAY = 10


@dataclass(frozen=True)
class KnownText:
    """What the model says of this text and the questioned one, as a pair."""

    name: str
    probability: float
    reason: str | None  # Why it could not be judged.
    log10_lr: float = 0.0


@dataclass(frozen=True)
class Candidate:
    """One possible author, and what the known texts say."""

    name: str
    probability: float  # That this author wrote the questioned text. Among several, it is a share.
    verdict: Verdict
    texts: Sequence[KnownText]  # The nearest first.
    log10_lr: float = 0.0  # For this author, against somebody who is not a candidate.


@dataclass(frozen=True)
class LeaveOneOut:
    """How the known texts fared when each was questioned, with its work left out."""

    texts: int
    ranked_first: int  # For how many the true author was.
    named: int
    wrongly_named: int
    named_when_absent: int | None  # With the author left out too, which takes three candidates.
    right_shares: Sequence[int]  # A histogram of the true author's shares, in ten bins.
    wrong_shares: Sequence[int]  # And of the best wrong candidate's.


@dataclass(frozen=True)
class Outcomes:
    """The verdicts on pairs of one kind, whose truth is known."""

    pairs: int
    right: int
    undecided: int
    wrong: int
    error_rate: float  # The share of all the pairs that got the wrong verdict.

    @classmethod
    def of(cls, for_truth: Sequence[float]) -> Self:
        """Count the verdicts that follow from log10 likelihood ratios in favour of the truth."""
        decided = list(filter(is_decisive, for_truth))
        pairs, wrong = len(for_truth), sum(each < 0 for each in decided)
        return cls(pairs, len(decided) - wrong, pairs - len(decided), wrong, wrong / pairs)


@dataclass(frozen=True)
class ErrorRates:
    """How the model fares on pairs of the reference's own texts."""

    authors: int
    same: Outcomes  # For the pairs by one author.
    different: Outcomes

    @classmethod
    def of(cls, trials: PopulationTrials | None) -> Self | None:
        """Return the error rates of a model's trials, if it has pairs of both kinds."""
        if not (trials and trials.same and trials.different):
            return None
        against = [-each for each in trials.different]
        return cls(trials.authors, Outcomes.of(trials.same), Outcomes.of(against))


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
    log10_lr: float = 0.0  # The first candidate's likelihood ratio, also if it is undecided.
    none_of_these: float | None = None  # Its share, where several candidates have shares.
    closed: bool = False
    leave_one_out: LeaveOneOut | None = None
    error_rates: ErrorRates | None = None
    provenance: Provenance | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Comparisons:
    """The answers for several questioned texts, with all their warnings, each said once."""

    comparisons: Sequence[Comparison]
    warnings: Sequence[str]
    error_rates: ErrorRates | None = None
    provenance: Provenance | None = field(default=None, compare=False)

    def only(self) -> Comparison:
        """Return the answer for the one questioned text, with these warnings and provenance."""
        (result,) = self.comparisons
        return replace(result, warnings=self.warnings, provenance=self.provenance)


def is_decisive(log10_lr: float) -> bool:
    """Return whether the odds are at least `LEAST_ODDS` to 1, either way."""
    return abs(log10_lr) >= math.log10(LEAST_ODDS)


def shares(ratios: np.ndarray, closed: bool) -> np.ndarray:
    """Return each candidate's share of the probability, from natural logs of likelihood ratios.

    The last is for "none of these". Beforehand it is as likely as all the candidates together.
    """
    outsider = -np.inf if closed else np.log(len(ratios))
    weights = np.r_[ratios, outsider]
    weights = np.exp(weights - weights.max())
    return np.asarray(weights / weights.sum())


def support_in_words(log10_lr: float) -> str:
    """Return the strength of a likelihood ratio on `SCALE`, whichever proposition it favours."""
    if abs(log10_lr) < _LEAST_SUPPORT:
        return "no support"
    return f"{next(words for top, words in _STRENGTHS if abs(log10_lr) <= top)} support"


def top_features(features: Sequence[Feature]) -> list[Feature]:
    """Return the weightiest features for one author, and then those against."""
    ordered = sorted(features, key=lambda each: -abs(each.weight))
    alike = [each for each in ordered if each.weight > 0]
    apart = [each for each in ordered if each.weight < 0]
    return alike[:_FEATURES_EACH_WAY] + apart[:_FEATURES_EACH_WAY]
