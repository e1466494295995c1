"""Typed notices for the user, their wording, and the aggregator that says each thing once.

A code is a member of one of the enums below, and its value is the wording. Code that acts on a
notice compares `notice.code`, and never reads the words.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, unique
from string import Formatter
from typing import Any, Self

_MOST_NAMED = 3
_ADVICE = "a firmer answer, give --reference or `raypan adapt` other texts of the same kind"


class Code(Enum):
    """A kind of notice. Its value is a format string, in which `{n:#text}` gives "2 texts"."""

    def __call__(self, **values: Any) -> "Notice":
        return Notice(self, values)


@dataclass(frozen=True)
class Notice:
    """Something that the user should know: a code, the values of its wording, and its subject."""

    code: Code
    values: Mapping[str, Any] = field(default_factory=dict, hash=False)
    subject: str | None = None  # The name of the text or file that it is about.

    def __str__(self) -> str:
        return self.words if self.subject is None else f"{self.subject} {self.words}"

    @property
    def words(self) -> str:
        """Return the wording without the subject."""
        return _Wording().vformat(self.code.value, (), self.values)

    @property
    def key(self) -> Hashable:
        """Return a key that is equal for notices that differ only in subject and figures."""
        values = (each for each in self.values.values() if not isinstance(each, int | float))
        return self.code, *(each.key if isinstance(each, Notice) else str(each) for each in values)

    def about(self, subject: str) -> Self:
        """Return this notice with a subject, which its words follow."""
        return replace(self, subject=subject)


@unique
class TextCode(Code):
    """Notices about one text. Each is worded to follow the text's name."""

    # Why it cannot be judged.
    SCREENED = "{reason}"  # In the words of a plug-in's model.
    EMPTY = "is empty"
    NO_LETTERS = "has no letters"
    UNKNOWN_SCRIPT = "is in a script that the model never saw"
    TOO_SHORT = "is too short: {length:#character}, and the model needs {least:,}"
    TABLE = "is a table, not prose"


@unique
class AnswerCode(Code):
    """Notices about a model or a whole answer. They have no subject."""

    ADVICE = f"for {_ADVICE}"


@unique
class FileCode(Code):
    """Notices about a file that is not read. Each is worded to follow the file's name."""


@unique
class TableCode(Code):
    """Notices about a table. Each is worded to follow the table's name."""


@unique
class DocumentCode(Code):
    """Notices about what was read of a document. Each is worded to follow its name."""


@unique
class JobCode(Code):
    """Notices about a bulk job's results. They have no subject."""


def grouped(notices: Iterable[Notice]) -> list[list[Notice]]:
    """Group the notices that say the same thing, in order, with one for each subject."""
    groups: dict[Hashable, dict[str | None, Notice]] = {}
    for notice in notices:
        groups.setdefault(notice.key, {}).setdefault(notice.subject, notice)
    return [list(group.values()) for group in groups.values()]


def said_once(notices: Iterable[Notice], noun: str = "text") -> list[str]:
    """Return one message for each thing that the notices say, however many subjects it has."""
    messages = []
    for first, *others in grouped(notices):
        names = [each.subject for each in others if each.subject is not None]
        if len(names) > _MOST_NAMED:
            rest = counted(len(names) - _MOST_NAMED + 1, f"other {noun}")
            names = [*names[: _MOST_NAMED - 1], rest]
        messages.append(f"{first}. This also applies to {listed(names)}" if names else str(first))
    return messages


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 text" and "1,200 texts"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(words: Sequence[object]) -> str:
    """Write one or more words as in "a, b and c"."""
    *others, last = map(str, words)
    return f"{', '.join(others)} and {last}" if others else last


class _Wording(Formatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        if format_spec.startswith("#"):
            return counted(value, format_spec[1:])
        return super().format_field(value, format_spec)
