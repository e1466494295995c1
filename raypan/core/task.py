"""What training, scoring and evaluation know of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.config.settings import Calibrate, Split
from raypan.core.calibration import Calibration
from raypan.core.scores import Scores
from raypan.corpus import prepared_folder
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import Corpus, StoredCorpus
from raypan.corpus.fragments import joined
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.inventory import NotRead
from raypan.corpus.records import Record, Source
from raypan.storage.uri import Uri


class Task(ABC):
    name: str
    unit: str  # What its records are called.
    classes: tuple[str, str]  # What its labels 0 and 1 mean.
    headline: str  # The measure that picks the best checkpoint.
    splits: tuple[str, ...]
    answer_schema: pa.Schema
    pan_names: tuple[str, ...] = ()  # The files that `write_pan` writes for any input.
    asks_of_pairs = False  # Whether a record is two texts, with a likelihood ratio for one author.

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
