"""Boosted trees over the habits and similarities of paragraphs, and their document's context."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field
from safetensors.numpy import load, save
from scipy import sparse

from raypan.config.settings import Calibrate, Count, ModelSettings, Name
from raypan.core import catalog
from raypan.core.calibration import FEWEST_OF_A_CLASS, Calibration, fit_logistic
from raypan.core.classical import FitContext
from raypan.core.ensemble import Ensemble, load_member, packed
from raypan.core.model import Files, Model, Runtime, as_json
from raypan.core.predictor import Encoded, Predictor
from raypan.core.scores import logit, sigmoid
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record, sizes
from raypan.tasks.style_change.trees import features, stacking
from raypan.tasks.style_change.trees.context import Boundaries
from raypan.tasks.style_change.trees.counts import Counts
from raypan.tasks.style_change.trees.cues import Cues
from raypan.tasks.style_change.trees.features import Features
from raypan.tasks.style_change.trees.spaces import Paragraphs, Spaces
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng

TREES, MARKS, SPACES, CUES = "trees.json", "marks.json", "spaces.safetensors", "cues.safetensors"

_TASK, _MEMBERS = "style-change", "the member models"
_FOLDS, _PATIENCE = 5, 40
_SIGNS, _LEAST_SIGN = 3, 0.15  # The most signs named for a boundary, and their least log-odds.

Seams = tuple[Counts, sparse.csr_array] | None  # The sentences at the boundaries, and their marks.


class TreesSettings(ModelSettings):
    members: list[Name] = Field([])
    """Trained models to stack, as folders or URIs. Their odds are blended with the trees' on those
    documents of `data.train` that no member trained on."""
    encoder: Name | None = Field(None, exclude_if=lambda value: value is None)
    """A published sentence encoder, as `hf://OWNER/NAME` or a folder. It is not trained. The trees
    read its cosines beside their own, and the model folder keeps a copy of it."""
    seams: bool = True
    """Whether the trees also compare the last sentence before each boundary with the first after
    it. Turn it off to see how much of a score rests on those two sentences."""
    trees: Count = 1500
    """The most trees in each of the five folds. Boosting stops when they no longer help."""
    learning_rate: float = Field(0.06, gt=0, le=1)
    """The share of each tree's correction that is kept."""
    leaves: int = Field(24, ge=2)
    """The most leaves of a tree."""
    sample: Count = 20_000
    """The most documents to fit on. The seed determines the sample."""


@dataclass(frozen=True)
class Inputs:
    """What can be made of some documents without weights."""

    boundaries: Boundaries
    found: Features  # Empty if they have no boundary.
    for_members: Sequence[Encoded] = ()
    for_encoder: Any = None


