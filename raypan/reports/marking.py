"""Finds the features that a model names in the text that a person reads."""

from collections.abc import Sequence
from itertools import groupby

import regex

from raypan.core.model import Feature

Span = tuple[str, Feature | None]

_FEWEST_CHARACTERS = 3  # A shorter run of letters would mark most words.
_GAP = "gap"
_WILDCARDS = {
    "'": r"[\p{Quotation_Mark}`]+",
    "--": r"(?:--+|[\u2013\u2014\u2015])",
    "...": r"(?:\.(?: ?\.)+|\u2026)",
}


def marked(text: str, features: Sequence[Feature]) -> list[Span]:
    """Split a text into spans, each with the heaviest feature that covers it, if any does."""
    owners: list[Feature | None] = [None] * len(text)
    for feature in sorted(features, key=lambda each: abs(each.weight)):
        if pattern := _pattern(feature):
            for match in regex.finditer(pattern, text, regex.IGNORECASE):
                # A frame's uncommon words are of the subject, and are no part of the evidence.
                gaps = [range(*span) for span in match.spans(_GAP)] if match.groups() else []
                for place in set(range(*match.span())).difference(*gaps):
                    owners[place] = feature
    runs = groupby(zip(text, owners, strict=True), lambda each: each[1])
    return [("".join(character for character, _ in run), feature) for feature, run in runs]


def _pattern(feature: Feature) -> str | None:
    """A model spells a feature in lower case, with plain quotes and spaces around its marks."""
    spelling, tokens = feature.spelling, feature.spelling.split()
    is_words = feature.kind in ("word", "phrase", "frame")
    is_faint = len(spelling) < _FEWEST_CHARACTERS and regex.search(r"\w", spelling)
    if not tokens or not (is_words or feature.kind == "characters") or (is_faint and not is_words):
        return None
    if feature.kind == "frame" and not any(token.isalpha() for token in tokens):
        return None
    edge = r"(?:(?<!\w)|(?!\w))"  # Anywhere but inside a word.
    inside = rf"{edge}\s*".join(_token(each, feature.kind) for each in tokens)
    start, end = (edge if is_words or each == " " else "" for each in (spelling[0], spelling[-1]))
    return start + inside + end


def _token(token: str, kind: str) -> str:
    if kind == "frame" and token == "_":
        return rf"(?P<{_GAP}>\w+)"
    return _WILDCARDS.get(token) or str(regex.escape(token)).replace("0", r"\d")
