"""The table of features that the trees read, with a row for each boundary."""

from collections.abc import Mapping, Sequence

import numpy as np

from raypan.tasks.style_change.trees import readability
from raypan.tasks.style_change.trees.context import Boundaries
from raypan.tasks.style_change.trees.counts import ENDS, OPENS, SHAPE, SIZES
from raypan.tasks.style_change.trees.cues import Cues
from raypan.tasks.style_change.trees.spaces import Paragraphs, Texts

Features = dict[str, np.ndarray]  # Columns, by the name of what they measure.

_MEANINGS = {
    "the words that they share": ("words", "stems", "phrases", "letters", "rarest", "overlaps"),
    "their subject": ("subjects", "fields", "details", "novelty", "encoder"),
    "their common words": ("common",),
    "their habits together": ("shapes", "habits", "axes", "agreement", "surprises"),
    "how they open and end": ("sides",),
    "the place in the document": ("position",),
    "their lengths": ("sizes",),
    "their curly or straight quotation marks": ("quotes",),
    "the build of their sentences": ("readability",),
    "the words of the two sentences that meet": ("seam words",),
    "the build of the two sentences that meet": ("seam readability",),
}
_HABIT = "habit "


def of(boundaries: Boundaries, cues: Cues, paragraphs: Paragraphs) -> Features:
    """Return the features of these boundaries."""
    found = {name: boundaries.similarities(each) for name, each in paragraphs.vectors.items()}
    before, after = paragraphs.habits[boundaries.left], paragraphs.habits[boundaries.left + 1]
    contrasts = np.stack([abs(before - after), np.minimum(before, after)], axis=2)
    found |= {f"{_HABIT}{n}": contrasts[:, n] for n in range(SIZES, before.shape[1])}
    found["sizes"] = np.c_[before[:, :SIZES], after[:, :SIZES], abs(before - after)[:, :SIZES]]
    found["novelty"] = np.c_[
        paragraphs.novelty[boundaries.left], paragraphs.novelty[boundaries.left + 1]
    ]
    shared = paragraphs.rarities[boundaries.left].minimum(paragraphs.rarities[boundaries.left + 1])
    rarest = shared.max(axis=1).toarray(), shared.power(4).sum(1)
    found["rarest"] = np.hstack([boundaries.around(each.ravel()) for each in rarest])
    terms = (paragraphs.vectors[name] for name in ("stems", "phrases", "letters"))
    found["overlaps"] = np.hstack([boundaries.overlaps(each) for each in terms])
    odds = cues.odds(paragraphs, boundaries.left)
    found |= {name: boundaries.around(each) for name, each in odds.items()}
    together = cues.surprises(paragraphs, boundaries.left)
    found["surprises"] = np.hstack([boundaries.around(each) for each in together.T])
    found["axes"] = boundaries.similarities(cues.project(paragraphs.dense))
    found["quotes"] = boundaries.similarities(paragraphs.quotes[:, None])
    found["readability"] = readability.contrasts(
        paragraphs.measures[boundaries.left], paragraphs.measures[boundaries.left + 1]
    )
    return found | {"position": boundaries.position()}


def of_seams(boundaries: Boundaries, seams: Texts) -> Features:
    """Return the features of the two sentences that meet at each boundary."""
    cosines = [boundaries.at_seams(each) for each in seams.vectors.values()]
    return {
        "seam words": np.hstack([*cosines, seams.novelty[::2], seams.novelty[1::2]]),
        "seam readability": readability.contrasts(seams.measures[::2], seams.measures[1::2]),
    }


def of_encoder(boundaries: Boundaries, vectors: np.ndarray) -> Features:
    """Return the features that a sentence encoder's vectors of the paragraphs add."""
    return {"encoder": boundaries.similarities(vectors)}


def table(features: Features) -> np.ndarray:
    return np.hstack(list(features.values()), dtype=np.float32)


def meanings(features: Mapping[str, np.ndarray], habits: Sequence[str]) -> list[str]:
    """Return what each column of the table measures, in words."""
    words = {name: meaning for meaning, names in _MEANINGS.items() for name in names}
    words |= {f"{_HABIT}{n}": _in_words(mark) for n, mark in enumerate(habits, SIZES)}
    return [words[name] for name, columns in features.items() for _ in range(columns.shape[1])]


def _in_words(mark: str) -> str:
    kinds = {SHAPE: "the pattern", OPENS: "opening with", ENDS: "ending with", "": "the use of"}
    prefix = next(filter(mark.startswith, kinds))
    return f"{kinds[prefix]} \u201c{mark.removeprefix(prefix)}\u201d"
