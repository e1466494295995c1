"""Style change, behind the interface that the rest of raypan uses."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from posixpath import basename, dirname
from typing import Any

import numpy as np
import pyarrow as pa

from raypan import documents
from raypan.config.settings import Calibrate, Split
from raypan.core.adaptation import AdaptableTask
from raypan.core.calibration import Calibration
from raypan.core.data_profile import DataProfile
from raypan.core.metrics import ratio
from raypan.core.model import Model
from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.core.segmenter import DocumentScores, Segmenter
from raypan.corpus import kept, prepared_folder
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import Corpus, StoredCorpus
from raypan.corpus.holdout import hold_out_records
from raypan.corpus.reading import fields
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.inventory import Inventory, NotRead, ReadReport
from raypan.corpus.records import Record, Source, owners, per_record, table_of
from raypan.storage.archives import is_zip
from raypan.storage.uri import Uri
from raypan.tasks.style_change.formats import folders, reader, solutions
from raypan.tasks.style_change.formats.editions import Edition
from raypan.text import scripts
from raypan.utils.errors import UserError
from raypan.utils.notices import TextCode

# Nearest to a half first, so that a tie keeps the plainer threshold.
_THRESHOLDS = sorted((n / 100 for n in range(5, 96)), key=lambda value: abs(value - 0.5))


def macro_f1(labels: np.ndarray, changes: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return macro F1 over all boundaries. As at PAN, a class that never occurs scores 0."""
    counts = np.bincount(2 * labels.astype(int) + changes, weights, minlength=4)
    wrong = counts[1] + counts[2]
    return sum(ratio(2 * right, 2 * right + wrong) for right in counts[[0, 3]]) / 2


def _best_threshold(probabilities: np.ndarray) -> float:
    """Return the threshold with the best macro F1 that calibrated probabilities lead one to expect.

    The best one on the labels themselves follows their noise, and does worse on new documents.
    """
    labels = np.repeat([0, 1], len(probabilities))
    values, weights = np.tile(probabilities, 2), np.r_[1 - probabilities, probabilities]
    return max(_THRESHOLDS, key=lambda threshold: macro_f1(labels, values > threshold, weights))


def _documents_among(paths: list[str]) -> list[str]:
    """Return the documents among one folder's files. A zip file is a folder of its own."""
    if folders.holds_documents(paths):
        return list(filter(folders.is_document, paths))
    return [path for path in paths if is_zip(path) or reader.PROBLEM.fullmatch(basename(path))]


def _edition(source: Source) -> Edition:
    if not prepared_folder.task_at(source.uri):
        inventory = Inventory(source.uri, source.files)
        if not folders.holds_documents(inventory.files):
            return reader.edition(source, reader.find(source, inventory))
    return Edition.of(source, [], None)


