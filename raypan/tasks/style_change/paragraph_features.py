"""A paragraph's features in the TF-IDF baseline of Kucukkaya, Sahin and Toraman (2023)."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from raypan.config.settings import Section
from raypan.tasks.style_change.kernel import Vectors

_TERM = re.compile(r"\w\w+")
_MARKS = ("?", ".", "'\N{RIGHT SINGLE QUOTATION MARK}", "()")
_COUNTS = len(_MARKS) + 1
# NLTK's classic list of 179 English stop words, from the Stopwords Corpus (Bird, Klein and Loper,
# https://www.nltk.org/nltk_data/), which extends the Snowball project's list (Porter and Boulton).
_WORDS = """i me my myself we our ours ourselves you you're you've you'll you'd your yours yourself
yourselves he him his himself she she's her hers herself it it's its itself they them their theirs
themselves what which who whom this that that'll these those am is are was were be been being have
has had having do does did doing a an the and but if or because as until while of at by for with
about against between into through during before after above below to from up down in out on off
over under again further then once here there when where why how all any both each few more most
other some such no nor not only own same so than too very s t can will just don don't should
should've now d ll m o re ve y ain aren aren't couldn couldn't didn didn't doesn doesn't hadn hadn't
hasn hasn't haven haven't isn isn't ma mightn mightn't mustn mustn't needn needn't shan shan't
shouldn shouldn't wasn wasn't weren weren't won won't wouldn wouldn't"""

STOP_WORDS = frozenset(_WORDS.split())


def terms(text: str) -> list[str]:
    """Return a text's terms as scikit-learn cuts them: lower case, two characters or more."""
    return [term for term in _TERM.findall(text.lower()) if term not in STOP_WORDS]


def counts(texts: Sequence[str]) -> np.ndarray:
    """Count each text's question marks, periods, apostrophes, parentheses and words."""
    rows = [[*(sum(map(text.count, kind)) for kind in _MARKS), len(text.split())] for text in texts]
    return np.array(rows, np.float64).reshape(-1, _COUNTS)


class Featurizer(Section):
    idf: dict[str, float]
    """Each term's smoothed inverse document frequency."""
    centre: list[float]
    scale: list[float]
    """For log(1 + count). The five together get the length of a TF-IDF vector, on average."""

    @classmethod
    def fit(cls, pairs: Sequence[tuple[str, str]]) -> Self:
        texts = sorted({text for pair in pairs for text in pair})
        holders = Counter(term for text in texts for term in set(terms(text)))
        idf = {term: 1 + math.log((1 + len(texts)) / (1 + n)) for term, n in holders.items()}
        logs = np.log1p(counts(texts))
        spread = np.where(np.ptp(logs, axis=0) > 0, logs.std(axis=0), 1)
        return cls(
            idf=dict(sorted(idf.items())),
            centre=logs.mean(axis=0).tolist(),
            scale=(spread * math.sqrt(_COUNTS)).tolist(),
        )

    def vectors(self, pairs: Sequence[tuple[str, str]]) -> Vectors:
        """Return, for each pair, its first paragraph's features and then its second's."""
        rows: dict[str, int] = {}
        places = [rows.setdefault(text, len(rows)) for pair in pairs for text in pair]
        first, second = np.array(places, np.int64).reshape(-1, 2).T
        wide = self._tfidf(list(rows))
        narrow = (np.log1p(counts(list(rows))) - self.centre) / self.scale
        return Vectors(
            sparse.hstack([wide[first], wide[second]], format="csr"),
            np.hstack([narrow[first], narrow[second]]),
        )

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.idf)}

    def _tfidf(self, texts: Sequence[str]) -> sparse.csr_array:
        """Return a row for each text: of unit length, or zero if it has no known term."""
        idf, columns = self.idf, self._columns
        found = [[term for term in terms(text) if term in idf] for text in texts]
        values = np.array([idf[term] for row in found for term in row], np.float64)
        indices = np.array([columns[term] for row in found for term in row], np.int64)
        starts = np.cumsum([0, *map(len, found)])
        rows = sparse.csr_array((values, indices, starts), shape=(len(texts), len(idf)))
        rows.sum_duplicates()
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), np.diff(rows.indptr))
        return rows
