"""The columns that verification reads, and the check of a user's names for them."""

import re
from collections.abc import Sequence

from raypan.corpus.reading.fields import plain_name
from raypan.corpus.reading.tables import Shape, Table, listed
from raypan.corpus.records import Source
from raypan.tasks.verification.formats.layout import (
    AUTHORED,
    ID_PAIRS,
    LABELS,
    PAIRS,
    PAN,
    TEXTS,
    Purpose,
)
from raypan.utils.errors import UserError, suggestion

_TOPICS = "topics", "topic1", "topic2", "fandoms", "fandom1", "fandom2"
_LABELS = "id", "same", "authors", "author1", "author2"
_READ: dict[Shape | None, tuple[str, ...]] = {
    PAN: ("id", *PAN, *_TOPICS),
    PAIRS: ("id", *PAIRS, *_TOPICS),
    ID_PAIRS: ("id", *ID_PAIRS),
    AUTHORED: (*AUTHORED, "work", "topic", "fandom"),
    TEXTS: (*TEXTS, "topic"),
    **dict.fromkeys(LABELS, _LABELS),
}
_ALL = {name for names in _READ.values() for name in names}


def check_mapping(
    source: Source, purpose: Purpose, read: Sequence[Table], others: Sequence[Table] = ()
) -> None:
    """Raises unless each mapped column that the job would read is in a table of the input."""
    wanted = {name for table in read for name in _READ.get(table.shape, ())}
    if purpose == "measuring":
        wanted = set(_LABELS)
    elif purpose == "training" and any(each.shape in (PAN, PAIRS, ID_PAIRS) for each in read):
        wanted.update(_LABELS)
    given = dict.fromkeys(name for table in (*read, *others) for name in table.given)
    for ours, theirs in source.columns.items():
        flag = f"--column {ours}={theirs}"
        if plain_name(ours) not in _ALL:
            raise UserError(f"{flag}: raypan reads no column {ours}. {suggestion(ours, _ALL)}")
        if plain_name(ours) in wanted and _words(theirs) not in map(_words, given):
            raise UserError(f"{source.uri}: {flag}, but the columns are {listed(given)}")


def _words(name: str) -> list[str]:
    """`Pair ID` names the column `pair_id`, and `pairid` does not."""
    return re.findall(r"[^\s_-]+", name.casefold())