class StyleChange(AdaptableTask):
    name = "style-change"
    unit = "documents"
    classes = "no change", "change"
    headline = "f1_score"
    splits = ("documents",)
    answer_schema = solutions.SCHEMA
    text_columns = ("text",)
    label_unit = "boundary"
    question = "the probability that the author changes, at each boundary between paragraphs"
    remembers_records = True

    def screen(
        self, model: Model, profile: DataProfile, records: Sequence[Record]
    ) -> Sequence[str | None]:
        """Refuse a script that the common words of the model's calibration texts do not have."""
        seen = scripts.scripts_of("".join(profile.words.rates)) if profile.words else None
        if not seen or isinstance(model, Segmenter):
            return super().screen(model, profile, records)
        texts = ("".join(each.texts) for each in records)
        reason = TextCode.UNKNOWN_SCRIPT().words
        return [reason if scripts.is_foreign(text, seen) else None for text in texts]

    def stage(self, source: Source, builder: CorpusBuilder, labelled: bool) -> StoredCorpus:
        kept.check_columns(source.uri, source.keep, [])
        inventory = Inventory(source.uri, source.files)
        if not labelled and folders.holds_documents(inventory.files):
            return folders.prepare(source, inventory, builder)
        problems = reader.find(source, inventory)
        built = builder.build(reader.input_splits(source, labelled, problems))
        read_report = reader.read_report(inventory, problems, texts=True, truths=labelled)
        return StoredCorpus(
            built.fragments, builder.store, rejects=built.rejects, read_report=read_report
        )

    def group_inputs(self, files: Sequence[str]) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for path in files:
            groups.setdefault(path if is_zip(path) else dirname(path), []).append(path)
        inputs = {name: _documents_among(paths) for name, paths in groups.items()}
        return {name: paths for name, paths in inputs.items() if paths}

    def why_ignored(self, name: str) -> NotRead:
        if reader.TRUTH.fullmatch(name.rpartition("/")[2]):
            return NotRead(name, "holds labels", is_usual=True)
        return NotRead(
            name, reader.NOT_A_PROBLEM if documents.is_text(name) else documents.NOT_TEXT
        )

    def parse(self, row: Row) -> Record:
        return Record(fields.optional_name(row, "id"), reader.units(fields.text(row, "text")))

    def split(self, corpus: Corpus, split: Split, seed: int) -> tuple[Corpus, Corpus]:
        held = hold_out_records(np.zeros(len(corpus)), split.fraction, seed)
        return corpus.subset(~held), corpus.subset(held)

    def measures(
        self, labels: np.ndarray, scores: Scores, weights: np.ndarray | None = None
    ) -> dict[str, float]:
        return {"f1_score": macro_f1(labels, solutions.changes_of(scores), weights)}

    def clusters(self, records: pa.Table) -> np.ndarray:
        return np.repeat(owners(records)[:, None], 2, axis=1)

    def calibrate(self, labels: np.ndarray, raw: np.ndarray, settings: Calibrate) -> Calibration:
        plain = Calibration.platt(labels, raw)
        return plain.model_copy(update={"threshold": _best_threshold(plain.apply(raw))})

    def answers(self, records: pa.Table, scores: Scores) -> pa.Table:
        changes = solutions.changes_of(scores)
        mixed = np.bincount(owners(records), changes, len(records)) > 0
        score, spans = pa.nulls(len(records)), pa.nulls(len(records))
        if isinstance(scores, DocumentScores):
            mixed = np.array([len(each.passages) > 1 for each in scores.findings])
            score = [each.evidence and each.evidence.score for each in scores.findings]
            spans = [list(map(asdict, each.passages)) for each in scores.findings]
        lists = per_record(records, changes.astype(np.int8)), per_record(records, scores.values)
        columns = [records["id"], *lists, mixed, list(scores.reasons), score, spans]
        return pa.table(columns, schema=self.answer_schema)

    def adapt(self, predictor: Predictor, reference: Iterable[tuple[str, str | None]]) -> Predictor:
        from raypan.tasks.style_change.models.intrinsic import Intrinsic, adapted

        if not isinstance(predictor.model, Intrinsic):
            raise UserError(
                "a style-change model cannot be adapted to reference texts if it was trained on"
                " labels. -m intrinsic names the one that can"
            )
        return adapted(predictor, (text for text, _ in reference))

    def flattened(self, answers: pa.Table) -> pa.Table:
        return solutions.by_boundary(answers)

    def write_pan(
        self, tables: Iterable[pa.Table], out: Uri, source: Source | None = None
    ) -> list[str]:
        return solutions.write(tables, out, _edition(source) if source else Edition())

    def pan_files(self, prepared: StoredCorpus) -> list[str]:
        ids = (id_ for each in prepared.fragments for id_ in each.read()["id"].to_pylist())
        return list(dict.fromkeys(map(solutions.name_of, ids)))

    def owns(self, truth: Uri) -> bool:
        if prepared_folder.task_at(truth) == self.name:
            return True
        stems = [name.rpartition("/")[2] for name in Inventory(truth).files]
        return any(reader.TRUTH.fullmatch(name) or reader.PROBLEM.fullmatch(name) for name in stems)

    def read_labels(self, source: Source) -> tuple[pa.Table, ReadReport]:
        rows, inventory = [], Inventory(source.uri)
        problems = reader.find(source, inventory)
        for problem in problems:
            if problem.truth is None:
                raise UserError(f"{problem.file}: has no truth file beside it")
            labels = reader.read_changes(problem.truth)
            rows.append({"id": problem.id, "texts": [0] * (len(labels) + 1), "labels": labels})
        return table_of(rows), reader.read_report(inventory, problems, texts=False, truths=True)

    def read_answers(self, file: Uri, records: pa.Table) -> Scores:
        return solutions.read(file, records)

    def subsets(self, records: pa.Table) -> dict[str, Any]:
        levels = np.array([id_.rpartition("/")[0] for id_ in records["id"].to_pylist()])
        each = levels[owners(records)]
        return {level: each == level for level in np.unique(levels).tolist() if level}


TASK = StyleChange()
