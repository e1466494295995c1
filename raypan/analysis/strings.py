"""A Python string as its author's own prose: it is cleaned as a plain text file is."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from raypan.analysis.provenance import Input, Role
from raypan.corpus.reading.fields import as_text
from raypan.documents import plain
from raypan.documents.summary import Summary
from raypan.utils.notices import Notice, TextCode, said_once


@dataclass
class Strings:
    """Reads the strings of one question, and keeps their hashes and what was left out."""

    inputs: list[Input] = field(default_factory=list)
    _notes: list[Notice] = field(default_factory=list)

    def read(self, name: str, role: Role, text: object) -> str:
        given = as_text(text, "text")
        self.inputs.append(Input.of_text(name, role, given))
        document = plain.read(given.removeprefix("\ufeff"))
        if document.note:
            self._notes.append(TextCode.SCREENED(reason=document.note).about(name))
        return document.text

    def read_all(self, role: Role, texts: Mapping[str, object]) -> dict[str, str]:
        return {name: self.read(name, role, text) for name, text in texts.items()}

    @property
    def warnings(self) -> list[str]:
        return said_once(self._notes)


def reference(texts: list[str]) -> list[str]:
    """Clean reference texts, and log what was left out of them all as for a folder."""
    summary, found = Summary(), []
    for number, text in enumerate(texts):
        document = plain.read(text.removeprefix("\ufeff"))
        summary.add(f"reference[{number}]", len(document.text), document.left_out, None)
        found.append(document.text)
    summary.warn()
    return found
