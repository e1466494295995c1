"""`python -m benchmarks.accuracy.attribution DATA` measures the choice among candidates.

DATA has `genres/NAME`, each with pairs.jsonl, truth.jsonl and reference.jsonl.
"""

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.accuracy import delta
from benchmarks.common.authored import Authored, genres, long_books
from raypan.analysis.comparison import compare_each
from raypan.analysis.verdicts import NAMED
from raypan.core.adaptation import adapted_to
from raypan.core.predictor import Predictor
from raypan.tracking.loader import load_model
from raypan.utils.environment import tune_allocators
from raypan.utils.hashing import seeded_rng

_KNOWN, _QUESTIONS = 3, 200
_BINS = 0, 0.25, 0.5, 0.75, 0.9, 1

Outcomes = defaultdict[str, list[float]]


def problems(
    found: Authored, count: int
) -> Iterator[tuple[list[str], np.ndarray, list[str], np.ndarray]]:
    """Yield known texts with their authors, and questioned texts with theirs (-1 if absent)."""
    rng, sizes, asked = seeded_rng("candidates", count), np.bincount(found.authors), 0
    while asked < _QUESTIONS:
        chosen = rng.choice(np.flatnonzero(sizes > 1), count, replace=False)
        own = [found.of_author(author, rng) for author in chosen]
        known = [rows[1 : _KNOWN + 1] for rows in own]
        others = np.setdiff1d(found.authors, chosen)
        strangers = [found.of_author(author, rng)[0] for author in rng.choice(others, count)]
        yield (
            [found.texts[row] for row in np.concatenate(known)],
            np.repeat(np.arange(count), list(map(len, known))),
            [found.texts[row] for row in [*(rows[0] for rows in own), *strangers]],
            np.r_[np.arange(count), np.full(count, -1)],
        )
        asked += count


def outcomes(predictor: Predictor, found: Authored, count: int) -> Outcomes:
    seen: Outcomes = defaultdict(list)
    for texts, authors, asked, truth in problems(found, count):
        known: dict[str, dict[str, str]] = defaultdict(dict)
        for row, (text, author) in enumerate(zip(texts, authors, strict=True)):
            known[str(author)][f"known {row}"] = text
        questioned = {f"asked {row}": text for row, text in enumerate(asked)}
        results = compare_each(predictor, questioned, known).comparisons
        for result, author in zip(results, truth, strict=True):
            is_right = result.candidates[0].name == str(author) and result.none_of_these is not None
            case = "Absent" if author < 0 else "Present"
            seen[f"{case}: another named"].append(bool(result.author) and not is_right)
            seen[f"{case}: none of these"].append(result.verdict == "none of these")
            if author >= 0:
                seen["raypan"].append(is_right)
                seen["Present: named"].append(bool(result.author) and is_right)
            if result.none_of_these is not None:
                seen["said"] += [result.probability, result.none_of_these]
                seen["true"] += [is_right, author < 0]
            if result.none_of_these is not None and author >= 0:
                is_named = result.probability / (1 - result.none_of_these) >= NAMED
                seen["Closed: named"].append(is_named and is_right)
                seen["Closed: another named"].append(is_named and not is_right)
        for name, peer in ("Cosine Delta", delta.cosine_delta), ("Impostors", delta.impostors):
            seen[name] += (peer(texts, authors, asked[:count]).argmax(1) == truth[:count]).tolist()
    return seen


def tables(by_genre: dict[str, Outcomes]) -> str:
    present = ["Present: named", "Present: another named", "Present: none of these"]
    rest = [
        "Absent: another named",
        "Absent: none of these",
        "Closed: named",
        "Closed: another named",
    ]
    parts = []
    for columns in ["raypan", "Cosine Delta", "Impostors"], present + rest:
        rows = {f"`{n}`": [np.mean(own[key]) for key in columns] for n, own in by_genre.items()}
        rows["Mean"] = np.mean(list(rows.values()), 0)
        cells = [[name, *(f"{each:.1%}" for each in row)] for name, row in rows.items()]
        parts.append(tabulate(cells, ["Texts", *columns], "github"))
    said, true = (np.concatenate([own[k] for own in by_genre.values()]) for k in ("said", "true"))
    cells = []
    for name, own in (
        ("The first candidate", slice(0, None, 2)),
        ("None of these", slice(1, None, 2)),
    ):
        bins = np.digitize(said[own], _BINS[1:-1])
        true_in = (true[own][bins == n] for n in range(len(_BINS) - 1))
        cells.append(
            [
                name,
                *(f"{each.mean():.0%} of {len(each):,}" if len(each) else "" for each in true_in),
            ]
        )
    head = [f"{low:.0%} to {high:.0%}" for low, high in pairwise(_BINS)]
    return "\n\n".join([*parts, tabulate(cells, ["Right, at a share of", *head], "github")])


def main() -> None:
    tune_allocators()
    parser = ArgumentParser("python -m benchmarks.accuracy.attribution")
    parser.add_argument("data", type=Path)
    parser.add_argument("--candidates", type=int, default=10)
    parser.add_argument("--reference", action="store_true", help="adapt to each genre's first")
    parser.add_argument("--books", action="store_true", help="long books, and not the genres")
    arguments, predictor = parser.parse_args(), load_model(None)[0]
    sets = {"books": long_books(arguments.data)} if arguments.books else genres(arguments.data)
    by_genre = {}
    for name, found in sets.items():
        texts = [(text, None) for text in found.reference]
        own = adapted_to(predictor, texts) if arguments.reference else predictor
        by_genre[name] = outcomes(own, found, arguments.candidates)
    print(tables(by_genre))


if __name__ == "__main__":
    main()
