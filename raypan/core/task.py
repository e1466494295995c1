"""What training, scoring and evaluation know of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from raypan.config.settings import Calibrate, Split
from raypan.core.calibration import Calibration
from raypan.core.data_profile import DataProfile
from raypan.core.model import Model
from raypan.core.scores import Scores
from raypan.corpus import kept, prepared_folder
from raypan.corpus.corpus import Corpus, StoredCorpus
from raypan.corpus.fragments import Fragment, joined
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.inventory import NotRead, ReadReport
from raypan.corpus.records import Record, Source, sizes
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

if TYPE_CHECKING:
    from raypan.corpus.builder import CorpusBuilder


class Task(ABC):
    """A kind of question about texts: its input formats, answers and measures."""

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
    remembers_records = False  # Whether its models list their training records, for stacking.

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

    def prepare(self, source: Source, builder: "CorpusBuilder", labelled: bool) -> StoredCorpus:
        """Read an input, and log which of its files are not read."""
        prepared = self.read(source, builder, labelled)
        prepared.read_report.warn(source.uri)
        return prepared

    def read(self, source: Source, builder: "CorpusBuilder", labelled: bool) -> StoredCorpus:
        """Read and check an input, unless it is a prepared corpus."""
        found = prepared_folder.find(source.uri, self.name, labelled)
        return self.stage(source, builder, labelled) if found is None else found

    @abstractmethod
    def stage(self, source: Source, builder: "CorpusBuilder", labelled: bool) -> StoredCorpus:
        """Read and check one of the task's own formats."""

    @abstractmethod
    def group_inputs(self, files: Sequence[str]) -> dict[str, list[str]]:
        """Group a folder's files into inputs: each file or subfolder to score, with its files."""

    @abstractmethod
    def why_ignored(self, name: str) -> NotRead:
        """Return why a file that `group_inputs` left out is not read."""

    @abstractmethod
    def parse(self, row: Row) -> Record:
        """Return the record in one row of a data frame."""

    def with_problems(self, corpus: Corpus, count: int | None, seed: int) -> Corpus:
        """Draw labelled records, for a corpus that has only texts and their authors."""
        return corpus

    def all_problems(self, stored: StoredCorpus) -> Corpus | None:
        """Return what `score` would answer for texts that have only authors, with its labels.

        It is None if the corpus lists its problems itself, or if there would be too many.
        """
        return None

    @abstractmethod
    def split(self, corpus: Corpus, split: Split, seed: int) -> tuple[Corpus, Corpus]:
        """Divide a corpus into a training side and a held-out side."""

    @abstractmethod
    def measures(
        self, labels: np.ndarray, scores: Scores, weights: np.ndarray | None = None
    ) -> dict[str, float]:
        """Return PAN's measures. A weight counts its label that many times."""

    @abstractmethod
    def clusters(self, records: pa.Table) -> np.ndarray:
        """Return each label's two bootstrap clusters, such as its authors or its document."""

    @abstractmethod
    def calibrate(self, labels: np.ndarray, raw: np.ndarray, settings: Calibrate) -> Calibration:
        """Fit a calibration on a model's uncalibrated probabilities."""

    @abstractmethod
    def answers(self, records: pa.Table, scores: Scores) -> pa.Table:
        """Return a row of `answer_schema` for each record."""

    def flattened(self, answers: pa.Table) -> pa.Table:
        """Return the answers with one value in each cell, for a spreadsheet."""
        return answers

    @abstractmethod
    def write_pan(
        self, tables: Iterable[pa.Table], out: Uri, source: Source | None = None
    ) -> list[str]:
        """Write PAN's answer files for that input, and return their names."""

    def pan_files(self, prepared: StoredCorpus) -> list[str]:
        """Return the names that `write_pan` will write, where they follow from the input."""
        return []

    @abstractmethod
    def owns(self, truth: Uri) -> bool:
        """Return whether the labels at this place are this task's."""

    def read_truth(self, source: Source) -> tuple[pa.Table, ReadReport]:
        """Read records with their labels. No text is read, so their keys mean nothing."""
        if (found := prepared_folder.find(source.uri, self.name, labelled=True)) is None:
            return self.read_labels(source)
        return joined(found.fragments), ReadReport()

    def read_kept(self, source: Source, ids: Sequence[str], flag: str = "--keep") -> pa.Table:
        """Read the columns of `source.keep`, with a row for each of these labelled records."""
        if (found := prepared_folder.find(source.uri, self.name, labelled=True)) is None:
            return self.kept_of_labels(source, ids, flag)
        kept.check_prepared(source, found.fragments, flag)
        return kept.stored_by_id(found.fragments, source.keep, ids)

    def kept_of_labels(self, source: Source, ids: Sequence[str], flag: str) -> pa.Table:
        """Read the kept columns in one of the task's own formats."""
        raise UserError(f"{source.uri}: {flag} names a column, but {self.unit} have none")

    @abstractmethod
    def read_labels(self, source: Source) -> tuple[pa.Table, ReadReport]:
        """Read the labels in one of the task's own formats."""

    @abstractmethod
    def read_answers(self, file: Uri, records: pa.Table) -> Scores:
        """Read a system's answers, in the records' order."""

    @abstractmethod
    def subsets(self, records: pa.Table) -> dict[str, Any]:
        """Return the task's own groups of labels to report on, each as a mask."""
