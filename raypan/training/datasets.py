"""A training job's data: read, checked and split."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raypan.config.settings import Calibrate, Data, Settings, Split
from raypan.core import seen_records
from raypan.core.metadata import ModelMetadata
from raypan.core.task import Task
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import Corpus, StoredCorpus
from raypan.corpus.records import Source, flat
from raypan.evaluation.audit import audit
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import Mapper, call, map_locally

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Datasets:
    train: Corpus
    validation: Corpus
    calibration: Corpus | None = None
    test: Corpus | None = None

    def named(self) -> dict[str, Corpus]:
        return {name: corpus for name, corpus in vars(self).items() if corpus is not None}

    def held_out(self) -> dict[str, Corpus]:
        return {name: corpus for name, corpus in self.named().items() if name != "train"}

    def record(self) -> dict[str, Any]:
        """Return which records and authors were held out."""
        return {
            name: {
                "ids": corpus.records["id"].to_pylist(),
                "authors": sorted(set(flat(corpus.records, "authors")) - {None}),
            }
            for name, corpus in self.held_out().items()
        }


@dataclass(frozen=True)
class SeenRecords:
    """The records that a run's members or parent trained on, which cannot measure its model."""

    key: str  # The setting that names those models.
    models: Sequence[ModelMetadata]
    # Half of the other records stay in the training set: always, or if the data is not the models'.
    fits_on_unseen: bool = False
    trains_on_new: bool = False

    def among(self, corpus: Corpus, origin: str) -> np.ndarray:
        """Return a mask of the seen records, which are from an input with that fingerprint."""
        return seen_records.by_any(self.models, corpus, {origin})

    def hold_out(
        self, corpus: Corpus, origin: str, fraction: float, seed: int
    ) -> np.ndarray | None:
        """Return a mask of unseen records for validation, or None if any split is as good."""
        unseen = np.flatnonzero(~self.among(corpus, origin))
        has_new = any(each.data.get("train") != origin for each in self.models)
        is_halved = self.fits_on_unseen or (self.trains_on_new and has_new)
        most = len(unseen) // 2 if is_halved else len(unseen)
        if not most or len(unseen) == len(corpus):
            return None
        count = min(most, math.ceil(fraction * len(corpus)))
        held = seeded_rng(seed, "unseen by members").permutation(unseen)[:count]
        return np.isin(np.arange(len(corpus)), held)


def read_datasets(
    settings: Settings,
    task: Task,
    builder: CorpusBuilder,
    mapper: Mapper = map_locally,
    seen: SeenRecords | None = None,
) -> tuple[Datasets, dict[str, str]]:
    """Return the sets and each input's fingerprint. The mapper does what grows with the data."""
    inputs = {}
    for name in "train", "validation", "test":
        if where := getattr(settings.data, name):
            source = _source(settings.data, where, name)
            log.info(f"Reading {source.uri}")
            inputs[name] = source.uri, task.prepare(source, builder, labelled=True)
    # Not the model's settings, whose class may be from a package that the workers lack.
    plan = settings.data, settings.calibration, settings.seed, seen
    sets, fingerprints = call(mapper, _load_and_split, task, inputs, *plan)
    log.info(", ".join(f"{name}: {len(each):,} {task.unit}" for name, each in sets.named().items()))
    for name, corpus in sets.held_out().items():
        origin = fingerprints.get(name, fingerprints["train"])
        if seen and (count := seen.among(corpus, origin).sum()):
            is_sure = all(each.trained_on for each in seen.models)
            log.warning(
                f"{seen.key} {'' if is_sure else 'may have '}trained on {count:,} of the"
                f" {len(corpus):,} {name} {task.unit}, which makes the results on them too good"
            )
    return sets, fingerprints


def audit_datasets(task: Task, sets: Datasets, mapper: Mapper) -> dict[str, Any]:
    """Audit the split where the mapper runs, because that reads texts."""
    return dict(call(mapper, audit, task, sets.train, sets.validation))


def _load_and_split(
    task: Task,
    inputs: Mapping[str, tuple[Uri, StoredCorpus]],
    data: Data,
    calibration: Calibrate,
    seed: int,
    seen: SeenRecords | None,
) -> tuple[Datasets, dict[str, str]]:
    read = {}
    for name, (uri, prepared) in inputs.items():
        pairs = data.pairs if name == "train" else None
        read[name] = task.with_problems(prepared.load(), pairs, seed)
        if not len(read[name].labels):
            raise UserError(f"{uri}: holds no labels to learn from or to measure on")
    fingerprints = {name: corpus.fingerprint() for name, corpus in read.items()}
    if (labels := read["train"].labels).min() == labels.max():
        raise UserError(
            f"{inputs['train'][0]}: has one class only:"
            f" all {len(labels):,} labels are {'true' if labels[0] else 'false'}"
        )

    split_seed = seed if data.split.seed is None else data.split.seed

    def split_off(split: Split) -> tuple[Corpus, Corpus]:
        corpus, origin = read["train"], fingerprints["train"]
        held = seen.hold_out(corpus, origin, split.fraction, split_seed) if seen else None
        if held is None:
            return task.split(corpus, split, split_seed)
        return corpus.subset(~held), corpus.subset(held)

    if "validation" not in read:
        read["train"], read["validation"] = split_off(data.split)
    if calibration.enabled and (share := calibration.holdout):
        read["train"], read["calibration"] = split_off(Split(fraction=share))
    for name, corpus in read.items():
        if not len(corpus.labels):
            raise UserError(f"too few {task.unit}: the split leaves {name} with no labels")
    return Datasets(**read), fingerprints


def _source(data: Data, where: str, split: str) -> Source:
    texts = Uri.of(data.texts).existing() if data.texts else None
    reading = data.encoding, data.columns, split
    return Source(Uri.of(where).existing(), texts, *reading, is_split_implied=True)
