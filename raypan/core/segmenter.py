"""A style-change model that judges a whole document, and what it finds."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raypan.core.model import Model
from raypan.core.scores import NO_ANSWER, Scores
from raypan.corpus.records import Record
from raypan.utils.notices import Notice

COEFFICIENTS = "coefficients.json"  # The file of a segmenter's fitted numbers.


@dataclass(frozen=True)
class Passage:
    """A stretch of a document by one hand.

    Its ends count characters of the paragraphs, joined by one line end each.
    """

    start: int
    end: int
    hand: int  # From 1, in the order of appearance.


@dataclass(frozen=True)
class Evidence:
    """A document's score, and what scores are usual.

    Scores are measured from the threshold, so one above zero means more than one author.
    """

    score: float
    false_alarm_rate: float
    one_author: tuple[float, float]  # Nine in ten documents of that sort score between these.
    two_authors: tuple[float, float]
    reference_texts: int = 0  # Those that set the threshold.


@dataclass(frozen=True)
class Finding:
    values: np.ndarray  # One for each boundary between paragraphs.
    reason: str | None = None  # Why there is no verdict, worded to follow the document's name.
    evidence: Evidence | None = None
    passages: Sequence[Passage] = ()
    warnings: Sequence[Notice] = ()
    parts: Sequence[Passage] = ()  # Without a verdict, those that differ. One hand may have all.

    @classmethod
    def undecided(cls, paragraphs: Sequence[str], reason: str) -> "Finding":
        return cls(np.full(len(paragraphs) - 1, NO_ANSWER), reason)


@dataclass(frozen=True)
class DocumentScores(Scores):
    findings: Sequence[Finding] = ()


class Segmenter(Model):
    @abstractmethod
    def find(self, paragraphs: Sequence[str]) -> Finding:
        """Find whether a document has more than one author, and where."""

    @abstractmethod
    def nearness(self, known: str, parts: Sequence[str]) -> np.ndarray:
        """Score how near each part is to a known text.

        The gap between two parts is the base-ten log of the odds on which one is the known
        author's.
        """

    def predict(self, encoded: Sequence[Record]) -> np.ndarray:
        return np.concatenate([self.find(each.texts).values for each in encoded])
