"""The record of how an answer came about. The fields of these classes are keys of its JSON."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri

Role = Literal["questioned", "known"]


@dataclass(frozen=True)
class Input:
    """A file or a string that was asked about, before anything was left out of it."""

    name: str
    role: Role
    sha256: str
    of: Literal["file", "text"]  # The file's bytes as they are stored, or the text in UTF-8.

    @classmethod
    def of_file(cls, name: str, role: Role, file: Uri) -> Self:
        with file.stream() as stream:
            return cls(name, role, hashlib.file_digest(stream, "sha256").hexdigest(), "file")

    @classmethod
    def of_text(cls, name: str, role: Role, text: str) -> Self:
        return cls(name, role, sha256_of(text), "text")


@dataclass(frozen=True)
class ModelUsed:
    """The model as it was loaded, before it was adapted to any reference of this question."""

    name: str
    source: str  # Its folder, its version in a registry, or the name of one that raypan ships.
    hash: str

    @classmethod
    def of(cls, predictor: Predictor, source: str) -> Self:
        return cls(predictor.model.settings.name, source, predictor.fingerprint())


@dataclass(frozen=True)
class ReferenceUsed:
    name: str
    texts: int
    authors: int  # 0 if it names none.
    hash: str | None  # None for a model folder that does not record it.

    @classmethod
    def of(cls, predictor: Predictor, name: str | None = None) -> Self | None:
        """Return the reference that the model is adapted to. A stored one has no `name`."""
        if not (facts := predictor.metadata.adaptation):
            return None
        name = name or "the texts that the model was adapted to"
        return cls(name, facts.texts, facts.authors, facts.hash)


@dataclass(frozen=True)
class Propositions:
    """What an answer weighs, and the prior that it starts from."""

    propositions: Sequence[str]  # The first, and its alternative.
    prior: float | None  # The probability of the first before the texts are read, if one is set.
    prior_basis: str  # Where that comes from, or why there is none.
    scale: str | None  # The published scale of the summary's words for a likelihood ratio.


@dataclass(frozen=True)
class Provenance(Propositions):
    """What was asked, of which texts, with which model, and when."""

    inputs: Sequence[Input]
    reference: ReferenceUsed | None
    model: ModelUsed
    version: str  # Of raypan.
    date: str  # In ISO 8601, in UTC.
    command: str  # The command line without its secrets, or the Python method.


def prior_basis(predictor: Predictor, cases: str) -> str:
    """Say where a model's prior comes from. It is the share of those `cases`."""
    if predictor.prior == 0.5:
        return "The two propositions are taken to be equally likely."
    return f"This is the share of {cases} in the data that the model was calibrated on."


def sha256_of(text: str) -> str:
    """Return the hex digest of a text's UTF-8 bytes."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
