"""Draws training episodes: a reference, and texts by known authors to judge against it.

Many episodes mislead on purpose, so that the network learns when to hold back.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from raypan.corpus.store import Store
from raypan.tasks.verification.evidence.novelty import FEWEST_TEXTS, MOST_TEXTS
from raypan.tasks.verification.sampling import AuthoredText, log_uniform, shuffled
from raypan.text.folding import folded
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng

Kind = Literal[
    "others",
    "class",
    "themselves",
    "other subjects",
    "other kind",
    "mixed",
    "dialect",
    "one person",
    "none",
    "home",
]
# How often each kind of reference is drawn.
KINDS: dict[Kind, float] = {
    "others": 0.23,  # Texts of the same kind by other people.
    "class": 0.13,  # Texts of the same kind, among them those in question.
    "themselves": 0.09,  # Only texts by the authors in question, as in a group or among candidates.
    "other subjects": 0.07,
    "other kind": 0.15,  # Texts of another collection.
    "mixed": 0.03,  # The same, but a few of them are of the right kind.
    "dialect": 0.07,  # Some or all of the texts in question use common words differently.
    "one person": 0.08,  # Much of it is by one author, who may be in question.
    "none": 0.1,
    "home": 0.05,  # None, for texts like those of the home model.
}

_FEWEST_AUTHORS = 8  # With two works each, for a collection of its own.
_ASKED_TEXTS, _ASKED_AUTHORS = 96, 40
_USUAL_SIZES, _OF_AN_AUTHOR = (100, 240), 20
_PROFILED_TEXTS, _PROFILED_WORDS = 40, 100


@dataclass(frozen=True)
class Episode:
    kind: Kind
    reference: Sequence[AuthoredText]
    asked: Sequence[AuthoredText]


class AuthorCorpus:
    """Texts of one kind, by author."""

    def __init__(self, texts: Sequence[AuthoredText]) -> None:
        self.texts, self.authors = texts, defaultdict[str, list[AuthoredText]](list)
        for text in texts:
            self.authors[text.author].append(text)
        self.askable = [name for name, own in self.authors.items() if len(_works(own)) > 1]


def collections_of(texts: Sequence[AuthoredText]) -> list[AuthorCorpus]:
    """Group texts that are linked by an author or a topic. Small groups count as one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    authors = np.unique([text.author for text in texts], return_inverse=True)[1]
    topics = np.unique([text.topic or "" for text in texts], return_inverse=True)[1]
    ends = authors, topics + authors.max() + 1
    graph = coo_array((np.ones(len(texts)), ends), shape=(ends[1].max() + 1,) * 2)
    groups = defaultdict(list)
    for text, label in zip(texts, connected_components(graph, False)[1][authors], strict=True):
        groups[label].append(text)
    every = list(map(AuthorCorpus, groups.values()))
    found = [each for each in every if len(each.askable) >= _FEWEST_AUTHORS]
    rest = [text for each in every if each not in found for text in each.texts]
    small = AuthorCorpus(rest)
    if len(small.askable) >= _FEWEST_AUTHORS:
        return [*found, small]
    if not found:
        raise UserError(
            f"too few authors: the evidence model takes {_FEWEST_AUTHORS} with two works each, and"
            f" {len(small.askable)} have that many"
        )
    largest = max(found, key=lambda each: len(each.texts))
    return [AuthorCorpus([*each.texts, *rest]) if each is largest else each for each in found]


def home_of(collections: Sequence[AuthorCorpus], store: Store) -> AuthorCorpus:
    """Return the collection that has the most text."""
    return max(collections, key=lambda each: store.lengths(_keys(each.texts)).sum(dtype=np.int64))


