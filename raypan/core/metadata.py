"""What a model folder records about its model's making: the `about` of its manifest."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from raypan.core.data_profile import DataProfile
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat
from raypan.storage.uri import Uri


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", populate_by_name=True)


class DatasetFacts(_Stored):
    """The size of a set that a model was trained or measured on, and its report there."""

    source: str | None = None  # None for a set that was split from another.
    texts: int = 0
    authors: int = 0
    labels: int = 0
    positive: float  # The share of yes among the labels.
    report: dict[str, Any] | None = None

    @classmethod
    def of(cls, corpus: Corpus, source: Uri | None, report: Mapping[str, Any] | None) -> Self:
        authors = {*flat(corpus.records, "authors"), *flat(corpus.known, "authors")} - {None}
        return cls(
            source=f"{source.parent.name}/{source.name}" if source else None,
            texts=len(corpus.keys()),
            authors=len(authors),
            labels=len(corpus.labels),
            positive=float(corpus.labels.mean()),
            report={key: report[key] for key in report if key != "slices"} if report else None,
        )


class Adaptation(_Stored):
    """The reference that a model was adapted to."""

    model: str  # The name of the model that it was adapted from.
    share: float  # How much of a score comes from that model's vectors.
    texts: int
    authors: int = 0
    hash: str | None = None


class Parent(_Stored):
    """The model that training started from."""

    name: str
    fingerprint: str
    run: str | None = None


class PopulationTrials(_Stored):
    """The log10 likelihood ratios of pairs of reference texts, by one author and by two."""

    authors: int
    same: list[float]
    different: list[float]


class ModelMetadata(_Stored):
    """How a model was trained, and how it did."""

    run: str | None = None  # The id of its MLflow run.
    status: str = "ok"
    settings: str | None = None  # A digest of the settings that decided the model.
    data: dict[str, str] = {}  # The fingerprint of each set, by its name.
    split: dict[str, Any] = {}  # The keys of `data.split`, if that made the validation set.
    validation: dict[str, float | None] = {}
    profile: DataProfile = Field(default=DataProfile(), alias="reference")
    sets: dict[str, DatasetFacts] = {}
    calibrated_on: str | None = None  # The fingerprint of the labels of `raypan calibrate`.
    parent: Parent | None = None
    trained_on: str | None = None  # As `seen_records` describes them, if its task keeps them.
    published: str | None = None  # The encoder that it is or was adapted from, with its commit.
    adaptation: Adaptation | None = None
    population: PopulationTrials | None = None

    def stored(self) -> dict[str, Any]:
        """Return the manifest's entry, which has only what was recorded."""
        recorded = self.model_dump(by_alias=True, exclude_unset=True)
        return {key: value for key, value in recorded.items() if value not in (None, {})}

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)
