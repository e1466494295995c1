"""Finds the sentences of a text by its punctuation, in any script."""

from itertools import pairwise

import regex

SENTENCE_END = regex.compile(
    r"[\p{Sentence_Terminal}\u2026][\p{Pe}\p{Pf}\"']* +|[\u3002\uff01\uff1f]"
)
_WORDY = regex.compile(r"\w")


def sentences(text: str) -> list[str]:
    """Return the sentences that have a word, or else the whole text."""
    cuts = [0, *(end.end() for end in SENTENCE_END.finditer(text)), len(text)]
    found = (text[start:end].strip() for start, end in pairwise(cuts))
    return list(filter(_WORDY.search, found)) or [text]
