"""What training, scoring and evaluation know of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.config.settings import Calibrate, Split
from raypan.core.calibration import Calibration
from raypan.core.data_profile import DataProfile
from raypan.core.model import Model
from raypan.core.scores import Scores
from raypan.corpus import prepared_folder
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import Corpus, StoredCorpus
from raypan.corpus.fragments import Fragment, joined
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.inventory import NotRead
from raypan.corpus.records import Record, Source, sizes
from raypan.storage.uri import Uri


class Task(ABC):
    name: str
    unit: str  # What its records are called.
    classes: tuple[str, str]  # What its labels 0 and 1 mean.
    headline: str  # The measure that picks the best checkpoint.
    splits: tuple[str, ...]
    answer_schema: pa.Schema
    pan_names: tuple[str, ...] = ()  # The files that `write_pan` writes for any input.
    text_columns: tuple[str, ...]  # Those of a data frame that hold a record's texts.
    other_columns: tuple[str, ...] = ()  # Those that a data frame may have too, besides the id.
    label_unit: str  # What one label is about.
    question: str  # What its models give, for a model card.

    @property
    def gives_ratios(self) -> bool:
        """Return whether its answers have likelihood ratios."""
        return "log10_lr" in self.answer_schema.names

    def is_guarded(self, model: Model, is_calibrated: bool) -> bool:
        """Return whether the guards apply to this model."""
        return False

    def screen(
        self, model: Model, profile: DataProfile, records: Sequence[Record]
    ) -> Sequence[str | None]:
        """Return why each whole record cannot be judged, or None if it can."""
        return [None] * len(records)

    def finish(
        self,
        model: Model,
        calibration: Calibration,
        prior: float,
        raw: np.ndarray,
        reasons: Sequence[str | None],
        doubts: np.ndarray | None,
    ) -> Scores:
        """Turn a model's probabilities, before any band, into its answers."""
        return Scores(calibration.apply(model.banded(raw)), reasons, calibration.threshold)

    def count_labels(self, fragments: Sequence[Fragment]) -> int:
        """Return how many probabilities these records need."""
        return sum(int((sizes(each.as_given()) - 1).sum()) for each in fragments)

    def prepare(self, source: Source, builder: CorpusBuilder, labelled: bool) -> StoredCorpus:
        """Read and check an input, unless it is a prepared corpus."""
        found = prepared_folder.find(source.uri, self.name, labelled)
        prepared = self.stage(source, builder, labelled) if found is None else found
        prepared.read_report.warn(source.uri)
        return prepared

    @abstractmethod
    def stage(self, source: Source, builder: CorpusBuilder, labelled: bool) -> StoredCorpus:
        """Read and check one of the task's own formats."""

    @abstractmethod
    def group_inputs(self, files: Sequence[str]) -> dict[str, list[str]]:
        """Groups a folder's files into inputs: each file or subfolder to score, with its files."""

    @abstractmethod
    def why_ignored(self, name: str) -> NotRead:
        """Why a file that `group_inputs` left out is not read."""

    @abstractmethod
    def parse(self, row: Row) -> Record:
        """A record from one row of a data frame."""

    def with_problems(self, corpus: Corpus, count: int | None, seed: int) -> Corpus:
        """Draws labelled records, for a corpus that has only texts and their authors."""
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
        """For each label, the ids of its two bootstrap clusters, such as authors or a document."""

    @abstractmethod
    def calibrate(self, labels: np.ndarray, raw: np.ndarray, settings: Calibrate) -> Calibration:
        """Fit on a model's uncalibrated probabilities."""

    @abstractmethod
    def answers(self, records: pa.Table, scores: Scores) -> pa.Table:
        """A row of `answer_schema` for each record."""

    def flattened(self, answers: pa.Table) -> pa.Table:
        """With one value in each cell, for a spreadsheet."""
        return answers

    @abstractmethod
    def write_pan(
        self, tables: Iterable[pa.Table], out: Uri, source: Source | None = None
    ) -> list[str]:
        """Write PAN's answer files for that input, and return their names."""

    def pan_files(self, prepared: StoredCorpus) -> list[str]:
        """The names that `write_pan` will write, where they follow from the input."""
        return []

    @abstractmethod
    def owns(self, truth: Uri) -> bool:
        """Whether labels at this place are this task's."""

    def read_truth(self, source: Source) -> pa.Table:
        """Records with their labels. No text is read, so their keys mean nothing."""
        found = prepared_folder.find(source.uri, self.name, labelled=True)
        return self.read_labels(source) if found is None else joined(found.parts)

    @abstractmethod
    def read_labels(self, source: Source) -> pa.Table:
        """`read_truth` for the task's own formats."""

    @abstractmethod
    def read_answers(self, file: Uri, records: pa.Table) -> Scores:
        """A system's answers, in the records' order."""

    @abstractmethod
    def subsets(self, records: pa.Table) -> dict[str, Any]:
        """The task's own groups of labels to report on, each as a mask."""
