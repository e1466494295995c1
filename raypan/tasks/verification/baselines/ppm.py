"""Cross-entropies under the character model of PAN's compression baseline.

A character costs what the longest context that the model saw it in says, or `UNSEEN_BITS`.
Give each n-gram of the model its cost less that of its suffix, the n-gram without its first
character. The steps of all the n-grams that end at a character then add up to that character's
cost, so a cross-entropy is a sum over the n-grams that the two texts share.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raypan.text.characters import code_points

UNSEEN_BITS = 8.0

_CODE_POINT_BITS = 21
_LAST_CHARACTER = (1 << _CODE_POINT_BITS) - 1


@dataclass(frozen=True, slots=True)
class Grams:
    """A text's distinct n-grams of one length, in the order of their keys."""

    keys: np.ndarray  # The context's row among the shorter n-grams, then the last character.
    counts: np.ndarray
    steps: np.ndarray  # In bits.


@dataclass(frozen=True, slots=True)
class Profile:
    length: int
    levels: Sequence[Grams]  # From single characters up, as far as the text is long.


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return what `np.unique` would, with its inverse and counts, for non-negative values.

    Sorting values with their places in the low bits is several times as fast as `argsort`.
    """
    width = len(values).bit_length()
    if int(values.max()).bit_length() + width > 63:
        return np.unique(values, return_inverse=True, return_counts=True)
    packed = values << width | np.arange(len(values))
    packed.sort()
    ranked = packed >> width
    edges = np.flatnonzero(np.concatenate([[True], ranked[1:] != ranked[:-1], [True]]))
    counts, inverse = np.diff(edges), np.empty_like(values)
    inverse[packed & (1 << width) - 1] = np.repeat(np.arange(len(counts)), counts)
    return ranked[edges[:-1]], inverse, counts


def profile(text: str, order: int) -> Profile:
    points = code_points(text)
    levels = []
    # For the n-gram that starts at each place, its row; and for each row, its cost.
    rows, bits = np.zeros(len(points) + 1, np.int64), np.array([UNSEEN_BITS])
    for context in range(min(order + 1, len(points))):
        found = rows[:-1] << _CODE_POINT_BITS | points[context:]
        keys, longer, counts = distinct(found)
        contexts, suffixes = keys >> _CODE_POINT_BITS, np.empty_like(keys)
        suffixes[longer] = rows[1:]
        costs = np.log2(np.bincount(contexts, counts)[contexts] / counts)
        levels.append(Grams(keys, counts.astype(np.int32), costs - bits[suffixes]))
        rows, bits = longer, costs
    return Profile(len(points), levels)


def cross_entropies(first: Profile, second: Profile) -> tuple[float, float]:
    """Return the bits a character of each text under the other's model.

    An empty text has `UNSEEN_BITS`.
    """
    of_first = of_second = 0.0
    twins = np.zeros(1, np.int64)  # For each context of the first, its row in the second, or -1.
    for mine, theirs in zip(first.levels, second.levels, strict=False):
        contexts = twins[mine.keys >> _CODE_POINT_BITS]
        here = np.flatnonzero(contexts >= 0)
        wanted = contexts[here] << _CODE_POINT_BITS | mine.keys[here] & _LAST_CHARACTER
        there = np.searchsorted(theirs.keys, wanted)
        shared = np.flatnonzero(theirs.keys.take(there, mode="clip") == wanted)
        here, there = here[shared], there[shared]
        of_first += (mine.counts[here] * theirs.steps[there]).sum()
        of_second += (theirs.counts[there] * mine.steps[here]).sum()
        twins = np.full(len(mine.keys), -1)
        twins[here] = there
    return (
        UNSEEN_BITS + of_first / max(first.length, 1),
        UNSEEN_BITS + of_second / max(second.length, 1),
    )


def pair_entropies(pairs: Sequence[Sequence[str]], order: int) -> np.ndarray:
    """Return a row of two cross-entropies for each pair.

    A text's profile is kept until its last use.
    """
    uses = Counter(text for pair in pairs for text in pair)
    kept: dict[str, Profile] = {}

    def use(text: str) -> Profile:
        if text not in kept:
            kept[text] = profile(text, order)
        uses[text] -= 1
        return kept[text] if uses[text] else kept.pop(text)

    return np.array([cross_entropies(*map(use, pair)) for pair in pairs]).reshape(-1, 2)
