"""The texts of one question, by the names that its answer gives them, with a hash of each."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from raypan import documents
from raypan.analysis.provenance import Input, Role
from raypan.analysis.verdicts import Known
from raypan.corpus import texts
from raypan.corpus.reading.authors import first_spellings
from raypan.corpus.reading.fields import as_text
from raypan.corpus.reading.objects import InMemory
from raypan.corpus.reading.tables import format_of
from raypan.corpus.records import Source
from raypan.corpus.texts import Text
from raypan.documents import Document, plain
from raypan.storage import archives
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.notices import Notice, counted, said_once

log = logging.getLogger(__name__)

QUESTIONED = "the text"  # The name of a questioned string.
_OTHER_FORMATS = (".doc", ".epub", ".pages", ".msg")


class Inputs:
    """Reads the paths and Python objects of one question, and keeps their hashes for its record.

    A string is cleaned as a plain text file is. A frame is a table, whose cells are not.
    """

    def __init__(self, encoding: str = "utf-8", columns: Mapping[str, str] | None = None) -> None:
        self.hashes: list[Input] = []
        self._encoding, self._columns = encoding, columns or {}
        self._documents = texts.Documents()
        self._notices: list[Notice] = []

    @property
    def warnings(self) -> list[str]:
        """Return what was left out of the strings. What is left out of files is logged."""
        return said_once(self._notices)

    def file(self, path: str) -> str:
        """Read one questioned file."""
        return self._hashed(path, [self._one(path)], "questioned")[0].text

    def string(self, text: object, name: str = QUESTIONED, role: Role = "questioned") -> str:
        """Clean one string."""
        given = as_text(text, "text")
        self.hashes.append(Input.of_text(name, role, given))
        document = plain.read(given.removeprefix("\ufeff"))
        if document.notice:
            self._notices.append(document.notice.about(name))
        return document.text

    def to_compare(self, path: str, candidates: Sequence[str]) -> tuple[dict[str, str], Known]:
        """Read the questioned file, or each in a folder, and the candidates' other texts."""
        place = Uri.of(path)
        if is_collection(path):
            found = self._hashed(path, self._read(path, "questioned"), "questioned")
            questioned = {f"{shown(path)}/{each.id}": each.text for each in found}
        else:
            questioned = {shown(path): self.file(path)}
        known: dict[str, dict[str, str]] = defaultdict(dict)
        for candidate in candidates:
            found = self._candidate(candidate, place)
            found = _outside(path, candidate, found) if is_collection(path) else found
            spelling = first_spellings(each.author or "" for each in found)
            for each in self._hashed(candidate, found, "known"):
                who = _below(candidate, spelling[each.author or ""])
                known[who][_below(candidate, each.id)] = each.text
        if not known:
            advice = "Put the questioned ones in their own folder"
            raise UserError(f"{shown(path)}: holds all the known texts. {advice}")
        return questioned, dict(known)

    def candidates_in_memory(self, given: Any) -> Known:
        """Read one author's text or texts, or texts by author. Here a frame is cleaned too."""
        rows, by_author = InMemory.of(given, "known"), defaultdict(list)
        found = list(texts.read(rows, "questioned" if rows.is_list else "candidates"))
        spelling = first_spellings(each.author or "known" for each in found)
        for each in found:
            by_author[spelling[each.author or "known"]].append(each.text)
        known = {}
        for who, own in by_author.items():
            named = {f"{who}[{n}]" if own[1:] else who: text for n, text in enumerate(own)}
            known[who] = {name: self.string(text, name, "known") for name, text in named.items()}
        return known

    def to_group(self, given: Any, most: int) -> dict[str, str]:
        """Read at most so many texts, by their ids."""
        if not _is_path(given):
            rows = InMemory.by_id(given, "texts")
            found = {each.id: each.text for each in texts.read(rows, "questioned")}
            return self._in_memory(found, rows, "questioned")
        source = Source(Uri.of(given), None, self._encoding, self._columns)
        kept: list[Text] = []
        for each in texts.read(source, "questioned", self._documents):
            if len(kept) == most:
                raise UserError(f"{source.uri}: has more than {most:,} texts, which is the limit")
            kept.append(each)
        return {each.id: each.text for each in self._hashed(given, kept, "questioned")}

    def known(self, given: Any) -> list[str]:
        """Read one person's own texts."""
        if _is_path(given):
            found = self._hashed(given, self._read(given, "reference"), "known")
            _check_one_author(given, (e for e in found if e.file and _is_many_texts(e.file.name)))
            return [each.text for each in found]
        rows = InMemory.of_reference(given, "known", {})
        found = list(texts.read(rows, "reference"))
        _check_one_author(given, found)
        named = {f"known[{n}]": each.text for n, each in enumerate(found)}
        return list(self._in_memory(named, rows, "known").values())

    def reference(self, given: Any) -> Iterator[tuple[str, str | None]]:
        """Return reference texts with their authors. They are read as they are needed."""
        if _is_path(given):
            given = Source(Uri.of(given).existing(), None, self._encoding)
        return texts.reference(given, {}, self._documents)

    def _read(self, path: Any, purpose: texts.Purpose) -> list[Text]:
        source = Source(Uri.of(path), None, self._encoding)
        return list(texts.read(source, purpose, self._documents))

    def _candidate(self, path: str, questioned: Uri) -> list[Text]:
        source = Source(Uri.of(path), None, self._encoding)
        if is_collection(path) or _is_many_texts(source.uri.name):
            return texts.read_candidates(source, questioned, self._documents)
        return [self._one(path)]

    def _one(self, path: str) -> Text:
        """Whatever the file's name, it is taken for a text unless it is known not to be one."""
        file = Uri.of(path).existing()
        document = self._documents[file] = _document(file, self._encoding)
        if document.notice:
            log.warning(f"{shown(path)} {document.notice}")
        return Text(document.text, "", None, file)

    def _hashed(self, path: Any, found: list[Text], role: Role) -> list[Text]:
        files = {each.path: each.file for each in found if each.file}
        self.hashes += (Input.of_file(_below(path, own), role, file) for own, file in files.items())
        return found

    def _in_memory(self, found: dict[str, str], rows: InMemory, role: Role) -> dict[str, str]:
        if not rows.is_frame:
            return {name: self.string(text, name, role) for name, text in found.items()}
        self.hashes += (Input.of_text(name, role, text) for name, text in found.items())
        return found


