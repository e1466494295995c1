"""Completes an answer with its provenance, and with the warnings that were given on the way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TypeVar

from raypan import __version__
from raypan.analysis.grouping import Grouping
from raypan.analysis.propositions import Propositions
from raypan.analysis.provenance import Input, ModelUsed, Provenance, ReferenceUsed, sha256_of
from raypan.analysis.segmentation import Segmentation
from raypan.analysis.verdicts import Comparison, Comparisons

Answer = TypeVar("Answer", Comparison, Comparisons, Grouping, Segmentation)


@dataclass(frozen=True)
class Circumstances:
    """What the caller knows of a question, and the analysis of its texts does not."""

    command: str
    inputs: Sequence[Input]
    model: ModelUsed
    reference: ReferenceUsed | None
    warnings: Sequence[str]


def recorded(answer: Answer, asked: Propositions, given: Circumstances) -> Answer:
    provenance = Provenance(
        propositions=[asked.first, asked.alternative],
        prior=asked.prior,
        prior_basis=asked.prior_basis,
        scale=asked.scale,
        inputs=list(dict.fromkeys(given.inputs)),
        reference=given.reference,
        model=given.model,
        version=__version__,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        command=given.command,
    )
    warnings = list(dict.fromkeys([*given.warnings, *answer.warnings]))
    return replace(answer, warnings=warnings, provenance=provenance)


class HashedReference:
    """Reference texts that are counted and hashed as they are read, since they may be many."""

    def __init__(self, name: str, texts: Iterable[str]) -> None:
        self._name, self._texts, self._hashes = name, texts, list[str]()

    def __iter__(self) -> Iterator[str]:
        for text in self._texts:
            self._hashes.append(sha256_of(text))
            yield text

    def used(self) -> ReferenceUsed:
        """Describe the texts that were read. Their order does not change the hash."""
        digest = sha256_of("".join(sorted(self._hashes)))
        return ReferenceUsed(self._name, len(self._hashes), 0, digest)
