"""Who wrote each text file of a folder, by its path: `AUTHOR/NAME.txt` or `Author_Title.txt`."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from unicodedata import normalize

from raypan.corpus.reading import archives, lines
from raypan.corpus.reading.inventory import Inventory, is_notice

NOT_TEXT = "is not a .txt or .md file"
_TEXT = (".txt", ".text", ".md")
_AUTHOR_TITLE = re.compile(r"([^_/]+)_([^/]+)")


@dataclass(frozen=True)
class Authorship:
    """Each file's author. Files without one, such as a README, are missing from it."""

    authors: dict[str, str]
    above: str = ""  # The path above the authors' folders, with a trailing slash.
    is_by_name: bool = False  # Authors come from file names, not from folders.

    def work(self, name: str) -> str:
        """A file is one work, unless it is in a work's folder: AUTHOR/WORK/NAME."""
        own = name.removeprefix(self.above)
        return own if self.is_by_name else f"{self.authors[name]}/{own.split('/')[1]}"


def text_files(inventory: Inventory) -> list[str]:
    """A zip file beside unpacked texts may be a backup, and would count as one more author."""
    names = [name for name in inventory.files if lines.unpacked_name(name).lower().endswith(_TEXT)]
    loose = [name for name in names if not isinstance(inventory.files[name], archives.Member)]
    if all(map(is_notice, loose)):
        return names
    inventory.skip(set(names) - set(loose), "is in a zip file, beside texts that are not")
    return loose


def authorship(names: Sequence[str], may_be_one_author: bool = False) -> Authorship:
    """Finds the authors, descending through folders that hold all the texts."""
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
    """Authors from `Author_Title` names. `essay_1.txt` and `letter_2.txt` may be by one author."""
    stems = (posixpath.splitext(posixpath.basename(lines.unpacked_name(name)))[0] for name in names)
    found = {
        n: m for n, stem in zip(names, stems, strict=True) if (m := _AUTHOR_TITLE.fullmatch(stem))
    }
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
    """Maps each name to its first spelling, since accents may be composed or not (as on macOS)."""
    first: dict[str, str] = {}
    return {name: first.setdefault(normalize("NFC", name), name) for name in names}
