"""What training and scoring know of a model."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, Literal, Self

import numpy as np

from raypan.config.settings import Compile, ModelSettings, Precision
from raypan.core.calibration import DOUBTFUL_BAND, Calibration
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record
from raypan.text.repairs import repaired
from raypan.utils.errors import UserError
from raypan.utils.notices import Notice

Files = Mapping[str, bytes]
WEIGHTS = "weights.safetensors"
ORIGIN = "origin.json"  # The commit of a backbone that came from the Hub.
REMOTE_CODE = "remote_code"  # The folder, among a model's files, of an encoder with its own code.

ON_GPU = {"auto": None, "cpu": False, "gpu": True}  # `Runtime.gpu` for each name of a device.


@dataclass(frozen=True)
class Runtime:
    """How to run a model. Nothing here changes a score beyond rounding, though int8 is coarse."""

    gpu: bool | None = None  # None: if this process sees one.
    precision: Precision | Literal["int8"] = "auto"
    batch_tokens: int | None = None
    fast: bool = True
    compile: Compile = "auto"
    workload: int = 0  # The labels or texts that one process can expect in the whole job.

    def __post_init__(self) -> None:
        if self.precision == "int8":
            if self.gpu:
                raise UserError("--precision int8 is for CPUs. Use --device cpu, or bf16 on a GPU")
            object.__setattr__(self, "gpu", False)

    def check_here(self) -> None:
        if self.gpu and not import_module("torch").cuda.is_available():
            raise UserError("a GPU was asked for, and this machine has none that torch can use")


@dataclass(frozen=True)
class Feature:
    """Something countable in two texts that moved their score."""

    kind: str
    spelling: str
    weight: float  # Its share of all the features' weight. Above zero, it speaks for one author.
    first: float  # How often each text has it in 1,000 characters.
    second: float


class Model(ABC):
    """A model is its settings and its files. It builds all else from them, on first use."""

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    shard_size: int = 256  # Records that are worth one task.
    wants_gpu: bool = False
    libraries: ClassVar[Sequence[str]] = ()  # Those that serving it needs, and other models do not.
    made_by: ClassVar[str | None] = None  # The command that makes it, if that is not `train`.
    is_guarded: bool = False  # Whether texts are repaired for it. A paper's model reads them as is.
    is_published: bool = False  # Whether it is someone's encoder, which may measure the subject.
    ignores_case: bool = False
    weighs_evidence: bool = False  # Whether its odds are calibrated, for unfamiliar text too.
    familiar_traits: frozenset[str] = frozenset()  # Those that its files show training to have had.

    def __init__(self, settings: Any, files: Files, runtime: Runtime | None = None) -> None:
        self.settings, self.files, self.runtime = settings, files, runtime or Runtime()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settings, self.files, self.runtime)

    @classmethod
    def class_for(cls, files: Files) -> "type[Model]":
        """Return the class that reads these files, which an earlier release may have written."""
        return cls

    @classmethod
    def trainable(cls) -> "type[Model]":
        """Return the class that trains this model, which may need more libraries than scoring."""
        return cls

    def own_calibration(self) -> Calibration:
        """Return the calibration that it has before one is fitted."""
        return Calibration(band=DOUBTFUL_BAND if self.weighs_evidence else None)

    def repair(self, text: str) -> str:
        """Return a text as `screen` and `encode` should get it."""
        if not self.is_guarded:
            return text
        return self.without_boilerplate(repaired(text, self.familiar_traits))

    def without_boilerplate(self, text: str) -> str:
        """Return a text without the passages that many of the model's reference texts have."""
        return text

    def encode(self, records: Sequence[Record]) -> Any:
        """Do the work on text that needs no weights, so that other CPUs can do it."""
        return records

    @abstractmethod
    def predict(self, encoded: Any) -> np.ndarray:
        """Return a float64 probability for each pair of neighbouring texts, record after record."""

    def banded(self, values: np.ndarray) -> np.ndarray:
        """Turn the probabilities inside the model's own band, if it has one, into non-answers."""
        return values

    def screen(self, text: str) -> Notice | str | None:
        """Return why this model cannot judge a text, worded to follow its name, or None."""
        return None

    def misfit(self, text: str, usual_length: int) -> float:
        """Return the probability that a text is of another kind than those that the model knows.

        Those have about `usual_length` characters. It is 0 if the model cannot tell.
        """
        return 0.0

    def explain(self, first: str, second: str) -> list[Feature]:
        """Return the features that weighed most for and against one author, if it can tell."""
        return []

    def signs(self, paragraphs: Sequence[str], log_odds: np.ndarray) -> list[dict[str, float]]:
        """Return what marks each boundary, with its part in the model's `log_odds`, if known."""
        return [{} for _ in paragraphs[1:]]

    def embedder(self) -> "Embedder | None":
        return None

    def as_parent_of(self, name: str) -> "Model | None":
        """Return this model as one of that name, for `train.init_from`, or None if it is none."""
        return self if self.settings.name == name else None

    def inherited_files(self, settings: Any, corpus: Corpus) -> Files:
        """Return the files, but for the weights, of a model that trains on from this one."""
        return {name: content for name, content in self.files.items() if name != WEIGHTS}

    def on(self, runtime: Runtime) -> Self:
        return type(self)(self.settings, self.files, runtime)

    def without_weights(self) -> Self:
        files = {name: data for name, data in self.files.items() if not name.endswith(WEIGHTS)}
        return type(self)(self.settings, files, self.runtime)

    def read_json(self, name: str) -> Any:
        return json.loads(self.files[name])


class Embedder(Model):
    """A model that reads each text alone, so a text is embedded once however many pairs have it."""

    shard_size = 2**16

    def encode_texts(self, texts: Sequence[str]) -> Any:
        return texts

    @abstractmethod
    def embed(self, encoded: Any) -> np.ndarray:
        """Return a float32 row for each text."""

    @abstractmethod
    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Return a probability for each pair of row numbers."""

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """Return the part of each row whose cosines say how alike two texts are."""
        return rows

    def embed_vectors(self, encoded: Any) -> np.ndarray:
        """Return `vectors(embed(encoded))`. A model may skip the work that only pairs need."""
        return self.vectors(self.embed(encoded))

    def search_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Return these vectors as a search compacts and stores them, by default unchanged."""
        return vectors

    def embedder(self) -> "Embedder | None":
        return self

    def encode(self, records: Sequence[Record]) -> Any:
        rows: dict[str, int] = {}
        pairs = [[rows.setdefault(text, len(rows)) for text in each.texts] for each in records]
        return self.encode_texts(list(rows)), np.array(pairs)

    def predict(self, encoded: Any) -> np.ndarray:
        texts, pairs = encoded
        return self.compare(self.embed(texts), pairs)


def as_json(value: Any) -> bytes:
    return json.dumps(value, allow_nan=False).encode()
