"""The columns that verification reads, and the check of a user's names for them."""

from collections.abc import Sequence

from raypan.corpus.reading import columns
from raypan.corpus.reading.tables import Shape, Table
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

_READ: dict[Shape | None, tuple[str, ...]] = {
    PAN: ("id", *PAN, *columns.TOPICS),
    PAIRS: ("id", *PAIRS, *columns.TOPICS),
    ID_PAIRS: ("id", *ID_PAIRS),
    AUTHORED: (*AUTHORED, "work", "topic", "fandom"),
    TEXTS: (*TEXTS, "topic"),
    **dict.fromkeys(LABELS, columns.LABELS),
}


def check_mapping(
    source: Source, purpose: Purpose, read: Sequence[Table], others: Sequence[Table] = ()
) -> None:
    """Raise unless each mapped column that the job would read is in a table of the input."""
    wanted = {name for table in read for name in _READ.get(table.shape, ())}
    if purpose == "measuring":
        wanted = set(columns.LABELS)
    elif purpose == "training" and any(each.shape in (PAN, PAIRS, ID_PAIRS) for each in read):
        wanted.update(columns.LABELS)
    given = (name for table in (*read, *others) for name in table.given)
    columns.check(source.uri, source.columns, given, wanted)
