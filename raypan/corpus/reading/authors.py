"""Who wrote each text file of a folder, by its path: `AUTHOR/NAME.txt` or `Author_Title.txt`."""

import logging
import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from unicodedata import normalize

from raypan import documents
from raypan.corpus import own_files
from raypan.corpus.reading.inventory import Inventory, is_notice
from raypan.storage import archives
from raypan.storage.lines import stem
from raypan.storage.uri import Uri

log = logging.getLogger(__name__)

NOBODYS = "is nobody's text"
STRAY = "is not laid out as the plain texts are, so its author is unclear"
BY_NAME = (
    "the part of each name before `_` is taken as its author. For one author, give a folder whose"
    " files are not named Author_Title"
)
_AUTHOR_TITLE = re.compile(r"([^_/]+)_([^/]+)")


@dataclass(frozen=True)
class Authorship:
    """Each file's author. Files without one, such as a README, are missing from it."""

    authors: dict[str, str]
    above: str = ""  # The path above the authors' folders, with a trailing slash.
    is_by_name: bool = False  # Authors come from file names, not from folders.
    strays: frozenset[str] = frozenset()  # Documents that have no place in this layout.

    def explain(self, place: Uri) -> None:
        """Log where the authors come from, unless they are simply the folders in this place."""
        if self.above or self.is_by_name:
            how = "the part of a name before `_`" if self.is_by_name else "each folder"
            log.info(f"In {place / self.above}, {how} is an author")

    def work(self, name: str) -> str:
        """Return a file's work: the file itself, unless it is in a folder, AUTHOR/WORK/NAME."""
        own = name.removeprefix(self.above)
        return own if self.is_by_name else f"{self.authors[name]}/{own.split('/')[1]}"


def text_files(inventory: Inventory) -> list[str]:
    """Return the names of the text files, and skip the documents that are nobody's text.

    A zip file beside unpacked texts is skipped too: it may be a backup, and not one more author.
    """
    _skip_pages(inventory)
    notices = filter(is_notice, filter(documents.is_document, inventory.files))
    inventory.skip(notices, NOBODYS, is_usual=True)
    names = list(filter(documents.is_text, inventory.files))
    loose = [name for name in names if not isinstance(inventory.files[name], archives.Member)]
    if all(map(is_notice, loose)) or (_plain_texts(names) and not _plain_texts(loose)):
        return names
    inventory.skip(set(names) - set(loose), "is in a zip file, beside texts that are not")
    return loose


def _skip_pages(inventory: Inventory) -> None:
    """A browser saves the frames of `NAME.html` in `NAME_files/`."""
    pages = [name for name in inventory.files if name.lower().endswith((".html", ".htm"))]
    folders = {f"{posixpath.splitext(name)[0]}_files" for name in pages}
    for name in pages:
        if posixpath.dirname(name) in folders:
            inventory.skip([name], "is part of a saved web page", is_usual=True)
            continue
        with suppress(OSError):  # Reading the file will say what is wrong.
            if own_files.is_page(inventory.files[name]):
                inventory.skip([name], "is a page that raypan wrote", is_usual=True)


def _plain_texts(names: Iterable[str]) -> list[str]:
    return [name for name in names if not (documents.is_document(name) or is_notice(name))]


def authorship(names: Sequence[str], may_be_one_author: bool = False) -> Authorship:
    """Find each file's author. A stray document never changes who wrote the plain texts."""
    whole, plain = _authorship(names, may_be_one_author), _plain_texts(names)
    others = list(filter(documents.is_document, names))
    if not (plain and others):
        return whole
    own = _authorship([n for n in names if not documents.is_document(n)], may_be_one_author)
    if len(set(own.authors.values())) < 2 <= len(set(whole.authors.values())):
        is_a_note = len(plain) == 1 and not own.authors  # Beside the authors' folders.
        if is_a_note or set(plain) <= whole.authors.keys():
            return whole
        if not own.authors:
            return replace(own, strays=frozenset(whole.authors).intersection(others))
    if not own.authors:
        return own
    inside = {name: name.removeprefix(own.above) for name in others if name.startswith(own.above)}
    if own.is_by_name:
        named = {name: _AUTHOR_TITLE.fullmatch(stem(path)) for name, path in inside.items()}
        added = {name: match[1] for name, match in named.items() if match}
    else:
        added = _by_folder(inside)
    found = dict(sorted(_unified(own.authors | added).items()))
    return replace(own, authors=found, strays=frozenset(others) - added.keys())


def _authorship(names: Sequence[str], may_be_one_author: bool) -> Authorship:
    """Find the authors, descending through folders that hold all the texts."""
    plain = Authorship(_by_folder({name: name for name in names}))
    texts, above = [name for name in names if not is_notice(name)], ""
    while True:
        inside = {name: name.removeprefix(above) for name in names if name.startswith(above)}
        folders = _by_folder(inside)
        if len(set(folders.values())) > 1:
            return Authorship(folders, above)
        if not folders:
            own = [name for name in texts if name in inside]
            named = _by_name(own, may_be_one_author or bool(above))
            return Authorship(named, above, True) if named else plain
        if not set(texts) <= folders.keys():
            return plain
        above += f"{next(iter(folders.values()))}/"


def _by_folder(paths: dict[str, str]) -> dict[str, str]:
    return _unified({name: path.partition("/")[0] for name, path in paths.items() if "/" in path})


def _by_name(names: list[str], may_be_one_author: bool) -> dict[str, str]:
    """Read `Author_Title` names. `essay_1.txt` and `letter_2.txt` may be by one author."""
    found = {name: match for name in names if (match := _AUTHOR_TITLE.fullmatch(stem(name)))}
    authors = _unified({name: match[1] for name, match in found.items()})
    if may_be_one_author:
        is_likely = len(found) == len(names) and all(map(_is_author_and_title, found.values()))
    else:
        is_likely = 2 * len(found) > len(names)
    return authors if is_likely and len(set(authors.values())) > 1 else {}


def _is_author_and_title(match: re.Match[str]) -> bool:
    author, title = match.groups()
    return author[0].isalpha() and (not author[0].islower() or any(map(str.isalpha, title)))


def _unified(authors: dict[str, str]) -> dict[str, str]:
    spelling = first_spellings(authors.values())
    return {name: spelling[author] for name, author in authors.items()}


def first_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to its first spelling, since accents may be composed or not (as on macOS)."""
    first: dict[str, str] = {}
    return {name: first.setdefault(normalize("NFC", name), name) for name in names}
