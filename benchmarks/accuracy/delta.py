"""These are the peers of attribution and grouping: two Deltas and the impostors method."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

_ROUNDS = 100


def z_scores(texts: Sequence[str], known: int, words: int) -> np.ndarray:
    """Return z-scores of the rates of the words that are commonest in the first `known` texts."""
    counts = [Counter(re.findall(r"\w+", text.lower())) for text in texts]
    every = Counter[str]()
    for each in counts[:known]:
        every.update(each)
    common = [word for word, _ in every.most_common(words)]
    rates = np.array([[each[word] for word in common] for each in counts], float)
    rates /= np.array([[each.total() or 1] for each in counts])
    rates = rates[:, rates[:known].std(0) > 0]
    return np.asarray((rates - rates[:known].mean(0)) / rates[:known].std(0))


def cosine_delta(known: Sequence[str], authors: np.ndarray, asked: Sequence[str]) -> np.ndarray:
    """Return the cosine with each author's mean z-scores of 1,000 words (Evert et al., 2017)."""
    points = z_scores([*known, *asked], len(known), 1000)
    centres = [points[: len(known)][authors == each].mean(0) for each in np.unique(authors)]
    return np.asarray(normalize(points[len(known) :]) @ normalize(centres).T)


def impostors(known: Sequence[str], authors: np.ndarray, asked: Sequence[str]) -> np.ndarray:
    """Return how often each author is nearest on a random half of the features.

    The method is that of Koppel et al. (2011). The features are character 4-grams under TF-IDF, and
    each candidate's impostors are the others.
    """
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(4, 4), sublinear_tf=True)
    texts = vectorizer.fit_transform(known)
    profiles = np.asarray((authors == np.unique(authors)[:, None]) @ texts, np.float32)
    questions, rng = vectorizer.transform(asked), np.random.default_rng(0)
    votes, squares = np.zeros((len(asked), len(profiles))), profiles**2
    halves = (rng.random((texts.shape[1], _ROUNDS)) < 0.5).astype(np.float32)
    sizes = np.sqrt(squares @ halves) + 1e-12
    for own, row in zip(votes, questions, strict=True):
        cosines = (profiles[:, row.indices] * row.data) @ halves[row.indices] / sizes
        own += np.bincount(cosines.argmax(0), minlength=len(profiles)) / _ROUNDS
    return votes
