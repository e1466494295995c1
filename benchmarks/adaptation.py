"""`python -m benchmarks.adaptation DATA` prints the table of kinds of text in docs/results.md.

DATA has `genres/NAME`, each with pairs.jsonl, truth.jsonl and reference.jsonl.
With `--tune` it fits the two constants of an adapted model, on `benchmarks.development` alone.
"""

import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.development import Problems, development_sets, genres
from raypan.core.adaptation import adapted_to
from raypan.core.calibration import fit_logistic
from raypan.core.metrics import auc, cllr
from raypan.core.predictor import Predictor
from raypan.corpus.records import Record
from raypan.tasks.verification import adaptation
from raypan.tracking.loader import load_model

_SURE = np.log10(0.95 / 0.05)
_HEAD = ["AUC", "Cllr", "False above 0.95"]


def ratios(predictor: Predictor, problems: Problems) -> np.ndarray:
    return predictor.score([Record(None, pair) for pair in problems.pairs]).likelihood_ratios()


def adapted(predictor: Predictor, texts: list[str]) -> Predictor:
    return adapted_to(predictor, [(text, None) for text in texts])


def figures(labels: np.ndarray, log10_lr: np.ndarray) -> list[float]:
    return [auc(labels, log10_lr), cllr(labels, log10_lr), np.mean(log10_lr[labels == 0] > _SURE)]


def table(predictor: Predictor, sets: dict[str, Problems], most: int) -> str:
    rows = {}
    for name, problems in sets.items():
        started = time.monotonic()
        own = adapted(predictor, problems.reference[:most])
        seconds = time.monotonic() - started
        before, after = (figures(problems.labels, ratios(p, problems)) for p in (predictor, own))
        rows[f"`{name}`"] = [*after, *before, seconds]
    rows["Mean"] = np.mean(list(rows.values()), 0).tolist()
    forms = [".3f", ".2f", ".1%"] * 2 + [".1f"]
    cells = [[name, *map(format, row, forms)] for name, row in rows.items()]
    head = ["Texts", f"Adapted: {_HEAD[0]}", *_HEAD[1:], f"Not adapted: {_HEAD[0]}", *_HEAD[1:]]
    return tabulate(cells, [*head, "Seconds to adapt"], "github", disable_numparse=True)


def tuned(predictor: Predictor, sets: dict[str, Problems]) -> str:
    """One author's comments also share their subject, which would flatter the curve."""
    sets = {name: each for name, each in sets.items() if name != "comments"}
    labels = np.concatenate([each.labels for each in sets.values()])
    found = np.concatenate([ratios(adapted(predictor, p.reference), p) for p in sets.values()])
    terms = (np.log(10) * found - adaptation.INTERCEPT) / adaptation.SLOPE
    (slope,), intercept = fit_logistic(terms[found != 0, None], labels[found != 0])
    return f"SLOPE, INTERCEPT = {slope:.2f}, {intercept:.2f}"


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.adaptation")
    parser.add_argument("data", type=Path)
    parser.add_argument("-m", "--model", help="by default the default model")
    parser.add_argument("--reference", type=int, default=200, help="the most reference texts")
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()
    predictor = load_model(arguments.model)[0]
    if arguments.tune:
        print(tuned(predictor, development_sets(arguments.data)))
    else:
        print(table(predictor, genres(arguments.data), arguments.reference))


if __name__ == "__main__":
    main()
