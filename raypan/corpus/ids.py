"""The rule for the ids of an input's rows."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from raypan.corpus.reading.input_splits import file_of
from raypan.corpus.records import InputSplit

MISSING = '"id" is missing, and other rows have one'


@dataclass
class SeenIds:
    """Finds repeated ids. With `allows_edits`, a post may come again, to replace the earlier one.

    An edit is in another table than the post, or else names the same author.
    """

    allows_edits: bool = False
    _first: dict[Hashable, tuple[InputSplit, int, str | None]] = field(default_factory=dict)

    def fault(self, id_: str, author: str | None, split: InputSplit, position: int) -> str | None:
        """Note a row, and return what is wrong with its id, if anything is."""
        key = (id_, file_of(split, position)) if self.allows_edits else id_
        if key not in self._first:
            self._first[key] = split, position, author
            return None
        earlier, line, first_author = self._first[key]
        if self.allows_edits and author and author == first_author:
            return None
        return f"the id {id_!r} is repeated from {earlier.where(line)}"
