"""The texts of a question by their names: from a folder, a table, or a Python object."""

import logging
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from raypan.analysis import files
from raypan.analysis.provenance import Input
from raypan.analysis.verdicts import Known
from raypan.core import dataframes
from raypan.corpus.reading import fields
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.tables import format_of, open_table
from raypan.corpus.records import Source
from raypan.storage import archives
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.notices import counted

log = logging.getLogger(__name__)


def is_folder(name: str) -> bool:
    return Uri.of(name).existing().is_folder() or archives.is_zip(name)


def to_compare(
    name: str, candidates: Sequence[str], encoding: str
) -> tuple[dict[str, str], Known, list[Input]]:
    """Read the questioned text, or each in a folder, and the candidates' texts apart from those."""
    shown, own, theirs = files.shown(name), files.Origins(), files.Origins()
    if is_folder(name):
        texts = {f"{shown}/{path}": text for path, text in files.texts(name, encoding, own).items()}
        known = _outside(name, files.candidates(candidates, name, encoding, theirs))
    else:
        texts, own = {shown: files.read(name, encoding)}, {shown: Uri.of(name)}
        known = files.candidates(candidates, name, encoding, theirs)
    used = {key: theirs[key] for each in known.values() for key in each}
    return texts, known, [*files.hashed(own, "questioned"), *files.hashed(used, "known")]


def _outside(name: str, candidates: Known) -> Known:
    """Leave out the known texts that lie in the folder of questioned ones."""
    folder, shown, known = Uri.of(name), files.shown(name), {}
    for who, own in candidates.items():
        if inside := [key for key in own if folder.holds(Uri.of(key))]:
            log.warning(f"{who}: {counted(len(inside), 'text')} in {shown} cannot also be known")
        if rest := {key: text for key, text in own.items() if key not in inside}:
            known[who] = rest
    if not known:
        raise UserError(
            f"{shown}: holds all the known texts. Put the questioned ones in their own folder"
        )
    return known


def read(name: str, source: Source, most: int) -> tuple[dict[str, str], list[Input]]:
    """A file's id is its path in the folder. A row without an `id` has its number, from 1."""
    if is_folder(name):
        origins = files.Origins()
        return files.texts(name, source.encoding, origins), files.hashed(origins, "questioned")
    if not format_of(source.uri.name):
        raise UserError(f"{source.uri}: must be a folder of texts, or a table with the column text")
    numbers = count(1)

    def parse(row: Row) -> tuple[str, str]:
        if (number := next(numbers)) > most:
            raise BadRecord(f"there are more than {most:,} texts, which is the limit")
        id_ = fields.optional_name(row, "id") or str(number)
        return id_, fields.as_text(row.get("text") or "", "text")

    table = open_table(source.uri, [("text",)], source)
    texts = {id_: text for id_, (text, _, _) in table.read(parse).items()}
    return texts, [Input.of_file(files.shown(name), "questioned", source.uri)]


def of(given: Any) -> dict[str, str]:
    """The ids are a dictionary's keys, a frame's `id` or its index, or a list's places from 0."""
    if dataframes.is_frame(given):
        import pandas as pd

        frame = given.to_pandas() if hasattr(given, "to_pandas") else pd.DataFrame(given)
        columns = {fields.plain_name(str(name)): column for name, column in frame.items()}
        if "text" not in columns:
            raise UserError("a frame of texts needs the column text")
        entries = list(zip(columns.get("id", frame.index), columns["text"], strict=True))
    elif hasattr(given, "items"):
        entries = list(given.items())
    elif isinstance(given, Iterable) and not isinstance(given, bytes):
        entries = list(enumerate(given))
    else:
        raise UserError(f"expected a list or a dictionary of texts, not {fields.shown(given)}")
    if twice := fields.repeated([str(id_) for id_, _ in entries]):
        raise UserError(f"the id {twice[0]!r} is repeated")
    return {str(id_): fields.as_text(text, "text") for id_, text in entries}
