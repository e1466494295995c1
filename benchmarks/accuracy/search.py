"""`python -m benchmarks.accuracy.search MODEL ACCOUNTS` measures search beside TF-IDF.

ACCOUNTS is a folder with known.jsonl and new.jsonl, where the new account `new-X` is by the author
of the known account `X`.
"""

import json
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tabulate import tabulate

from raypan.core.predictor import Predictor
from raypan.evaluation.matches import Match, measures
from raypan.search import in_memory
from raypan.tracking.loader import load_model
from raypan.utils.hashing import seeded_rng

_RATE = 0.05
_FIGURES = "recall_at_1", "recall_at_8", "mrr", "found", "flagged_right", "flagged_strangers"

Texts = dict[str, list[str]]


def accuracy(predictor: Predictor, known: Texts, new: Texts) -> Iterator[list[object]]:
    """Yield a row for each search. The names say which account is right, but no search is told."""

    def row(what: str, found: dict[str, list[Match]], some: Texts, asked: Texts) -> list[object]:
        right = {name: {name.removeprefix("new-")} & some.keys() for name in asked}
        result = measures(right, found, _RATE)
        return [what, len(some), result["strangers"], *(result[key] for key in _FIGURES)]

    yield row("TF-IDF, normalised", _by_tfidf(known, new), known, new)[:-2]
    strangers = {name: own for name, own in new.items() if name.removeprefix("new-") not in known}
    order = seeded_rng("known accounts").permutation(list(known)).tolist()
    cases = {
        "raypan": (known, new),
        "only strangers": (known, strangers),
        "fewer known": ({name: known[name] for name in order[:100]}, new),
        "very few known": ({name: known[name] for name in order[:10]}, new),
        "1 to 4 texts each": (_uneven(known), _uneven(new)),
    }
    for what, (some, asked) in cases.items():
        frame, found = in_memory.search(predictor, asked, some, 100, _RATE), defaultdict(list)
        for each in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
            found[each.id].append(Match(*each))
        yield row(what, found, some, asked)


def _uneven(accounts: Texts) -> Texts:
    sizes = seeded_rng("sizes", len(accounts)).integers(1, 5, len(accounts))
    return {name: own[:size] for (name, own), size in zip(accounts.items(), sizes, strict=True)}


def _by_tfidf(known: Texts, new: Texts) -> dict[str, list[Match]]:
    """Of character 4-grams, fitted on both tables. Z-scores in rows, and then in columns."""
    from scipy.stats import zscore
    from sklearn.feature_extraction.text import TfidfVectorizer

    tfidf = TfidfVectorizer(analyzer="char", ngram_range=(4, 4), sublinear_tf=True, min_df=2)
    vectors = tfidf.fit_transform("\n".join(own) for own in [*known.values(), *new.values()])
    cosines = (vectors[len(known) :] @ vectors[: len(known)].T).toarray()
    names, found = list(known), {}
    for name, scores in zip(new, zscore(zscore(cosines, 1), 0), strict=True):
        best = enumerate(np.argsort(-scores)[:100], 1)
        found[name] = [Match(name, rank, names[n], scores[n], False, None) for rank, n in best]
    return found


def _texts(file: Path) -> Texts:
    texts = defaultdict(list)
    for row in map(json.loads, file.read_bytes().splitlines()):
        texts[row["author"]].append(row["text"])
    return dict(texts)


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.accuracy.search")
    parser.add_argument("model", help='a model folder, or "default"')
    parser.add_argument("accounts", type=Path)
    arguments = parser.parse_args()
    predictor = load_model(arguments.model)[0]
    tables = (_texts(arguments.accounts / f"{name}.jsonl") for name in ("known", "new"))
    head = ["Search", "Known", "Strangers", *_FIGURES]
    print(tabulate(list(accuracy(predictor, *tables)), head, "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