class Trees(Ensemble):
    """Its `members` are the stacked models, and then any encoder."""

    Settings = TreesSettings
    libraries = ("lightgbm",)
    fits_on_unseen = True

    def __init__(self, settings: Any, files: Files, runtime: Runtime | None = None) -> None:
        super().__init__(settings, files, runtime)
        self.shard_size = min(self.shard_size, Model.shard_size)
        self._stacked = self.members[: len(settings.members)]
        self._encoder = self.members[-1].model.embedder() if settings.encoder else None

    @classmethod
    def fit(cls, settings: TreesSettings, corpus: Corpus, job: FitContext) -> Files:
        members = [load_member(name, _TASK, job) for name in settings.members]
        encoders = [_load_encoder(settings.encoder, job)] if settings.encoder else []
        whole = {job.data, corpus.fingerprint()}
        corpus = corpus.sample(settings.sample, seeded_rng(job.seed, "fitting sample"))
        fresh = stacking.unseen_by(dict(zip(settings.members, members, strict=True)), corpus, whole)
        records, labels = corpus.read(), corpus.labels
        boundaries = Boundaries([len(each.texts) for each in records])
        folds = _folds(boundaries, labels, job.seed)
        texts = _paragraphs(records)
        counts = Counts.of(texts)
        chosen, found = Spaces.of_marks(counts, boundaries.left, labels), Features()
        marks = chosen.count_marks(counts)
        seams = _seams(settings, chosen, texts, boundaries)

        def fitted_to(rows: np.ndarray | slice) -> tuple[Spaces, Cues, Paragraphs]:
            spaces = chosen.with_words(counts, boundaries.left[rows], labels[rows], job.seed)
            paragraphs = spaces.embed_paragraphs(counts, marks)
            return spaces, Cues.fit(paragraphs, boundaries.left[rows], labels[rows]), paragraphs

        for held in folds:
            for name, columns in _features(boundaries, *fitted_to(~held), seams).items():
                found.setdefault(name, columns)[held] = columns[held]
        spaces, cues, _ = fitted_to(slice(None))
        for encoder in encoders:
            found |= features.of_encoder(boundaries, job.embed(encoder, texts))
        boosters, odds = _boost(settings, features.table(found), labels, folds, job.seed)
        blend: list[float] = []
        if members:
            unseen, own = corpus.subset(fresh), odds[fresh[boundaries.documents]]
            theirs, labels = [logit(job.score(each, unseen)) for each in members], unseen.labels
            inputs = stacking.inputs(Boundaries(sizes(unseen.records)), own, theirs)
            weights, intercept = fit_logistic(inputs, labels)
            blend, odds = [*weights, intercept], inputs @ weights + intercept
        calibration = catalog.task(_TASK).calibrate(labels, sigmoid(odds), Calibrate(enabled=True))
        fitted = {"boosters": boosters, "blend": blend, "calibration": calibration.model_dump()}
        return {
            **packed([*members, *encoders]),
            MARKS: as_json(spaces.marks),
            SPACES: save(dict(spaces.arrays)),
            CUES: save(dict(cues.arrays)),
            TREES: as_json(fitted),
        }

    @classmethod
    def loads_models(cls, settings: TreesSettings) -> bool:
        return bool(settings.members or settings.encoder)

    def own_calibration(self) -> Calibration:
        return Calibration(**self._fitted["calibration"])

    def encode(self, records: Sequence[Record]) -> Inputs:
        own = self._own_inputs(records)
        members = self._stacked if own.found else ()
        return replace(own, for_members=[member.encode(records) for member in members])

    def predict(self, encoded: Inputs) -> np.ndarray:
        if not encoded.found:
            return np.empty(0)
        own = self._mean(self._with_encoder(encoded), raw_score=True)
        if not self._stacked:
            return sigmoid(own)
        parts = zip(self._stacked, encoded.for_members, strict=True)
        theirs = [logit(member.predict(each).values) for member, each in parts]
        *weights, intercept = self._fitted["blend"]
        return sigmoid(stacking.inputs(encoded.boundaries, own, theirs) @ weights + intercept)

    def signs(self, paragraphs: Sequence[str], log_odds: np.ndarray) -> list[dict[str, float]]:
        """The members do not run again: their part is what the trees leave unexplained."""
        found = self._with_encoder(self._own_inputs([Record(None, paragraphs)]))
        contributions, theirs = self._mean(found, pred_contrib=True), np.zeros(len(log_odds))
        if self._stacked:
            weight, *_, intercept = self._fitted["blend"]
            contributions *= weight
            theirs = log_odds - intercept - contributions.sum(1)
        meanings = features.meanings(found, self._spaces.habit_names)
        signs = []
        for shares, blended in zip(contributions, theirs, strict=True):
            sums = defaultdict(float, {_MEMBERS: float(blended)})
            for meaning, share in zip(meanings, shares[:-1].tolist(), strict=True):
                sums[meaning] += share
            strongest = sorted(sums, key=lambda each: -abs(sums[each]))[:_SIGNS]
            signs.append({n: round(sums[n], 2) for n in strongest if abs(sums[n]) >= _LEAST_SIGN})
        return signs

    def _own_inputs(self, records: Sequence[Record]) -> Inputs:
        boundaries = Boundaries([len(each.texts) for each in records])
        if not len(boundaries.left):
            return Inputs(boundaries, {})
        texts = _paragraphs(records)
        spaces, counts = self._spaces, Counts.of(texts)
        paragraphs = spaces.embed_paragraphs(counts, spaces.count_marks(counts))
        seams = _seams(self.settings, spaces, texts, boundaries)
        return Inputs(
            boundaries,
            _features(boundaries, spaces, self._cues, paragraphs, seams),
            for_encoder=self._encoder.encode_texts(texts) if self._encoder else None,
        )

    def _with_encoder(self, encoded: Inputs) -> Features:
        if not self._encoder:
            return encoded.found
        vectors = self._encoder.embed_vectors(encoded.for_encoder)
        return encoded.found | features.of_encoder(encoded.boundaries, vectors)

    def _mean(self, found: Features, **kind: bool) -> np.ndarray:
        table = features.table(found)
        return np.asarray(np.mean([each.predict(table, **kind) for each in self._boosters], axis=0))

    @cached_property
    def _fitted(self) -> dict[str, Any]:
        return dict(self.read_json(TREES))

    @cached_property
    def _boosters(self) -> list[Any]:
        from lightgbm import Booster

        return [Booster(model_str=each) for each in self._fitted["boosters"]]

    @cached_property
    def _spaces(self) -> Spaces:
        return Spaces(self.read_json(MARKS), load(self.files[SPACES]))

    @cached_property
    def _cues(self) -> Cues:
        return Cues(load(self.files[CUES]))


