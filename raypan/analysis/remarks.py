"""Warnings about texts, each said once however many texts it is true of."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from raypan.analysis.display import counted
from raypan.core import guards

_NAMED = 3
_NUMBER = re.compile(r"\d[\d,]*")


class Remark(NamedTuple):
    text: str | None  # The name of the text that it is about, if it is about one.
    words: str  # Worded to follow that name.


ADVICE = Remark(None, guards.ADVICE[0].lower() + guards.ADVICE[1:])


def said_once(remarks: Iterable[Remark]) -> list[str]:
    """Remarks that differ only in their figures are one warning."""
    kinds: defaultdict[str, dict[str | None, str]] = defaultdict(dict)
    for name, words in remarks:
        kinds[_NUMBER.sub("", words)].setdefault(name, words)
    warnings = []
    for kind in kinds.values():
        (first, words), *others = kind.items()
        if others:
            words += f". This also applies to {listed([str(name) for name, _ in others])}"
        warnings.append(words if first is None else f"{first} {words}")
    return warnings


def listed(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        names = [*names[: _NAMED - 1], counted(len(names) - _NAMED + 1, "other text")]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
