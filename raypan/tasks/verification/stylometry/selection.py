"""The texts that the stylometric model learns from, and their folds."""

from collections.abc import Sequence

import numpy as np

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import neighbours
from raypan.tasks.verification.sampling import AuthoredText, by_source, known_texts
from raypan.utils.errors import UserError

_FOLDS = 4
_FEWEST_AUTHORS = 4  # Two folds, each with pairs of both kinds.


def authored(corpus: Corpus) -> list[AuthoredText]:
    """Where no author is named, the texts that same-author pairs link count as one author's."""
    if named := known_texts(corpus):
        return named
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    keys, rows = np.unique(neighbours(corpus.records), return_inverse=True)
    links = rows.reshape(-1, 2)[corpus.labels == 1]
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(keys), len(keys)))
    groups = connected_components(graph, directed=False)[1]
    return [AuthoredText(int(key), str(n), None, None) for key, n in zip(keys, groups, strict=True)]


def select(
    texts: Sequence[AuthoredText], most: int, rng: np.random.Generator
) -> list[AuthoredText]:
    """Whole authors, first those with several works. None gets over a twentieth of the places."""
    if len(texts) <= most:
        return list(texts)
    authors = list(by_source(texts).values())
    shuffled = [authors[n] for n in rng.permutation(len(authors))]
    chosen: list[AuthoredText] = []
    for sources in sorted(shuffled, key=lambda own: (len(own) < 2, sum(map(len, own)) < 2)):
        turns = [(turn, text) for source in sources for turn, text in enumerate(source)]
        turns.sort(key=lambda each: each[0])
        chosen += [text for _, text in turns[: max(2, most // 20)]]
    return chosen[:most]


def folds(texts: Sequence[AuthoredText], rng: np.random.Generator) -> np.ndarray:
    """Each text's fold. An author is in one fold, and each fold can make pairs of both kinds."""
    authors = by_source(texts)
    able = sum(sum(map(len, sources)) > 1 for sources in authors.values())
    if able < _FEWEST_AUTHORS:
        raise UserError(
            f"too few authors: the stylometric model takes {_FEWEST_AUTHORS} with two usable texts"
            f" each, and {able} of the {len(authors)} that it trains on have that many"
        )
    names = list(authors)
    names = [names[n] for n in rng.permutation(len(names))]
    names.sort(key=lambda name: (len(authors[name]) < 2, sum(map(len, authors[name])) < 2))
    fold_of = {name: n % min(_FOLDS, able // 2) for n, name in enumerate(names)}
    return np.array([fold_of[text.author] for text in texts])
