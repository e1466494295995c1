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
    """Each file's author. A file that is missing here is nobody's, such as a README."""

    authors: dict[str, str]
    above: str = ""  # The folders that hold all the authors, with a last slash.
    is_by_name: bool = False  # And not by folder.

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
    inventory.leave(set(names) - set(loose), "is in a zip file, beside texts that are not")
    return loose


def authorship(names: Sequence[str], may_be_one_author: bool = False) -> Authorship:
    """It looks inside a folder that holds all the texts, if it finds several authors there."""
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
    return _alike({name: path.partition("/")[0] for name, path in paths.items() if "/" in path})


def _by_name(names: list[str], may_be_one_author: bool) -> dict[str, str]:
    """`essay_1.txt` beside `letter_2.txt` is not two authors, where it could be one."""
    stems = (posixpath.splitext(posixpath.basename(lines.unpacked_name(name)))[0] for name in names)
    found = {
        n: m for n, stem in zip(names, stems, strict=True) if (m := _AUTHOR_TITLE.fullmatch(stem))
    }
    authors = _alike({name: match[1] for name, match in found.items()})
    if may_be_one_author:
        is_likely = len(found) == len(names) and all(map(_is_author_and_title, found.values()))
    else:
        is_likely = 2 * len(found) > len(names)
    return authors if is_likely and len(set(authors.values())) > 1 else {}


def _is_author_and_title(match: re.Match[str]) -> bool:
    author, title = match.groups()
    return author[0].isalpha() and (not author[0].islower() or any(map(str.isalpha, title)))


def _alike(authors: dict[str, str]) -> dict[str, str]:
    spelling = first_spellings(authors.values())
    return {name: spelling[author] for name, author in authors.items()}


def first_spellings(names: Iterable[str]) -> dict[str, str]:
    """An accent may be one character or two, as macOS writes it: the name is the same."""
    first: dict[str, str] = {}
    return {name: first.setdefault(normalize("NFC", name), name) for name in names}
