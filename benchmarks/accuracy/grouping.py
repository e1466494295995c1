"""`python -m benchmarks.accuracy.grouping DATA` measures grouping beside Delta.

DATA has `genres/NAME`, each with pairs.jsonl, truth.jsonl and reference.jsonl.
"""

from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import silhouette_score
from tabulate import tabulate

from benchmarks.accuracy.delta import z_scores
from benchmarks.common.authored import Authored, genres
from raypan.analysis import grouping
from raypan.core.adaptation import adapted_to
from raypan.core.predictor import Predictor
from raypan.tracking.loader import load_model
from raypan.utils.environment import tune_allocators
from raypan.utils.hashing import seeded_rng

_PROBLEMS, _MOST_OF_AN_AUTHOR, _SMALL = 10, 8, 8
_DELTAS = {"Burrows's Delta": (300, "cityblock"), "Cosine Delta": (1000, "cosine")}


def bcubed(authors: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Return BCubed precision and its F measure."""
    same, together = authors == authors[:, None], groups == groups[:, None]
    both = (same & together).sum(1)
    precision, recall = np.mean(both / together.sum(1)), np.mean(both / same.sum(1))
    return precision, 2 * precision * recall / (precision + recall)


def ours(predictor: Predictor, texts: list[str]) -> np.ndarray:
    groups = grouping.group(predictor, {str(row): text for row, text in enumerate(texts)}).groups
    label = {int(row): number for number, own in enumerate(groups) for row in own}
    return np.array([label[row] for row in range(len(texts))])


def ward(texts: list[str], count: int, words: int, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Cut Ward's tree where its silhouette is best, and also into `count` groups."""
    distances = pdist(z_scores(texts, len(texts), words), metric)
    tree, matrix = linkage(distances, "ward"), squareform(distances)
    cuts = (fcluster(tree, each, "maxclust") for each in range(2, len(texts)))
    best = max(cuts, key=lambda each: silhouette_score(matrix, each, metric="precomputed"))
    return best, fcluster(tree, count, "maxclust")


def figures(predictor: Predictor, found: Authored) -> dict[str, float]:
    """Measure grouping with 3 to 12 authors, with one author, and with one text by each."""
    rng, seen = seeded_rng("grouping"), defaultdict(list)
    sizes = np.bincount(found.authors)
    for count in range(3, 3 + _PROBLEMS):
        chosen = rng.choice(np.flatnonzero(sizes > 1), count, replace=False)
        rows = np.concatenate([found.of_author(each, rng)[:_MOST_OF_AN_AUTHOR] for each in chosen])
        texts, authors = [found.texts[row] for row in rows], found.authors[rows]
        precision, measure = bcubed(authors, ours(predictor, texts))
        seen["raypan"].append(measure)
        seen["Its precision"].append(precision)
        for name, settings in _DELTAS.items():
            cuts = zip(("", ", told how many"), ward(texts, count, *settings), strict=True)
            for how, labels in cuts:
                seen[name + how].append(bcubed(authors, labels)[1])
        author = rng.choice(np.argsort(-sizes)[:_PROBLEMS])
        one = [found.texts[row] for row in found.of_author(author, rng)[:_SMALL]]
        seen["Groups of one author's texts"].append(ours(predictor, one).max() + 1)
        several = rng.choice(len(sizes), _SMALL, replace=False)
        apart = [found.texts[found.of_author(each, rng)[0]] for each in several]
        seen[f"Groups of {_SMALL} authors' single texts"].append(ours(predictor, apart).max() + 1)
    return {name: float(np.mean(values)) for name, values in seen.items()}


def main() -> None:
    tune_allocators()
    parser = ArgumentParser("python -m benchmarks.accuracy.grouping")
    parser.add_argument("data", type=Path)
    parser.add_argument("--reference", action="store_true", help="adapt to each genre's first")
    arguments, predictor = parser.parse_args(), load_model(None)[0]
    rows = {}
    for name, found in genres(arguments.data).items():
        texts = [(text, None) for text in found.reference]
        own = figures(adapted_to(predictor, texts) if arguments.reference else predictor, found)
        rows[f"`{name}`"] = list(own.values())
    rows["Mean"] = np.mean(list(rows.values()), 0).tolist()
    cells = [[name, *row] for name, row in rows.items()]
    print(tabulate(cells, ["Texts", *own], "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
