"""`raypan evaluate`: reads files of labels and answers, and computes the measures."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core.catalog import task_of
from raypan.core.metrics import cllr
from raypan.core.scores import Scores
from raypan.core.task import Task
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import joined
from raypan.corpus.records import SCHEMA, Source, flat, neighbours, owners, sizes
from raypan.evaluation.false_alarms import operating_point
from raypan.evaluation.report import (
    Mistake,
    has_cllr,
    paired_test,
    report,
    slices_of,
    worst_mistakes,
)
from raypan.evaluation.slices import by_value
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)

ONE_CLASS = "the labels are all of one class, so there is no AUC, overall score or Cllr"
_WITH_AUC = "auc", "overall", "overall_2020"


@dataclass(frozen=True)
class Evaluation:
    """A system's answers beside their labels, and perhaps those of a rival."""

    task: Task
    records: pa.Table
    scores: Scores
    rival: Scores | None = None
    lengths: np.ndarray | None = None
    mistakes: Sequence[Mistake] = ()
    groups: Mapping[str, np.ndarray] = field(default_factory=dict)  # Masks, by the user's columns.
    false_alarms: float | None = None

    def result(self, details: bool = False) -> dict[str, Any]:
        """Return PAN's measures. `details` adds a full `report`, and a rival adds a paired test."""
        labels = flat(self.records, "labels")
        result: dict[str, Any] = self.task.measures(labels, self.scores)
        if has_cllr(self.task, labels):
            result["cllr"] = cllr(labels, self.scores.likelihood_ratios())
        if details := details or bool(self.groups):
            result |= {key: part for key, part in self.report.items() if key != "measures"}
        elif self.false_alarms:
            result |= self._operating_point(self.scores, {})
            del result["slices"]
        if self.paired:
            result["against"] = self.paired
        if "auc" in result and labels.min() == labels.max():
            return _without_auc(result) | {"cllr": None, "note": ONE_CLASS}
        return result

    @cached_property
    def report(self) -> dict[str, Any]:
        return self.report_on(self.scores)

    @cached_property
    def paired(self) -> dict[str, Any] | None:
        if not self.rival:
            return None
        return paired_test(self.task, self.records, self.scores, self.rival, self.false_alarms)

    def report_on(self, scores: Scores) -> dict[str, Any]:
        result = report(self.task, self.records, scores, self.lengths, self.groups)
        if np.isin(scores.values, (0, 1)).all():  # Then ECE is only the error rate.
            for part in result, *result["slices"].values():
                del part["ece"], part["intervals"]["ece"]
        masks = {**self.groups, **slices_of(self.task, self.records, self.lengths)}
        if self.false_alarms:
            result = _merged(result, self._operating_point(scores, masks))
        labels = flat(self.records, "labels")
        for name, part in result["slices"].items():
            if np.ptp(labels[masks[name]]) == 0:
                result["slices"][name] = _without_auc(part)
        return result

    def _operating_point(self, scores: Scores, masks: Mapping[str, np.ndarray]) -> dict[str, Any]:
        assert self.false_alarms
        labels, clusters = flat(self.records, "labels"), self.task.clusters(self.records)
        return operating_point(labels, scores.values, clusters, self.false_alarms, masks)


def _merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Join two results, at any depth."""
    return first | {
        key: _merged(first[key], part) if key in first else part for key, part in second.items()
    }


def _without_auc(result: dict[str, Any]) -> dict[str, Any]:
    """Set each figure that depends on the AUC to None, at any depth."""
    return {
        key: None if key in _WITH_AUC else _without_auc(part) if isinstance(part, dict) else part
        for key, part in result.items()
    }


def evaluate(
    truth: Source,
    answers: Uri,
    against: Uri | None,
    with_texts: bool,
    false_alarms: float | None = None,
) -> Evaluation:
    """Read the labels and the answers, and with `with_texts` also the texts, if they are there.

    The columns in the truth's `keep` are those to slice by.
    """
    task = task_of(truth.uri)
    source = replace(truth, keep={})
    records, read_report = task.read_truth(source)
    with ExitStack() as stack:
        # Also before an error, which a file that is not read may explain.
        stack.callback(lambda: read_report.warn(source.uri))
        plain = _answered(task, truth, records, answers, against, false_alarms)
        if not with_texts:
            return plain
        scratch = Uri.of(stack.enter_context(TemporaryDirectory(prefix="raypan-")))
        try:
            corpus = task.read(source, CorpusBuilder(scratch), labelled=False)
            read_report = read_report.merged(corpus.read_report)
            return _with_texts(plain, corpus, source.uri)
        except UserError as error:
            log.warning(f"no figures by topic or length, which need the texts: {error}")
            return replace(plain, mistakes=worst_mistakes(records, plain.scores, None))


def _answered(
    task: Task,
    truth: Source,
    records: pa.Table,
    answers: Uri,
    against: Uri | None,
    false_alarms: float | None,
) -> Evaluation:
    """Read the answers to these labelled records, and the columns to slice them by."""
    if not len(flat(records, "labels")):
        raise UserError(f"{truth.uri}: holds no labels")
    scores = task.read_answers(answers, records)
    rival = task.read_answers(against, records) if against else None
    groups = {}
    if truth.keep:
        masks = by_value(task.read_kept(truth, records["id"].to_pylist(), flag="--by"))
        groups = {name: mask[owners(records)] for name, mask in masks.items()}
    return Evaluation(task, records, scores, rival, groups=groups, false_alarms=false_alarms)


def _with_texts(plain: Evaluation, corpus: StoredCorpus, place: Uri) -> Evaluation:
    """Add what needs the texts: topics, lengths, and the texts of the worst mistakes."""
    records, found = plain.records, joined(corpus.fragments)
    rows = pc.index_in(records["id"], found["id"].combine_chunks())
    unfit = rows.is_null().to_numpy()
    if not unfit.any():
        found = found.take(rows)
        unfit = sizes(found) != sizes(records)
    if unfit.any():
        raise UserError(f"{place}: no texts fit the labels of {records['id'][unfit.argmax()]}")
    for name in "texts", "topics":
        records = records.set_column(SCHEMA.get_field_index(name), name, found[name])
    mistakes = worst_mistakes(records, plain.scores, corpus.store)
    lengths = corpus.store.lengths(neighbours(records))
    return replace(plain, records=records, lengths=lengths, mistakes=mistakes)
