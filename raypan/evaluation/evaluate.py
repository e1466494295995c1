"""From files of labels and answers to measures."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.records import SCHEMA, Source, flat, neighbours, sizes
from raypan.corpus.staging import Staged, Stager
from raypan.errors import UserError
from raypan.evaluation.finding import task_of
from raypan.evaluation.mistakes import Mistake, worst
from raypan.evaluation.report import paired, report
from raypan.storage import Uri
from raypan.task import Scores, Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    task: Task
    records: pa.Table
    scores: Scores
    rival: Scores | None = None
    lengths: np.ndarray | None = None
    mistakes: Sequence[Mistake] = ()

    def result(self, details: bool = False) -> dict[str, Any]:
        """PAN's measures. `details` adds the rest of a `report`, and a rival a `paired` test."""
        result: dict[str, Any] = self.task.measures(flat(self.records, "labels"), self.scores)
        if details:
            result |= {key: part for key, part in self.report.items() if key != "measures"}
        return result | ({"against": self.paired} if self.paired else {})

    @cached_property
    def report(self) -> dict[str, Any]:
        return self.report_on(self.scores)

    @cached_property
    def paired(self) -> dict[str, Any] | None:
        return paired(self.task, self.records, self.scores, self.rival) if self.rival else None

    def report_on(self, scores: Scores) -> dict[str, Any]:
        result = report(self.task, self.records, scores, self.lengths)
        if np.isin(scores.values, (0, 1)).all():  # Verdicts: it would be just the error rate.
            for part in result, *result["slices"].values():
                del part["ece"], part["intervals"]["ece"]
        return result


def evaluate(
    truth: Source, answers: Uri, against: Uri | None = None, details: bool = False
) -> dict[str, Any]:
    return read(truth, answers, against, details).result(details)


def read(truth: Source, answers: Uri, against: Uri | None, with_texts: bool) -> Evaluation:
    task = task_of(truth.uri)
    records = task.read_truth(truth)
    if not len(flat(records, "labels")):
        raise UserError(f"{truth.uri}: holds no labels")
    scores = task.read_answers(answers, records)
    rival = task.read_answers(against, records) if against else None
    plain = Evaluation(task, records, scores, rival)
    if not with_texts:
        return plain
    try:
        return _with_texts(plain, truth)
    except UserError as error:
        log.warning(f"no figures by topic or length, which need the texts: {error}")
        return replace(plain, mistakes=worst(records, scores, None))


def _with_texts(plain: Evaluation, truth: Source) -> Evaluation:
    """With the records' topics, the lengths on both sides of each label, and the worst texts."""
    records = plain.records
    with TemporaryDirectory(prefix="raypan-") as scratch:
        prepared = plain.task.prepare(truth, Stager(Uri.of(scratch)), labelled=False)
        found = Staged(list(prepared.parts), []).table()
        rows = pc.index_in(records["id"], found["id"].combine_chunks())
        unfit = rows.is_null().to_numpy()
        if not unfit.any():
            found = found.take(rows)
            unfit = sizes(found) != sizes(records)
        if unfit.any():
            id_ = records["id"][unfit.argmax()]
            raise UserError(f"{truth.uri}: no texts fit the labels of {id_}")
        for name in "texts", "topics":
            records = records.set_column(SCHEMA.get_field_index(name), name, found[name])
        mistakes = worst(records, plain.scores, prepared.store)
    lengths = prepared.store.lengths(neighbours(records))
    return replace(plain, records=records, lengths=lengths, mistakes=mistakes)
