"""Readies a user's texts for a question: repairs them, and leaves out what they share."""

from collections.abc import Mapping, Sequence

import numpy as np

from raypan.core.model import Model
from raypan.corpus.reading.fields import as_text
from raypan.text import passages
from raypan.text.prose import unwrapped
from raypan.text.repairs import repair
from raypan.text.traits import is_table
from raypan.utils.hashing import isin_sorted
from raypan.utils.notices import Notice, TextCode

_LEAST_SHARED = 0.01  # Of a text. A smaller share is a stock phrase, and is kept.


def repaired(model: Model, texts: Mapping[str, str]) -> tuple[dict[str, str], list[Notice]]:
    """Repair and unwrap each text, and say what changed. A table is kept as is, to be refused."""
    found, notices = {}, list[Notice]()
    for name, text in texts.items():
        text, repairs = repair(as_text(text, "text"), model.familiar_traits)
        notices += (each.notice.about(name) for each in repairs if each.notice)
        own = model.without_boilerplate(text)
        if len(own) < len(text):
            notices.append(TextCode.BOILERPLATE().about(name))
        found[name] = own if is_table(own) else unwrapped(own)
    return found, notices


def pairs_without_shared(text: str, others: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """Pair the text with each of the others, without the passages that those two share."""
    own, pairs = passages.unique_shingles(text), {}
    for name, other in others.items():
        theirs = passages.unique_shingles(other)
        shared = theirs[isin_sorted(theirs, own)]
        first, second = (passages.without(each, shared) for each in (text, other))
        is_slight = _is_slight(first, text) and _is_slight(second, other)
        pairs[name] = (text, other) if is_slight else (first, second)
    return pairs


def without_shared(texts: Sequence[str], owners: Sequence[int]) -> list[str]:
    """Remove the passages that two owners share. One owner's repeated passage is kept once."""
    shingles, found = list(map(passages.unique_shingles, texts)), list(texts)
    repeated = passages.boilerplate(shingles, fewest=2)
    earlier = dict.fromkeys(owners, repeated[:0])
    for row in sorted(range(len(texts)), key=lambda row: (-len(texts[row]), texts[row])):
        own, before = shingles[row][isin_sorted(shingles[row], repeated)], earlier[owners[row]]
        found[row], earlier[owners[row]] = without(texts[row], before), np.union1d(before, own)
    across = passages.boilerplate(list(earlier.values()), fewest=2)
    return [without(text, across) for text in found]


def without(text: str, shingles: np.ndarray) -> str:
    """Remove the passages that have these shingles, unless they are only stock phrases."""
    rest = passages.without(text, shingles)
    return text if _is_slight(rest, text) else rest


def left_out(name: str, before: str, after: str, other: str) -> list[Notice]:
    """Return the notice, if one is due, that a text lost the passages it shares with `other`."""
    shared = len(before) - len(after)
    return [TextCode.SHARED(length=shared, other=other).about(name)] if shared else []


def _is_slight(rest: str, text: str) -> bool:
    return len(text) - len(rest) < _LEAST_SHARED * len(text)
