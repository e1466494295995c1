"""Files of one name that hold one text, such as an essay and the PDF that was made from it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import regex

from raypan import documents
from raypan.corpus.reading.inventory import Inventory
from raypan.storage.lines import stem
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord

_REASON = "has the same text as a file of its name in another format"
_WORD = regex.compile(r"\p{Han}|\w+")
_RUN = 5  # Words.


def skip(
    inventory: Inventory, names: Sequence[str], encoding: str, authors: Mapping[str, str]
) -> None:
    """Skip all but one file of each text. Two copies would look like two works by one author."""
    namesakes = defaultdict(list)
    for name in sorted(names, key=documents.rank):
        namesakes[authors.get(name), stem(name).lower()].append(name)
    for group in namesakes.values():
        if len(set(map(documents.rank, group))) < 2:
            continue
        kept: list[tuple[int, str]] = []
        for name in group:
            rank, text = documents.rank(name), _text(inventory.files[name], encoding)
            if any(rank != own and _are_one_text(text, other) for own, other in kept):
                inventory.skip([name], _REASON, is_usual=True)
            else:
                kept.append((rank, text))


def is_same(one: Uri, other: Uri, encoding: str) -> bool:
    """Return whether two files are one, or hold one text under one name in two formats."""
    if one.real == other.real:
        return True
    is_one_format = documents.rank(one.name) == documents.rank(other.name)
    if is_one_format or stem(one.name).lower() != stem(other.name).lower():
        return False
    return _are_one_text(_text(one, encoding), _text(other, encoding))


def _are_one_text(one: str, other: str) -> bool:
    fewer, more = sorted(map(_runs, (one, other)), key=len)
    return 2 * len(fewer & more) > len(fewer)


def _runs(text: str) -> set[tuple[str, ...]]:
    words = _WORD.findall(text.lower())
    return set(zip(*(words[start:] for start in range(_RUN)), strict=False))


def _text(file: Uri, encoding: str) -> str:
    """Whoever reads the file next reports what is wrong with it."""
    try:
        return documents.read(file, encoding).text
    except BadRecord:
        return ""
