"""`python -m benchmarks.accuracy.documents DATA WORK` reads essays as real programs save them.

DATA holds the corpora that `essays.SOURCES` names. It needs LibreOffice, Chromium, pdflatex and
pandoc, and `--libraries` needs the `bench` extra.
"""

import time
import unicodedata
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Callable
from difflib import SequenceMatcher
from pathlib import Path

import regex
from tabulate import tabulate

from benchmarks.accuracy.documents import essays, programs, templates
from raypan import documents
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord

_WRITERS = (
    programs.by_libreoffice,
    programs.by_chromium,
    programs.by_latex,
    programs.by_pandoc,
    templates.in_sites,
    templates.in_replies,
)
_ERRORS = "lost", "added", "changed"
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\u30fc\uff01-\uff60"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_TYPED = str.maketrans("\u2019\u2018“”„«»", "''" + '"' * 5)


def words(text: str) -> list[str]:
    """Split a text into words with their punctuation. A Japanese character counts as a word.

    Quotation marks and dashes are made plain, because TeX sets its own.
    """
    text = unicodedata.normalize("NFC", text).translate(_TYPED)
    return _WORD.findall(regex.sub("[-\u2013\u2014]{2,}|\u2014", "--", text))


def errors(expected: str, found: str) -> Counter[str]:
    """Count the words that are lost, added and changed, and the paragraphs that are exact."""
    own, read = words(expected), words(found)
    counts = Counter(words=len(own))
    for kind, a, b, c, d in SequenceMatcher(None, own, read, autojunk=False).get_opcodes():
        if kind != "equal":
            changed = min(b - a, d - c)
            counts.update(lost=b - a - changed, added=d - c - changed, changed=changed)
    paragraphs, rebuilt = (
        Counter(tuple(words(each)) for each in text.strip().split("\n\n"))
        for text in (expected, found)
    )
    counts.update(paragraphs=paragraphs.total(), exact=(paragraphs & rebuilt).total())
    return counts


def _raypan(file: Path) -> str:
    try:
        return documents.read(Uri.of(file), "utf-8").text
    except BadRecord:
        return ""


def _share(counts: Counter[str], *names: str) -> float:
    return 100 * sum(counts[name] for name in names) / counts["words"]


def main() -> None:
    """Print a row for each format, layout and reader."""
    parser = ArgumentParser("python -m benchmarks.accuracy.documents")
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a folder that keeps the files for a next call")
    parser.add_argument("--essays", type=int, default=3, help="in each of the six languages")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--libraries", action="store_true", help="measure other readers too")
    parser.add_argument("--only", default="", help="rows whose name has this in it")
    arguments = parser.parse_args()
    (work := arguments.work.resolve()).mkdir(parents=True, exist_ok=True)
    libraries: dict[str, dict[str, Callable[[Path], str]]] = defaultdict(dict)
    if arguments.libraries:
        from benchmarks.accuracy.documents.libraries import LIBRARIES

        libraries |= LIBRARIES
    found = list(essays.essays(arguments.data, arguments.essays, arguments.seed))
    saved = [each for write in _WRITERS for each in write(found, work) if arguments.only in each[0]]
    totals: dict[tuple[str, str], dict[str, Counter[str]]] = {}
    for name, essay, file in sorted(saved, key=lambda each: each[0]):
        for reader, read in ({"raypan": _raypan} | libraries[file.suffix]).items():
            if (name, reader) not in totals:
                totals[name, reader] = defaultdict(Counter)
                read(file)  # Imports are not timed.
            start = time.process_time()
            text = read(file)
            own = totals[name, reader][essay.language]
            own.update(files=1, ms=1000 * (time.process_time() - start))
            own.update(errors(essay.text, text))
    table = []
    for (name, reader), languages in totals.items():
        total = sum(languages.values(), Counter())
        worst = max(languages, key=lambda each: _share(languages[each], *_ERRORS))
        row = [name, reader, *(f"{_share(total, each):.2f}" for each in _ERRORS)]
        row.append(f"{_share(languages[worst], *_ERRORS):.2f} {worst}")
        row.append(f"{100 * total['exact'] / total['paragraphs']:.0f}")
        table.append([*row, f"{total['ms'] / total['files']:.1f}"])
    head = "File", "Reader", "Lost %", "Added %", "Changed %", "Worst language %", "Exact ¶ %", "ms"
    print(tabulate(table, head, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
