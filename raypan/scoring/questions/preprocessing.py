"""A questioned text and a known one as a model should get them: repaired, and sharing nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

from raypan.core.model import Model
from raypan.core.text import passages
from raypan.core.text.repairs import repair
from raypan.core.text.traits import is_table
from raypan.corpus.reading.fields import as_text
from raypan.scoring.questions.prose import unwrapped

_LEAST_SHARED = 0.01  # Of either text. Less is a stock phrase, and changes nothing.


@dataclass(frozen=True)
class Pair:
    texts: tuple[str, str]
    shared: int  # How many characters were left out of the questioned text, as being in both.


def prepared(model: Model, texts: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Each text on one line, and notes on what was done to it. A table stays one, to be refused."""
    found, notes = {}, list[str]()
    for name, text in texts.items():
        text, repairs = repair(as_text(text, "text"), model.familiar_traits)
        notes += (f"{name} {each.note}" for each in repairs if each.note)
        own = model.repair(text)
        if len(own) < len(text):
            notes.append(f"{name} shares passages with the reference texts, which were left out")
        found[name] = own if is_table(own) else unwrapped(own)
    return found, notes


def apart(text: str, others: Mapping[str, str]) -> dict[str, Pair]:
    """The questioned text with each known one, without the passages that those two share."""
    own, pairs = passages.distinct(text), {}
    for name, other in others.items():
        shared = passages.both(own, passages.distinct(other))
        first, second = (passages.without(each, shared) for each in (text, other))
        if (
            max(1 - len(a) / (len(b) or 1) for a, b in ((first, text), (second, other)))
            < _LEAST_SHARED
        ):
            first, second = text, other
        pairs[name] = Pair((first, second), len(text) - len(first))
    return pairs
