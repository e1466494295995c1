"""Style change, behind the interface that the rest of raypan uses."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.calibration import Calibration
from raypan.corpus import fields, stored
from raypan.corpus.archives import is_zip
from raypan.corpus.corpus import Corpus, Prepared
from raypan.corpus.fields import Row
from raypan.corpus.inventory import Inventory, NotRead
from raypan.corpus.records import Record, Source, owners, per_record, table_of
from raypan.corpus.splitting import hold_out_records
from raypan.corpus.staging import Stager
from raypan.errors import UserError
from raypan.settings import Calibrate, Split
from raypan.storage import Uri
from raypan.style_change import reading, solutions
from raypan.style_change.measures import macro_f1
from raypan.task import Scores, Task

# Nearest to a half first, so that a tie keeps the plainer threshold.
_THRESHOLDS = sorted((n / 100 for n in range(5, 96)), key=lambda value: abs(value - 0.5))


class StyleChange(Task):
    name = "style-change"
    unit = "documents"
    headline = "f1_score"
    splits = ("documents",)
    answer_schema = solutions.SCHEMA

    def stage(self, source: Source, stager: Stager, labelled: bool) -> Prepared:
        inventory = Inventory(source.uri, source.files)
        problems = reading.find(source, inventory)
        staged = stager.stage(reading.pieces(source, labelled, problems))
        account = reading.account(inventory, problems, texts=True, truths=labelled)
        return Prepared(staged.parts, stager.store, rejects=staged.rejects, account=account)

    def deliveries(self, files: Sequence[str]) -> dict[str, list[str]]:
        folders: dict[str, list[str]] = {}
        for path in files:
            folder, _, name = path.rpartition("/")
            if reading.PROBLEM.fullmatch(name):
                folders.setdefault(folder, []).append(path)
            elif is_zip(name):
                folders[path] = [path]
        return folders

    def why_not_delivered(self, name: str) -> NotRead:
        if reading.TRUTH.fullmatch(name.rpartition("/")[2]):
            return NotRead(name, "holds labels", is_usual=True)
        return NotRead(name, reading.NOT_A_PROBLEM)

    def parse(self, row: Row) -> Record:
        return Record(fields.optional_name(row, "id"), reading.units(fields.text(row, "text")))

    def split(self, corpus: Corpus, split: Split, seed: int) -> tuple[Corpus, Corpus]:
        held = hold_out_records(np.zeros(len(corpus)), split.fraction, seed)
        return corpus.subset(~held), corpus.subset(held)

    def measures(
        self, labels: np.ndarray, scores: Scores, weights: np.ndarray | None = None
    ) -> dict[str, float]:
        return {"f1_score": macro_f1(labels, scores.values > scores.threshold, weights)}

    def clusters(self, records: pa.Table) -> np.ndarray:
        return np.repeat(owners(records)[:, None], 2, axis=1)

    def calibrate(self, labels: np.ndarray, raw: np.ndarray, settings: Calibrate) -> Calibration:
        plain = Calibration.platt(labels, raw)
        values = plain.apply(raw)
        best = max(_THRESHOLDS, key=lambda threshold: macro_f1(labels, values > threshold))
        return plain.model_copy(update={"threshold": best})

    def answers(self, records: pa.Table, scores: Scores) -> pa.Table:
        changes = (scores.values > scores.threshold).astype(np.int8)
        columns = [records["id"], per_record(records, changes), per_record(records, scores.values)]
        return pa.table(columns, schema=self.answer_schema)

    def flattened(self, answers: pa.Table) -> pa.Table:
        return solutions.by_boundary(answers)

    def write_pan(self, tables: Iterable[pa.Table], out: Uri) -> list[str]:
        return solutions.write(tables, out)

    def pan_files(self, prepared: Prepared) -> list[str]:
        ids = (id_ for part in prepared.parts for id_ in part.read()["id"].to_pylist())
        return list(map(solutions.name_of, ids))

    def owns(self, truth: Uri) -> bool:
        if stored.task_at(truth) == self.name:
            return True
        stems = [name.rpartition("/")[2] for name in Inventory(truth).files]
        return any(
            reading.TRUTH.fullmatch(name) or reading.PROBLEM.fullmatch(name) for name in stems
        )

    def read_labels(self, source: Source) -> pa.Table:
        rows, inventory = [], Inventory(source.uri)
        problems = reading.find(source, inventory)
        for problem in problems:
            if problem.truth is None:
                raise UserError(f"{problem.text}: has no truth file beside it")
            labels = reading.read_changes(problem.truth)
            rows.append({"id": problem.id, "texts": [0] * (len(labels) + 1), "labels": labels})
        reading.account(inventory, problems, texts=False, truths=True).warn(source.uri)
        return table_of(rows)

    def read_answers(self, file: Uri, records: pa.Table) -> Scores:
        return solutions.read(file, records)

    def subsets(self, records: pa.Table) -> dict[str, Any]:
        levels = np.array([id_.rpartition("/")[0] for id_ in records["id"].to_pylist()])
        each = levels[owners(records)]
        return {level: each == level for level in np.unique(levels).tolist() if level}


TASK = StyleChange()
