"""The fitted numbers of a model folder. `scripts.train_default_segmenter` fits them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from raypan.config.settings import Section
from raypan.core.model import Files
from raypan.core.segmenter import COEFFICIENTS

# Folders of raypan 0.1.0 hold no coefficients, and their thresholds belong to these. Never refit.
_LEGACY = Path(__file__).with_name("legacy.json")


class AuthorFormulas(Section):
    """One formula for a cut in two, and one for a passage after which the first hand returns."""

    cut: dict[str, float]
    passage: dict[str, float]
    one_author: tuple[float, float]
    """This and `two_authors` are as in `Formulas`, but of the lower of the two formulas' scores."""
    two_authors: tuple[float, float]

    def score(self, details: Mapping[str, float]) -> float:
        return score(self.passage if details["passage"] else self.cut, details)


class Formulas(Section):
    """Linear formulas, each a weight for every measure and a `constant`."""

    contrast: dict[str, float]
    """Above zero where a part differs from the rest more than the parts of one text do."""
    author: AuthorFormulas | None
    """Above zero where it also differs more than one author's separate pieces do."""
    one_author: tuple[float, float]
    """This and `two_authors` are the 5th and 95th percentiles of the contrast formula's scores."""
    two_authors: tuple[float, float]


class Coefficients(Section):
    alone: Formulas
    with_reference: Formulas
    prose: dict[str, float] | None = None
    """Above zero for continuous prose, and below it for writing like messages and posts."""

    @classmethod
    def of(cls, files: Files) -> Self:
        """Read a model's coefficients."""
        return cls.model_validate_json(files.get(COEFFICIENTS) or _LEGACY.read_bytes())


def score(weights: Mapping[str, float], measures: Mapping[str, float]) -> float:
    """Apply a formula. It may leave some of the measures unused."""
    terms = {"constant": 1.0, **measures}
    return sum(weight * terms[name] for name, weight in weights.items())
