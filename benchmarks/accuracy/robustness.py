"""`python -m benchmarks.accuracy.robustness TEXTS` counts wrong verdicts on altered texts.

TEXTS is a JSONL file of `text`, `author` and `work`. Each row of the table changes the same pairs
in one way, and asks `compare`.
"""

import html
import re
import textwrap
from argparse import ArgumentParser
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from tabulate import tabulate

import raypan
from benchmarks.common.problems import by_author
from raypan.utils.hashing import seeded_rng

_PAIRS = 50
_NOTICE = (
    "This edition was prepared by volunteers, and may be copied and given away without charge,"
    " provided that this notice stays with it. Nobody has checked it against a first printing, and"
    " nobody answers for its errors. If you live outside the country where it was made, find out"
    " what your own law allows before you pass it on. To report a mistake, or to offer your time"
    " or money, write to the address in the catalogue, and quote the number of the edition. "
)

Change = Callable[[str, str], tuple[str, str]]


def _both(change: Callable[[str], str]) -> Change:
    return lambda first, second: (change(first), change(second))


def _typeset(text: str) -> str:
    """Every line of 60 characters that ends inside a word gets a hyphen."""
    lines = re.findall(r".{1,60}", " ".join(text.split()))
    ends = ["-" if (a[-1] + b[0]).isalpha() else "" for a, b in pairwise([*lines, " "])]
    return "\n".join(line + end for line, end in zip(lines, ends, strict=True))


def _quoting(first: str, second: str) -> tuple[str, str]:
    return f"{first}\n\n{textwrap.indent(textwrap.fill(second), '> ')}", second


CHANGES: dict[str, Change] = {
    "Nothing": _both(str),
    "Both in lower case": _both(str.lower),
    "Both in capitals": _both(str.upper),
    "One in capitals": lambda first, second: (first.upper(), second),
    "Both HTML-escaped": _both(html.escape),
    "Both with spaces around marks": _both(lambda text: re.sub(r"([^\w\s])", r" \1 ", text)),
    "Both without punctuation": _both(lambda text: re.sub(r"[^\w\s]", "", text)),
    "Both hyphenated, as from a PDF": _both(_typeset),
    "Both with invisible characters": _both(lambda text: text.replace("e", "e\u200b")),
    "Both with one notice": _both(lambda text: f"{text[:3000]}\n\n{_NOTICE * 3}"),
    "One quotes the other": _quoting,
    "Both cut to 3,000 characters": _both(lambda text: text[:3000]),
    "Both cut to 500 characters": _both(lambda text: text[:500]),
}


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.accuracy.robustness")
    parser.add_argument("texts", type=Path)
    parser.add_argument("-m", "--model", help="by default the default model")
    arguments = parser.parse_args()
    model, rng = raypan.load(arguments.model), seeded_rng("robustness")
    authors = [works for works in by_author(arguments.texts).values() if works[1:]]
    drawn = [rng.choice(len(authors), 2, replace=False) for _ in range(_PAIRS)]
    same = [authors[first][:2] for first, _ in drawn]
    different = [[authors[first][0], authors[second][0]] for first, second in drawn]

    def row(change: Callable[[list[str], list[str]], tuple[str, str]]) -> list[int]:
        one, two = ([model.compare(*change(*w)).verdict for w in own] for own in (same, different))
        right = one.count("same author") + two.count("different authors")
        return [right, two.count("same author"), one.count("different authors")]

    rows = [[name, *row(lambda a, b, c=change: c(a[0], b[0]))] for name, change in CHANGES.items()]
    rows.append(["Both with all of their work", *row(lambda a, b: (" ".join(a), " ".join(b)))])
    rows.append(
        ["One so, the other 3,000 characters", *row(lambda a, b: (" ".join(a), b[0][:3000]))]
    )
    head = f"Right, of {2 * _PAIRS}", "Wrongly the same author", "Wrongly different authors"
    print(tabulate(rows, ["Change to the texts", *head], "github"))


if __name__ == "__main__":
    main()