def _paragraphs(records: Sequence[Record]) -> list[str]:
    return [text for each in records for text in each.texts]


def _seams(
    settings: TreesSettings, spaces: Spaces, texts: Sequence[str], boundaries: Boundaries
) -> Seams:
    if not settings.seams:
        return None
    counts = Counts.of_seams(texts, boundaries.left)
    return counts, spaces.count_marks(counts)


def _features(
    boundaries: Boundaries, spaces: Spaces, cues: Cues, paragraphs: Paragraphs, seams: Seams
) -> Features:
    found = features.of(boundaries, cues, paragraphs)
    return found | features.of_seams(boundaries, spaces.embed(*seams)) if seams else found


def _load_encoder(name: str, job: FitContext) -> Predictor:
    encoder = job.load(name)
    if not encoder.model.is_published:
        raise UserError(
            f"model.encoder: {name} is a trained raypan model, and not a published encoder.",
            "Give one such as hf://sentence-transformers/all-MiniLM-L6-v2."
            " A style-change model belongs in model.members",
        )
    return encoder


def _folds(boundaries: Boundaries, labels: np.ndarray, seed: int) -> list[np.ndarray]:
    """Return a mask of the boundaries in each fold, which has whole documents."""
    documents, places = np.unique(boundaries.documents, return_inverse=True)
    numbers = seeded_rng(seed, "folds").permutation(len(documents))[places] % _FOLDS
    folds, changes = [numbers == fold for fold in range(_FOLDS)], int(labels.sum())
    has_both = all(held.any() and len(np.unique(labels[~held])) == 2 for held in folds)
    if min(changes, len(labels) - changes) < FEWEST_OF_A_CLASS or not has_both:
        raise UserError(
            f"the trees need {FEWEST_OF_A_CLASS} boundaries of each kind, spread over {_FOLDS}"
            f" documents or more, but {changes:,} of the {len(labels):,} training boundaries in"
            f" {len(documents):,} documents have a change"
        )
    return folds


def _boost(
    settings: TreesSettings,
    table: np.ndarray,
    labels: np.ndarray,
    folds: Sequence[np.ndarray],
    seed: int,
) -> tuple[list[str], np.ndarray]:
    """Return each fold's trees as text, and each boundary's log-odds from its own fold's."""
    import lightgbm

    parameters = {
        "objective": "binary",
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.leaves,
        "min_data_in_leaf": min(max(len(labels) // 50, 5), 40),
        "extra_trees": True,
        "feature_fraction": 0.2,
        "lambda_l2": 20,
        "max_bin": 63,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    }
    fitted: Any = lightgbm.cv(
        parameters,
        lightgbm.Dataset(table, labels),
        settings.trees,
        [(np.flatnonzero(~held), np.flatnonzero(held)) for held in folds],
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        return_cvbooster=True,
    )["cvbooster"]
    odds, count = np.empty(len(labels)), fitted.best_iteration
    for booster, held in zip(fitted.boosters, folds, strict=True):
        odds[held] = booster.predict(table[held], num_iteration=count, raw_score=True)
    return [each.model_to_string(count) for each in fitted.boosters], odds


MODEL = Trees
