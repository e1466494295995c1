"""Checks a corpus, or a split, for leaks and shortcuts that would inflate validation scores."""

import math
from collections.abc import Iterator, Mapping
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from raypan.config.settings import Split
from raypan.core.catalog import task_of
from raypan.core.metrics import ratio
from raypan.core.task import Task
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Source, neighbours
from raypan.evaluation.overlap import Contents
from raypan.evaluation.shortcuts import shortcuts
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError, suggestion

Result = Mapping[str, Any]

_SIDES = ("train", "validation")
_OVERLAPPING = 0.25  # Of one text's paragraphs.
_LEAKING = 0.02  # Of the validation texts. Stock phrases and quotations make up less.
_REPETITIVE = 0.5  # Pairs drawn at random from a few texts repeat less than this.
_RARE_CLASS = 0.05
_SHORTCUT_AUC = 0.6
_SHORTCUTS = {
    "topic": "Topic",
    "length": "Text length",
    "author": "Recognising one author",
    "seam": "The wording shared by the two sentences at a boundary",
}


def audit(task: Task, train: Corpus, validation: Corpus | None = None) -> dict[str, Any]:
    """Return counts for `train`, `validation` and `both`, `shortcuts` and `warnings`."""
    ours = Contents.of(train)
    result: dict[str, Any] = {"unit": task.unit, "train": _counts(train, ours)}
    if validation is not None:
        theirs = Contents.of(validation)
        result |= {"validation": _counts(validation, theirs), "both": _shared(ours, theirs)}
    result["shortcuts"] = shortcuts(task, train, validation)
    warnings = [*_leak_warnings(result), *_label_warnings(result), *_shortcut_warnings(result)]
    return result | {"warnings": warnings}


def audit_files(
    train: Source, validation: Source | None, split: Split | None, seed: int
) -> dict[str, Any]:
    """Read labelled data and audit it, alone, against `validation`, or as `split` divides it."""
    task = task_of(train.uri)
    if split and validation:
        raise UserError("give validation data or a way to split, not both")
    if split and split.method not in ("auto", *task.splits):
        raise UserError(f"unknown split {split.method!r}. {suggestion(split.method, task.splits)}")
    with TemporaryDirectory(prefix="raypan-") as scratch:
        builder = CorpusBuilder(Uri.of(scratch))

        def load(source: Source) -> Corpus:
            corpus = task.with_problems(task.prepare(source, builder, True).load(), None, seed)
            if not len(corpus):
                raise UserError(f"{source.uri}: holds no {task.unit}")
            return corpus

        if split:
            return audit(task, *task.split(load(train), split, seed))
        return audit(task, load(train), load(validation) if validation else None)


def _counts(corpus: Corpus, contents: Contents) -> dict[str, Any]:
    labels, ends = corpus.labels, neighbours(corpus.records)
    return {
        "records": len(corpus),
        "labels": len(labels),
        "positive": int(labels.sum()),
        "positive_share": ratio(labels.sum(), len(labels)),
        "authors": len(contents.authors),
        "texts": len(contents.texts),
        "texts_read": len(contents.paragraphs_in_text),
        "paragraphs": len(np.unique(contents.paragraphs)),
        "duplicates": len(corpus) - len(contents.records),
        "conflicts": sum(len(set(copies)) > 1 for copies in contents.records.values()),
        "identical": int((ends[:, 0] == ends[:, 1]).sum()),
    }


def _shared(train: Contents, validation: Contents) -> dict[str, int]:
    records = train.records.keys() & validation.records.keys()
    found = validation.share_found_in(train)
    excerpts = (found >= _OVERLAPPING) & (found * validation.paragraphs_in_text > 1.5)
    return {
        "records": sum(len(validation.records[key]) for key in records),
        "authors": len(train.authors & validation.authors),
        "texts": len(np.intersect1d(train.texts, validation.texts)),
        "paragraphs": len(np.intersect1d(train.paragraphs, validation.paragraphs)),
        "overlapping_texts": int(excerpts.sum()),
        "conflicts": sum(
            set(train.records[key]) != set(validation.records[key]) for key in records
        ),
    }


def _leak_warnings(result: Result) -> Iterator[str]:
    if "both" not in result:
        return
    both, validation = result["both"], result["validation"]
    for key in ("records", "authors", "texts", "paragraphs"):
        kind = result["unit"] if key == "records" else key
        allowed = _LEAKING * validation[key] if key in ("texts", "paragraphs") else 0
        if both[key] > allowed:
            yield (
                f"{both[key]:,} of the {validation[key]:,} {kind} in validation are also in"
                " training, which flatters the validation figures."
            )
    if both["overlapping_texts"]:
        yield (
            f"{both['overlapping_texts']:,} of the validation texts share a quarter or more of"
            " their paragraphs with training."
        )
    if both["conflicts"]:
        yield f"{both['conflicts']:,} {result['unit']} are on both sides with conflicting labels."


def _label_warnings(result: Result) -> Iterator[str]:
    unit = result["unit"]
    for name in (name for name in _SIDES if name in result):
        side = result[name]
        yes, no = side["positive"], side["labels"] - side["positive"]
        if min(yes, no) <= _RARE_CLASS * side["labels"]:
            yield f"The {name} labels are one-sided: {yes:,} are yes and {no:,} are no."
        if side["conflicts"]:
            yield f"{side['conflicts']:,} {name} {unit} are repeated with conflicting labels."
        if side["duplicates"] > _REPETITIVE * side["records"]:
            yield f"{side['duplicates']:,} of the {side['records']:,} {name} {unit} repeat another."
        if side["identical"] > _LEAKING * side["labels"]:
            yield f"{side['identical']:,} {name} labels are between a text and its exact copy."


def _shortcut_warnings(result: Result) -> Iterator[str]:
    """An AUC counts when it is also three standard errors above chance."""
    side = result.get("validation", result["train"])
    yes, no = side["positive"], side["labels"] - side["positive"]
    error = math.sqrt(ratio(yes + no + 1, 12 * yes * no))
    for name, value in result["shortcuts"].items():
        if value is not None and value >= max(_SHORTCUT_AUC, 0.5 + 3 * error):
            yield (
                f"{_SHORTCUTS[name]} alone predicts the label (AUC {value:.2f}),"
                " so a model can score well without learning style."
            )
