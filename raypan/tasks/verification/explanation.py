"""Choosing the features that best explain a score."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import regex

from raypan.core.model import Feature
from raypan.text.characters import UNSPACED

_EACH_WAY, _MOST_TRIED = 25, 300
_FEWEST_WORDS = 5
_WORD = regex.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]+")
_PART = regex.compile(rf" ?(?:{_WORD.pattern}) ?")


def top_features(
    weights: np.ndarray,
    counts: np.ndarray,
    texts: Sequence[str],
    spell: Callable[[int], tuple[str, str]],
    is_style_word: Callable[[str], bool] = lambda word: False,
) -> list[Feature]:
    """Return the heaviest features that either text has, but none that shows a subject.

    `spell` names a column's feature.
    """
    order = np.argsort(-np.abs(weights), kind="stable")
    order = order[counts[:, order].any(0)]
    words = " ".join(f" {word} " for word in set(_WORD.findall(" ".join(texts).casefold())))

    def is_habit(column: int) -> bool:
        kind, spelling = spell(column)
        if kind == "shape":
            return True
        if kind != "characters":
            return all(map(is_style_word, _WORD.findall(spelling)))
        # Its letters must be a common word, or else a part of many words, such as an ending.
        parts = _PART.findall(spelling.casefold())
        return all(
            is_style_word(part.strip()) or words.count(part) >= _FEWEST_WORDS for part in parts
        )

    sides = (order[sign * weights[order] > 0][:_MOST_TRIED].tolist() for sign in (1, -1))
    chosen = [column for own in sides for column in islice(filter(is_habit, own), _EACH_WAY)]
    rates = 1000 * counts / np.array([[len(text) or 1] for text in texts])
    total = np.abs(weights).sum()
    return [Feature(*spell(n), float(weights[n] / total), *rates[:, n].tolist()) for n in chosen]
