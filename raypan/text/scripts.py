"""The scripts that a text is written in."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from functools import cache

_LEAST_SHARE = 0.05  # Of the letters: a few quotations do not make a script familiar.
_MOST_FOREIGN = 0.2
_KANA = dict.fromkeys(("HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC"), "CJK")


def scripts_of(text: str) -> list[str]:
    """Each by the first word of its letters' Unicode names, such as LATIN."""
    letters = _letters(text)
    least = _LEAST_SHARE * letters.total()
    return sorted(script for script, count in letters.items() if count >= least)


def is_foreign(text: str, familiar: Collection[str]) -> bool:
    """Whether much of it is in other scripts."""
    if text.isascii() and "LATIN" in familiar:
        return False
    letters = _letters(text)
    foreign = sum(count for script, count in letters.items() if script not in familiar)
    return foreign > _MOST_FOREIGN * letters.total()


def _letters(text: str) -> Counter[str]:
    letters = Counter[str]()
    for character, count in Counter(text).items():
        if character.isalpha():
            letters[_script(character)] += count
    return letters


@cache
def _script(letter: str) -> str:
    name = unicodedata.name(unicodedata.normalize("NFKD", letter)[0], "OTHER").split()[0]
    return _KANA.get(name, name)