class EpisodeSampler:
    def __init__(self, texts: Sequence[AuthoredText], store: Store) -> None:
        self._collections = collections_of(texts)
        self._home = home_of(self._collections, store)
        sizes = np.array([min(len(each.askable), 150) for each in self._collections]) ** 0.5
        self._shares = sizes / sizes.sum()
        # A reference in the same language is the mistake that users make, and the harder to see.
        words = [_common_words(each, store) for each in self._collections]
        shared = np.array([[len(one & other) for other in words] for one in words])
        self._mistaken = ((shared / _PROFILED_WORDS) ** 3 + 0.002) * (1 - np.eye(len(words)))

    def draw(self, rng: np.random.Generator) -> Episode:
        kind = list(KINDS)[rng.choice(len(KINDS), p=list(KINDS.values()))]
        own, other = self._collections[rng.choice(len(self._shares), p=self._shares)], None
        if kind == "home":
            own = self._home
        elif kind in ("other kind", "mixed") and self._mistaken.any():
            cell = rng.choice(self._mistaken.size, p=self._mistaken.ravel() / self._mistaken.sum())
            own, other = (self._collections[n] for n in divmod(cell, len(self._mistaken)))
        elif kind in ("other kind", "mixed"):
            kind = "dialect"
        elif kind == "none" and own is self._home:
            kind = "home"
        asked = _asked(own, kind == "other subjects" or rng.random() < 0.4, rng)
        if kind in ("none", "home"):
            return Episode(kind, [], asked)
        if kind == "themselves":
            return _themselves(own, rng)
        size = int(rng.integers(*_USUAL_SIZES))
        if rng.random() < 0.35:
            size = log_uniform(FEWEST_TEXTS, MOST_TEXTS, rng)
        names, topics = {text.author for text in asked}, {text.topic for text in asked}
        pool = [text for text in own.texts if text.author not in names]
        if other:
            part = pool if kind == "mixed" else self._third(own, rng)
            part = _sample(part, round(size * rng.uniform(0, 0.4)), rng)
            return Episode(kind, part + _sample(other.texts, size - len(part), rng), asked)
        if kind == "class" or len(pool) < FEWEST_TEXTS:
            kept = shuffled(asked, rng)[: round(min(size, len(asked)) * rng.uniform(0.2, 1))]
            keys = {text.key for text in kept}
            rest = [text for text in own.texts if text.key not in keys]
            return Episode("class", kept + _sample(rest, size - len(kept), rng), asked)
        if kind == "other subjects":
            apart = [text for text in pool if text.topic not in topics]
            kind, pool = (kind, apart) if len(apart) >= FEWEST_TEXTS else ("others", pool)
        elif kind == "one person":
            return Episode(kind, _dominated(own, pool, asked, min(size, 80), rng), asked)
        return Episode(kind, _sample(pool, size, rng), asked)

    def _third(self, own: AuthorCorpus, rng: np.random.Generator) -> Sequence[AuthoredText]:
        """Return, half of the time, more wrong texts. A varied reference hides a misfit better."""
        chances = self._mistaken[self._collections.index(own)]
        third = self._collections[rng.choice(len(chances), p=chances / chances.sum())]
        return third.texts if rng.random() < 0.5 else []


def _asked(
    collection: AuthorCorpus, is_narrow: bool, rng: np.random.Generator
) -> list[AuthoredText]:
    """Pick texts by up to half of the authors. A narrow choice keeps to a few topics."""
    authors = {name: collection.authors[name] for name in collection.askable}
    if is_narrow:
        topics = {collection.texts[n].topic for n in rng.integers(len(collection.texts), size=3)}
        narrow = {name: [t for t in own if t.topic in topics] for name, own in authors.items()}
        narrow = {name: own for name, own in narrow.items() if len(_works(own)) > 1}
        authors = narrow if len(narrow) >= _FEWEST_AUTHORS else authors
    count = min(len(authors), len(collection.askable) // 2, _ASKED_AUTHORS)
    found = []
    for name in shuffled(list(authors), rng)[:count]:
        turns = Counter[object]()
        ranked: list[tuple[int, int, AuthoredText]] = []
        for text in shuffled(authors[name], rng):
            turns[text.work or text.key] += 1
            ranked.append((turns[text.work or text.key], len(ranked), text))
        found += [text for *_, text in sorted(ranked)[: min(-(-_ASKED_TEXTS // count), 6)]]
    return found


def _themselves(collection: AuthorCorpus, rng: np.random.Generator) -> Episode:
    """Pick a few authors' texts, of which all or most are the reference."""
    names = shuffled(collection.askable, rng)[: log_uniform(3, 30, rng)]
    most = rng.choice([2, 3, 4, 4, 8])
    asked = [text for name in names for text in shuffled(collection.authors[name], rng)[:most]]
    asked = asked[:_ASKED_TEXTS]
    kept = len(asked) if rng.random() < 0.5 else max(round(0.75 * len(asked)), FEWEST_TEXTS)
    return Episode("themselves", shuffled(asked, rng)[:kept], asked)


def _dominated(
    collection: AuthorCorpus,
    pool: Sequence[AuthoredText],
    asked: Sequence[AuthoredText],
    size: int,
    rng: np.random.Generator,
) -> list[AuthoredText]:
    """Fill much of a reference with one author's texts, of which a long one may give several."""
    names = sorted({text.author for text in (asked if rng.random() < 0.5 else pool)})
    weights = np.array([len(collection.authors[name]) for name in names], float) ** 3
    name = names[rng.choice(len(names), p=weights / weights.sum())]
    own = shuffled(collection.authors[name], rng)
    share = rng.uniform(0.2, 0.9)
    own = (own * 3)[: round(share * size)]
    return own + _sample(pool, max(round(len(own) * (1 / share - 1)), FEWEST_TEXTS), rng)


def _sample(
    texts: Sequence[AuthoredText], size: int, rng: np.random.Generator
) -> list[AuthoredText]:
    found, counts = list[AuthoredText](), Counter[str]()
    for text in shuffled(texts, rng):
        if len(found) >= size:
            break
        counts[text.author] += 1
        if counts[text.author] <= _OF_AN_AUTHOR:
            found.append(text)
    return found


def _common_words(collection: AuthorCorpus, store: Store) -> set[str]:
    some = shuffled(collection.texts, seeded_rng("collection"))[:_PROFILED_TEXTS]
    texts = store.texts(_keys(some))
    words = Counter(word for text in texts for word in folded(text[:5000]).split())
    return {word for word, _ in words.most_common(_PROFILED_WORDS)}


def _works(texts: Sequence[AuthoredText]) -> set[object]:
    return {text.work or text.key for text in texts}


def _keys(texts: Sequence[AuthoredText]) -> np.ndarray:
    return np.array([text.key for text in texts], np.int64)