def is_collection(path: str) -> bool:
    """Return whether a path is a folder or a zip file."""
    return Uri.of(path).existing().is_folder() or archives.is_zip(path)


def shown(given: Any) -> str:
    """Return a path as it was typed, but without a URI's credentials."""
    if not _is_path(given):
        return "texts in memory"
    name = os.fspath(given)
    return str(Uri.of(name)) if "://" in name else printable(name.rstrip("/") or name)


def _is_path(given: object) -> bool:
    """Return whether an argument names a file or a folder, and does not hold the texts itself."""
    return isinstance(given, str | os.PathLike)


def _below(path: Any, name: str) -> str:
    return f"{shown(path)}/{name}" if name else shown(path)


def _is_many_texts(name: str) -> bool:
    return bool(format_of(name)) or documents.is_mailbox(name)


def _document(file: Uri, encoding: str) -> Document:
    try:
        if file.is_folder():
            raise BadRecord("is a folder, and must be one text file")
        if file.name.lower().endswith(_OTHER_FORMATS):
            raise BadRecord("is in a format that raypan does not read. Save it as .docx or .txt")
        if format_of(file.name):
            raise BadRecord("is a table, not a text. `raypan score` answers a table's rows")
        if not file.entry().is_file:
            raise BadRecord("is a pipe or a device. Save the text in a file")
        document = documents.read(file, encoding)
        texts.check_not_binary(document)
        if not document.text.strip():
            raise BadRecord("is empty")
    except BadRecord as error:
        raise UserError.of_file(file, *error.args) from None
    return document


def _outside(folder: str, candidate: str, found: list[Text]) -> list[Text]:
    """Leave out the known texts that lie in the folder of questioned ones."""
    place, kept, inside = Uri.of(folder), [], defaultdict[str, int](int)
    for each in found:
        if each.file and place.holds(each.file):
            inside[_below(candidate, each.author or "")] += 1
        else:
            kept.append(each)
    for who, count in inside.items():
        log.warning(f"{who}: {counted(count, 'text')} in {shown(folder)} cannot also be known")
    return kept


def _check_one_author(given: Any, found: Iterable[Text]) -> None:
    names = set(first_spellings(each.author for each in found if each.author).values())
    if len(names) > 1:
        cause = f"holds texts by {len(names):,} authors, and the known texts must be one person's"
        raise UserError(f"{shown(given)}: {cause}")
