"""The columns that raypan reads, and the check of a user's `--column` flags against them."""

from collections.abc import Collection, Iterable, Mapping

from raypan.corpus.reading.fields import plain_name, words
from raypan.corpus.reading.tables import Table, listed
from raypan.utils.errors import UserError, suggestion

PAN, PAIRS, ID_PAIRS = ("pair",), ("text1", "text2"), ("id1", "id2")
TOPICS = "topics", "topic1", "topic2", "fandoms", "fandom1", "fandom2"
LABELS = "id", "same", "authors", "author1", "author2"
_OF_TEXTS = "text", "author", "work", "topic", "fandom"
ALL = {*_OF_TEXTS, *PAN, *PAIRS, *ID_PAIRS, *TOPICS, *LABELS}


def check(
    place: object,
    mapping: Mapping[str, str],
    tables: Iterable[Table],
    wanted: Collection[str] = ALL,
    known: Collection[str] = ALL,
) -> None:
    """Raise unless each mapped column is `known`, and each `wanted` one is in one of the tables."""
    names = dict.fromkeys(name for table in tables for name in table.given)
    for ours, theirs in mapping.items():
        flag = f"--column {ours}={theirs}"
        if plain_name(ours) not in known:
            raise UserError(f"{flag}: raypan reads no column {ours}. {suggestion(ours, known)}")
        if plain_name(ours) in wanted and words(theirs) not in map(words, names):
            found = f"the columns are {listed(names)}" if names else "no table is read from it"
            raise UserError(f"{place}: {flag}, but {found}")
