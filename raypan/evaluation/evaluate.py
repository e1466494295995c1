"""From files of labels and answers to measures."""

import logging
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.records import SCHEMA, Source, flat, neighbours, sizes
from raypan.corpus.staging import Staged, Stager
from raypan.errors import UserError
from raypan.evaluation.finding import task_of
from raypan.evaluation.report import paired, report
from raypan.storage import Uri
from raypan.task import Task

log = logging.getLogger(__name__)


def evaluate(
    truth: Source, answers: Uri, against: Uri | None = None, details: bool = False
) -> dict[str, Any]:
    """PAN's measures. `details` adds the rest of a `report`, and `against` a `paired` test."""
    task = task_of(truth.uri)
    records = task.read_truth(truth)
    labels = flat(records, "labels")
    if not len(labels):
        raise UserError(f"{truth.uri}: holds no labels")
    scores = task.read_answers(answers, records)
    rival = task.read_answers(against, records) if against else None
    result: dict[str, Any] = task.measures(labels, scores)
    if details:
        lengths = None
        try:
            records, lengths = _with_texts(task, truth, records)
        except UserError as error:
            log.warning(f"no figures by topic or length, which need the texts: {error}")
        result |= report(task, records, scores, lengths)
        del result["measures"]
        if np.isin(scores.values, (0, 1)).all():  # Verdicts: it would be just the error rate.
            for part in result, *result["slices"].values():
                del part["ece"], part["intervals"]["ece"]
    if rival is not None:
        result["against"] = paired(task, records, scores, rival)
    return result


def _with_texts(task: Task, truth: Source, records: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """The records with their topics, and the lengths on both sides of each label."""
    with TemporaryDirectory(prefix="raypan-") as scratch:
        prepared = task.prepare(truth, Stager(Uri.of(scratch)), labelled=False)
        read = Staged(list(prepared.parts), []).table()
    rows = pc.index_in(records["id"], read["id"].combine_chunks())
    unfit = rows.is_null().to_numpy()
    if not unfit.any():
        read = read.take(rows)
        unfit = sizes(read) != sizes(records)
    if unfit.any():
        raise UserError(f"{truth.uri}: no texts fit the labels of {records['id'][unfit.argmax()]}")
    records = records.set_column(SCHEMA.get_field_index("topics"), "topics", read["topics"])
    return records, prepared.store.lengths(neighbours(read))
