"""A user's text files, and folders of them for candidate authors."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from raypan import documents
from raypan.analysis.provenance import Input, Role
from raypan.corpus.reading import authors, text_files, twins
from raypan.corpus.reading.inventory import Inventory, is_notice
from raypan.corpus.reading.tables import format_of
from raypan.storage import archives
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError

log = logging.getLogger(__name__)

_OTHER_FORMATS = (".doc", ".rtf", ".epub", ".pages", ".msg")

Origins = dict[str, Uri]  # A reader that is given one adds each text's file, by its full name.


def read(name: str, encoding: str) -> str:
    """One file's prose. It logs what was left out."""
    found = document(name, encoding)
    if found.note:
        log.warning(f"{shown(name)} {found.note}")
    return found.text


def document(name: str, encoding: str) -> documents.Document:
    file = Uri.of(name).existing()
    if file.is_folder():
        raise UserError(f"{file}: is a folder, and must be one text file")
    if file.name.lower().endswith(_OTHER_FORMATS):
        raise UserError(
            f"{file}: is in a format that raypan does not read. Save it as .docx or .txt"
        )
    if format_of(file.name):
        raise UserError(f"{file}: is a table, not a text. `raypan score` answers a table's rows")
    if not file.entry().is_file:
        raise UserError(f"{file}: is a pipe or a device. Save the text in a file")
    try:
        found = documents.read(file, encoding)
    except BadRecord as error:
        raise UserError(f"{file}: {error}") from None
    _check_not_binary(file, found.text)
    if not found.text.strip():
        raise UserError(f"{file}: is empty")
    return found


def shown(name: str) -> str:
    """As it was typed, but without a URI's credentials."""
    return str(Uri.of(name)) if "://" in name else printable(name.rstrip("/") or name)


def candidates(
    names: Sequence[str], questioned: str, encoding: str, origins: Origins | None = None
) -> dict[str, dict[str, str]]:
    """Each candidate's texts by name.

    A file is one candidate, and so is a folder of files. In a folder of folders, each inner folder
    is one. Files named `Author_Title.txt` are grouped by author.
    """
    found: dict[str, dict[str, str]] = {}
    origins = {} if origins is None else origins
    for name in names:
        if Uri.of(name).existing().is_folder() or archives.is_zip(name):
            found |= _authors(name, Uri.of(questioned), encoding, origins)
        else:
            found[shown(name)] = {shown(name): read(name, encoding)}
            origins[shown(name)] = Uri.of(name)
    return found


def texts(name: str, encoding: str, origins: Origins | None = None) -> dict[str, str]:
    """Every text of a folder or zip file by its path there, whoever wrote it."""
    inventory = Inventory(Uri.of(name))
    inventory.skip(filter(is_notice, authors.text_files(inventory)), authors.NOBODYS, is_usual=True)
    found = _texts(inventory, encoding)
    taken = {f"{shown(name)}/{printable(path)}": inventory.take(path) for path in found}
    if origins is not None:
        origins |= taken
    inventory.close(authors.NOT_TEXT).warn(inventory.place)
    return {printable(path): text for path, text in found.items()}


def hashed(origins: Origins, role: Role) -> list[Input]:
    return [Input.of_file(name, role, file) for name, file in origins.items()]


def origins_in(name: str) -> Origins:
    """Return the text files and tables of a folder or a zip file, or else the one file."""
    inventory = Inventory(Uri.of(name))
    if inventory.is_one_file:
        return {shown(name): inventory.place}
    own = [path for path in authors.text_files(inventory) if not is_notice(path)]
    own += filter(format_of, inventory.files)
    return {f"{shown(name)}/{printable(path)}": inventory.files[path] for path in own}


def _texts(inventory: Inventory, encoding: str) -> dict[str, str]:
    names, found = authors.text_files(inventory), {}
    twins.skip(inventory, names, encoding, authors.authorship(names).authors)
    names = [path for path in names if path in inventory.files]
    for path, text in text_files.read(inventory, names, encoding):
        _check_not_binary(inventory.files[path], text)
        if text.strip():
            found[path] = text
        else:
            inventory.skip([path], "is empty")
    if not found:
        lack = f"holds no {documents.FORMATS} files with text in them"
        raise inventory.refusal(lack, authors.NOT_TEXT)
    return found


def _skip_questioned(inventory: Inventory, questioned: Uri, encoding: str) -> None:
    """Also where it is in another format."""
    for path in authors.text_files(inventory):
        file = inventory.files[path]
        if file.real == questioned.real or twins.are_twins(file, questioned, encoding):
            inventory.skip([path], "is the questioned text, so it is not a known one")


def _authors(
    name: str, questioned: Uri, encoding: str, origins: Origins
) -> dict[str, dict[str, str]]:
    inventory = Inventory(Uri.of(name))
    _skip_questioned(inventory, questioned, encoding)
    texts = _texts(inventory, encoding)
    found, folder = authors.authorship(list(texts), may_be_one_author=True), shown(name)
    if found.is_by_name:
        log.warning(
            f"{folder}: the part of each name before `_` is taken as its author. For one author,"
            " give a folder whose files are not named Author_Title"
        )
    known: dict[str, dict[str, str]] = defaultdict(dict)
    for path, text in texts.items():
        if found.authors and path not in found.authors and is_notice(path):
            inventory.skip([path], authors.NOBODYS, is_usual=True)
            continue
        if path in found.strays:
            inventory.skip([path], authors.STRAY)
            continue
        own = found.above + found.authors[path] if path in found.authors else path
        key = f"{folder}/{printable(path)}"
        origins[key] = inventory.take(path)
        author = f"{folder}/{printable(own)}" if found.authors else folder
        known[author][key] = text
    inventory.close(authors.NOT_TEXT).warn(inventory.place)
    return known


def _check_not_binary(file: Uri, text: str) -> None:
    if "\0" in text:
        raise UserError(f"{file}: is binary, or needs another --encoding, such as utf-16")
