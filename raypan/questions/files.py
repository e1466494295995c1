"""A user's text files, and folders of them for candidate authors."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from raypan.corpus import lines
from raypan.errors import BadRecord, UserError, first_line
from raypan.storage import Uri

log = logging.getLogger(__name__)

_TEXT_FILES = tuple(
    suffix + packing for suffix in (".txt", ".text", ".md") for packing in ("", *lines.COMPRESSIONS)
)
_NOT_PLAIN = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub", ".pages")
_NAMED_IN_A_WARNING = 3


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
    return str(Uri.of(name)) if "://" in name else name.rstrip("/") or name


def candidates(names: Sequence[str], questioned: str, encoding: str) -> dict[str, dict[str, str]]:
    """Each candidate's texts by name.

    A file is a candidate, and so is a folder of files. In a folder of folders, each one is.
    """
    found: dict[str, dict[str, str]] = {}
    for name in names:
        if Uri.of(name).existing().is_folder():
            found |= _authors(name, Uri.of(questioned), encoding)
        else:
            found[shown(name)] = {shown(name): read(name, encoding)}
    return found


def _authors(name: str, questioned: Uri, encoding: str) -> dict[str, dict[str, str]]:
    folder, texts, left_out = Uri.of(name), {}, []
    for path in folder.files(recursive=True):
        if folder / path == questioned:
            log.warning(f"{folder / path} is the questioned text, so it is not a known one")
        elif (
            path.lower().endswith(_TEXT_FILES) and (text := _text(folder / path, encoding)).strip()
        ):
            texts[path] = text
        else:
            left_out.append(path)
    if not texts:
        raise UserError(f"{folder}: holds no .txt or .md files with text in them")
    if left_out:
        some = ", ".join(left_out[:_NAMED_IN_A_WARNING])
        log.warning(f"{folder}: {len(left_out):,} left out, as empty or not .txt or .md: {some}")
    has_folders = any("/" in path for path in texts)
    authors: dict[str, dict[str, str]] = defaultdict(dict)
    for path, text in texts.items():
        author = f"{shown(name)}/{path.partition('/')[0]}" if has_folders else shown(name)
        authors[author][f"{shown(name)}/{path}"] = text
    return authors


def _text(file: Uri, encoding: str) -> str:
    if file.name.lower().endswith(_NOT_PLAIN):
        raise UserError(f"{file}: is not a plain text file. Save it as .txt")
    if not file.info().is_file:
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
