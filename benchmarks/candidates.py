"""`python -m benchmarks.candidates DATA` prints the tables of attribution in docs/attribution.md.

DATA has `genres/NAME`, each with pairs.jsonl, truth.jsonl and reference.jsonl.
With `--tune` it fits the weights of `evidence`, on `benchmarks.authored.development` alone.
"""

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from tabulate import tabulate

from benchmarks import delta
from benchmarks.authored import Authored, collections, development, genres, long_books, some_authors
from raypan.core.adaptation import adapted_to
from raypan.core.data_profile import histogram
from raypan.core.predictor import Predictor
from raypan.core.scores import sigmoid
from raypan.scoring.questions import evidence
from raypan.scoring.questions.collection import Collection
from raypan.scoring.questions.comparison import compare_each
from raypan.scoring.questions.evidence import Case
from raypan.tracking.loader import load_model
from raypan.utils.environment import tune_allocators
from raypan.utils.hashing import seeded_rng

_KNOWN, _QUESTIONS = 3, 200
_CANDIDATES, _TEXTS = (2, 2, 3, 3, 4, 5, 7, 10, 20), (1, 1, 2, 3, 4, 7, 20, 0, 0)  # 0: any number.
_ALL = 140  # The most known texts in a case.
_CASES = 80  # For each development set and way of reading it.
_BINS = 0, 0.25, 0.5, 0.75, 0.9, 1

Outcomes = defaultdict[str, list[float]]


def problems(
    found: Authored, count: int
) -> Iterator[tuple[list[str], np.ndarray, list[str], np.ndarray]]:
    """Known texts and their authors, and questioned texts and theirs, which is -1 if absent."""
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
                is_named = result.probability / (1 - result.none_of_these) >= evidence.NAMED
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


def cases(found: Authored, collection: Collection, seed: str) -> Iterator[tuple[np.ndarray, int]]:
    """The terms of random cases, and the row of the author, which is -1 in every second one."""
    rng = seeded_rng("cases", seed)
    for _ in range(_CASES):
        *own, stranger = some_authors(found, collection, rng.choice(_CANDIDATES) + 1, rng)
        asked, own[0], most = own[0][0], own[0][1:], rng.choice(_TEXTS)
        own = [rows[: min(most or round(30 ** rng.random()), _ALL // len(own))] for rows in own]
        known, authors = np.concatenate(own), np.repeat(range(len(own)), list(map(len, own)))
        for row, author in (asked, 0), (stranger[0], -1):
            rows, ratios = np.r_[known, row], collection.pair_ratios(np.array([row]), known)[0]
            setting = collection.lengths[rows], authors, known, ratios
            yield evidence.terms(Case(collection.similarities(rows), *setting)), author


def tuned(predictor: Predictor, data: Path) -> str:
    """The weights, and the histograms that a page shows where it has no better ones."""
    found, pairs = [], []
    for name, own in development(data).items():
        for way, collection in collections(predictor, own):
            found += cases(own, collection, f"{name} {way}")
            if way == "reference":
                rows, is_same = np.arange(len(own.texts)), own.authors == own.authors[:, None]
                values, is_pair = sigmoid(collection.pair_ratios(rows, rows)), rows != rows[:, None]
                own_pairs = values[is_same & is_pair], values[~is_same]
                pairs.append([np.array(histogram(each)) / len(each) for each in own_pairs])
    weights = fitted(found)
    shares = [(evidence.shares(terms @ weights, False)[:-1], author) for terms, author in found]
    right = np.array([own[0] for own, author in shares if author == 0])
    wrong = np.array([own[author + 1 :].max() for own, author in shares])
    of_shares = [np.array(histogram(each)) / len(each) for each in (right, wrong)]
    of_pairs, of_shares = (
        np.rint(1000 * np.array(each)).astype(int).tolist()
        for each in (np.mean(pairs, 0), of_shares)
    )
    return f"WEIGHTS = {weights.round(2).tolist()}\nShares: {of_shares}\nAdapted pairs: {of_pairs}"


def fitted(found: list[tuple[np.ndarray, int]]) -> np.ndarray:
    """By maximum likelihood."""
    terms, sizes = np.concatenate([own for own, _ in found]), [len(own) for own, _ in found]
    case = np.repeat(range(len(found)), sizes)
    observed = sum(own[author] for own, author in found if author >= 0)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(terms @ weights) / np.repeat(sizes, sizes)
        totals = 1 + np.bincount(case, odds)
        gradient = odds / totals[case] @ terms - observed
        return (np.log(totals).sum() - observed @ weights) / len(found), gradient / len(found)

    return np.asarray(minimize(loss, np.zeros(terms.shape[1]), jac=True).x)


def main() -> None:
    tune_allocators()
    parser = ArgumentParser("python -m benchmarks.candidates")
    parser.add_argument("data", type=Path)
    parser.add_argument("--candidates", type=int, default=10)
    parser.add_argument("--reference", action="store_true", help="adapt to each genre's first")
    parser.add_argument("--books", action="store_true", help="long books, and not the genres")
    parser.add_argument("--tune", action="store_true")
    arguments, predictor = parser.parse_args(), load_model(None)[0]
    if arguments.tune:
        print(tuned(predictor, arguments.data))
        return
    sets = {"books": long_books(arguments.data)} if arguments.books else genres(arguments.data)
    by_genre = {}
    for name, found in sets.items():
        texts = [(text, None) for text in found.reference]
        own = adapted_to(predictor, texts) if arguments.reference else predictor
        by_genre[name] = outcomes(own, found, arguments.candidates)
    print(tables(by_genre))


if __name__ == "__main__":
    main()
