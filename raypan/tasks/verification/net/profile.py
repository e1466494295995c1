"""What is fixed before training: which n-grams are counted, and what they and words weigh."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from raypan.corpus.store import Store
from raypan.tasks.verification.net.keywords import Keywords
from raypan.tasks.verification.sampling import AuthoredText, pick, piece, shuffled
from raypan.tasks.verification.stylometry import compiled
from raypan.tasks.verification.stylometry.counter import COMPILED_COUNTER, SparseCounts
from raypan.tasks.verification.stylometry.vocabulary import Vocabulary
from raypan.text.folding import clean
from raypan.text.repairs import repaired
from raypan.utils.pipeline import chunks

Sources = Sequence[Sequence[AuthoredText]]  # One author's texts, by work.

_BLOCK_SHARES = 0.31, 0.18, 0.12, 0.03, 0.12, 0.24  # Of the vocabulary, as in `ngrams.BLOCKS`.
_IDF_POWER = 0.5
_MOST_TEXTS, _MOST_OF_AN_AUTHOR, _VOCABULARY_TEXTS = 100_000, 12, 16_000
_AUTHORS_AT_ONCE = 1000


@dataclass(frozen=True)
class Profile:
    idf: np.ndarray
    keywords: Keywords

    def values(self, found: SparseCounts) -> np.ndarray:
        """Return TF-IDF on the roots of the counts, as a unit vector."""
        values = compiled.tf_idf(found.columns, found.counts, self.idf)
        return np.asarray(values / (np.sqrt(values @ values) or 1))

    def to_safetensors(self) -> bytes:
        return save({"idf": self.idf, **asdict(self.keywords)})

    @classmethod
    def load(cls, content: bytes) -> Self:
        arrays = load(content)
        return cls(arrays.pop("idf"), Keywords(**arrays))


def sample(
    authors: Sequence[Sources], store: Store, width: int, rng: np.random.Generator
) -> list[list[str]]:
    """Sample some authors' cleaned texts: a window from each of several works."""
    chosen, count = [], 0
    for sources in shuffled(authors, rng):
        if count < _MOST_TEXTS:
            chosen.append([text.key for text in from_works(sources, _MOST_OF_AN_AUTHOR, rng)])
            count += len(chosen[-1])
    found = []
    for some in chunks(chosen, _AUTHORS_AT_ONCE):
        texts = iter(store.texts(np.concatenate(some)))
        found += [[window(next(texts), width, rng) for _ in keys] for keys in some]
    return found


def from_works(sources: Sources, most: int, rng: np.random.Generator) -> list[AuthoredText]:
    """Choose one text from each of up to `most` of an author's works."""
    return [pick(work, rng) for work in shuffled(sources, rng)[:most]]


def window(text: str, width: int, rng: np.random.Generator) -> str:
    """Return a repaired and cleaned window of a text.

    Only its surroundings are read, to save time.
    """
    text = clean(repaired(piece(text, 2 * width, rng)))
    return piece(text, width, rng)


def fit(authors: Sequence[Sequence[str]], size: int) -> tuple[Vocabulary, Profile]:
    """Fit a profile.

    The vocabulary comes from every author's first text, then their second, and so on.
    """
    turns = [own[n] for n in range(_MOST_OF_AN_AUTHOR) for own in authors if n < len(own)]
    sizes = [round(share * size) for share in _BLOCK_SHARES]
    vocabulary = Vocabulary.fit(turns[:_VOCABULARY_TEXTS], sizes)
    holders = np.zeros(len(vocabulary.ngrams), int)

    def words(texts: Sequence[str]) -> Iterator[np.ndarray]:
        for found in (vocabulary.sparse(text, COMPILED_COUNTER) for text in texts):
            holders[found.columns] += 1
            yield found.words

    keywords = Keywords.fit(list(words(own)) for own in authors)
    idf = (1 + np.log((1 + len(turns)) / (1 + holders))) ** _IDF_POWER
    return vocabulary, Profile(idf.astype(np.float32), keywords)
