"""What training, scoring and evaluation know of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from raypan.calibration import Calibration, logit
from raypan.corpus import stored
from raypan.corpus.corpus import Corpus, Prepared
from raypan.corpus.fields import Row
from raypan.corpus.inventory import NotRead
from raypan.corpus.parts import joined
from raypan.corpus.records import Record, Source
from raypan.corpus.staging import Stager
from raypan.errors import UserError
from raypan.settings import Calibrate, Split
from raypan.storage import Uri

if TYPE_CHECKING:
    from raypan.predictor import Predictor

Reference = Source | Iterable[tuple[str, str | None]]  # Texts, each with its author if known.


@dataclass(frozen=True)
class Scores:
    """A probability for each label's place, and for each record why it has no answer, or None."""

    values: np.ndarray
    reasons: Sequence[str | None]
    threshold: float = 0.5
    log10_lr: np.ndarray | None = None  # The likelihood ratios, which no band flattens.
    doubted: int = 0  # The records whose odds were capped, as unlike the model's texts.

    def likelihood_ratios(self) -> np.ndarray:
        """In base-ten logs. Plain probabilities are taken to assume even prior odds."""
        return logit(self.values) / np.log(10) if self.log10_lr is None else self.log10_lr

    def __getitem__(self, labels: np.ndarray) -> "Scores":
        ratios = None if self.log10_lr is None else self.log10_lr[labels]
        return Scores(self.values[labels], (), self.threshold, ratios)


class Task(ABC):
    name: str
    unit: str  # What its records are called.
    headline: str  # The measure that picks the best checkpoint.
    splits: tuple[str, ...]
    answer_schema: pa.Schema
    pan_names: tuple[str, ...] = ()  # The files that `write_pan` writes for any input.
    asks_of_pairs = False  # Whether a record is two texts, with a likelihood ratio for one author.

    def prepare(self, source: Source, stager: Stager, labelled: bool) -> Prepared:
        """Read and check an input, unless it is a prepared corpus."""
        found = stored.find(source.uri, self.name, labelled)
        prepared = self.stage(source, stager, labelled) if found is None else found
        prepared.account.warn(source.uri)
        return prepared

    @abstractmethod
    def stage(self, source: Source, stager: Stager, labelled: bool) -> Prepared:
        """Read and check one of the task's own formats."""

    @abstractmethod
    def deliveries(self, files: Sequence[str]) -> dict[str, list[str]]:
        """Of the files below a folder: each file or folder that is an input, with its files."""

    def why_not_delivered(self, name: str) -> NotRead:
        """For a file that is in none of the `deliveries`."""
        return NotRead(name, f"holds no {self.unit}")

    @abstractmethod
    def parse(self, row: Row) -> Record:
        """A record from one row of a data frame."""

    def with_problems(self, corpus: Corpus, count: int | None, seed: int) -> Corpus:
        """Make labelled records, for a corpus that came without any."""
        return corpus

    @abstractmethod
    def split(self, corpus: Corpus, split: Split, seed: int) -> tuple[Corpus, Corpus]:
        """The training side and the held-out side."""

    @abstractmethod
    def measures(
        self, labels: np.ndarray, scores: Scores, weights: np.ndarray | None = None
    ) -> dict[str, float]:
        """PAN's measures. A weight counts its label that many times."""

    @abstractmethod
    def clusters(self, records: pa.Table) -> np.ndarray:
        """For each label, the numbers of the two sources of chance that it shares with others."""

    @abstractmethod
    def calibrate(self, labels: np.ndarray, raw: np.ndarray, settings: Calibrate) -> Calibration:
        """Fit on a model's uncalibrated probabilities."""

    def adapt(self, predictor: "Predictor", reference: Reference) -> "Predictor":
        """A model that judges against these texts, which need no labels."""
        raise UserError(f"a {self.name} model cannot be adapted to reference texts")

    @abstractmethod
    def answers(self, records: pa.Table, scores: Scores) -> pa.Table:
        """A row of `answer_schema` for each record."""

    def flattened(self, answers: pa.Table) -> pa.Table:
        """With one value in each cell, for a spreadsheet."""
        return answers

    @abstractmethod
    def write_pan(self, tables: Iterable[pa.Table], out: Uri) -> list[str]:
        """Write PAN's answer files, and return their names."""

    def pan_files(self, prepared: Prepared) -> list[str]:
        """The names that `write_pan` will write, where they follow from the input."""
        return []

    @abstractmethod
    def owns(self, truth: Uri) -> bool:
        """Whether labels at this place are this task's."""

    def read_truth(self, source: Source) -> pa.Table:
        """Records with their labels. No text is read, so their keys mean nothing."""
        found = stored.find(source.uri, self.name, labelled=True)
        return self.read_labels(source) if found is None else joined(found.parts)

    @abstractmethod
    def read_labels(self, source: Source) -> pa.Table:
        """`read_truth` for the task's own formats."""

    @abstractmethod
    def read_answers(self, file: Uri, records: pa.Table) -> Scores:
        """A system's answers, in the records' order."""

    def subsets(self, records: pa.Table) -> dict[str, Any]:
        """The task's own groups of labels to report on, each as a mask."""
        return {}
