"""A user's text files, and folders of them for candidate authors."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from raypan.corpus.reading import archives, authors, lines
from raypan.corpus.reading.inventory import Inventory, is_notice
from raypan.corpus.reading.tables import format_of
from raypan.utils.errors import BadRecord, UserError, first_line
from raypan.utils.storage.listing import printable
from raypan.utils.storage.uri import Uri

log = logging.getLogger(__name__)

_NOT_PLAIN = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub", ".pages")


def read(name: str, encoding: str) -> str:
    file = Uri.of(name).existing()
    if file.is_folder():
        raise UserError(f"{file}: is a folder, and must be one text file")
    text = _text(file, encoding)
    if not text.strip():
        raise UserError(f"{file}: is empty")
    return text


def shown(name: str) -> str:
    """As it was typed, but without a URI's credentials."""
    return str(Uri.of(name)) if "://" in name else printable(name.rstrip("/") or name)


def candidates(names: Sequence[str], questioned: str, encoding: str) -> dict[str, dict[str, str]]:
    """Each candidate's texts by name.

    A file is one candidate, and so is a folder of files. In a folder of folders, each inner folder
    is one. Files named `Author_Title.txt` are grouped by author.
    """
    found: dict[str, dict[str, str]] = {}
    for name in names:
        if Uri.of(name).existing().is_folder() or archives.is_zip(name):
            found |= _authors(name, Uri.of(questioned), encoding)
        else:
            found[shown(name)] = {shown(name): read(name, encoding)}
    return found


def _authors(name: str, questioned: Uri, encoding: str) -> dict[str, dict[str, str]]:
    inventory, texts = Inventory(Uri.of(name)), {}
    for path in authors.text_files(inventory):
        if inventory.files[path].real == questioned.real:
            inventory.skip([path], "is the questioned text, so it is not a known one")
        elif (text := _text(inventory.files[path], encoding)).strip():
            texts[path] = text
        else:
            inventory.skip([path], "is empty")
    if not texts:
        raise inventory.refusal("holds no .txt or .md files with text in them", authors.NOT_TEXT)
    found, folder = authors.authorship(list(texts), may_be_one_author=True), shown(name)
    if found.is_by_name:
        log.warning(
            f"{folder}: the part of each name before `_` is taken as its author. For one author,"
            " give a folder whose files are not named Author_Title"
        )
    known: dict[str, dict[str, str]] = defaultdict(dict)
    for path, text in texts.items():
        if found.authors and path not in found.authors and is_notice(path):
            inventory.skip([path], "is nobody's text", is_usual=True)
            continue
        own = found.above + found.authors[path] if path in found.authors else path
        inventory.take(path)
        author = f"{folder}/{printable(own)}" if found.authors else folder
        known[author][f"{folder}/{printable(path)}"] = text
    inventory.close(authors.NOT_TEXT).warn(inventory.place)
    return known


def _text(file: Uri, encoding: str) -> str:
    if file.name.lower().endswith(_NOT_PLAIN):
        raise UserError(f"{file}: is not a plain text file. Save it as .txt")
    if format_of(file.name):
        raise UserError(f"{file}: is a table, not a text. `raypan score` answers a table's rows")
    if not file.entry().is_file:
        raise UserError(f"{file}: is a pipe or a device. Save the text in a file")
    try:
        text = lines.read_text(file, encoding)
    except BadRecord as error:
        raise UserError(f"{file}: {error}") from None
    except OSError as error:
        raise UserError(f"{file}: cannot be read: {first_line(error)}") from None
    if "\0" in text:
        raise UserError(f"{file}: is binary, or needs another --encoding, such as utf-16")
    return text
