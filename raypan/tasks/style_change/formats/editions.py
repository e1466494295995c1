"""What PAN's corpora and answers of 2020 to 2022 have that later ones lack."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np

from raypan.corpus.records import Source
from raypan.storage import lines
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

MULTI_AUTHOR, AUTHORS = "multi-author", "paragraph-authors"

_YEAR_OF_FOLDER = {"dataset-narrow": 2020, "dataset-wide": 2020}
_YEAR_OF_FOLDER |= dict.fromkeys(("dataset1", "dataset2", "dataset3"), 2022)
_ONE_CHANGE = "dataset1"
_MOST_AUTHORS = {2021: 4, 2022: 5}


@dataclass(frozen=True)
class Edition:
    """The year of a PAN corpus, which decides its paragraphs and its answers' keys."""

    year: int = 2023  # It stands for all later years.
    folders: tuple[str, ...] = ()  # The last two of the input's own path.

    @classmethod
    def of(cls, source: Source, ids: Iterable[str], truth: Uri | None) -> Self:
        """Take the user's year, or else infer it from a truth file's keys and PAN's folders."""
        folders = tuple(source.uri.path.split("/")[-2:])
        names = {*folders, *(id_.rpartition("/")[0] for id_ in ids)}
        year = min((_YEAR_OF_FOLDER[n] for n in names & _YEAR_OF_FOLDER.keys()), default=None)
        keys = _keys(truth) if truth else set()
        year = year or (2021 if AUTHORS in keys else 2020 if MULTI_AUTHOR in keys else None)
        if year == 2022 and not keys & {AUTHORS, MULTI_AUTHOR}:  # `dataset1` is a common name.
            year = None
        return cls(source.pan_year or year or cls.year, folders)

    @property
    def separator(self) -> str:
        return "\n\n" if self.year == 2020 else "\n"

    def solution(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Return the content of a solution file.

        Boundaries do not show whether an author returns, so each change begins a new number.
        """
        changes, level = row["changes"], row["id"].rpartition("/")[0]
        if self.year == 2022 and _ONE_CHANGE in ([level] if level else self.folders) and changes:
            changes = np.eye(1, len(changes), int(np.argmax(row["values"])), int)[0].tolist()
        solution: dict[str, Any] = {"changes": changes}
        if self.year <= 2022:
            solution[MULTI_AUTHOR] = int(any(changes))
        if most := _MOST_AUTHORS.get(self.year):
            solution[AUTHORS] = [each % most + 1 for each in accumulate(changes, initial=0)]
        return solution | ({"reason": row["reason"]} if row["reason"] else {})


def _keys(truth: Uri) -> set[str]:
    """A job that needs the labels reports a fault in them. Scoring does not need them."""
    with suppress(UserError, OSError):
        return set(content) if isinstance(content := lines.read_json(truth), dict) else set()
    return set()
