"""Made-up essays, whose writers differ in their words as well as in their habits."""

import numpy as np

from raypan.utils.hashing import seeded_rng
from tests import corpora

_SYLLABLES = [a + b + c for a in "bdfghklmnprstvw" for b in "aeiou" for c in ("", "n", "r", "st")]


def _words(name, count):
    rng = seeded_rng("vocabulary", name)
    return ["".join(rng.choice(_SYLLABLES, rng.integers(2, 4))) for _ in range(count)]


def paragraphs(writer, piece=0, count=6):
    """Each has about 450 characters."""
    habits, rng = seeded_rng("essayist", writer), seeded_rng("essay", writer, piece)
    words = [*corpora.WORDS, *_words(writer, 80)]
    common = habits.dirichlet(np.full(len(corpora.WORDS), 1.5))
    own = 1 / np.arange(3, 83)
    shares = np.r_[0.7 * common, 0.3 * own / own.sum()]

    def sentence():
        clauses = (" ".join(rng.choice(words, rng.integers(5, 12), p=shares)) for _ in range(2))
        return f"{', '.join(clauses).capitalize()}."

    return [" ".join(sentence() for _ in range(5)) for _ in range(count)]


def messages(writer, piece=0, count=6):
    """The same words, typed as messages are: in small letters, with numbers and brackets."""
    own = paragraphs(writer, piece, count)
    return [f"{each.lower().replace(',', '')} (at {n}:30?)" for n, each in enumerate(own)]


def text(*parts):
    return "\n\n".join(paragraph for part in parts for paragraph in part)


def reference(count=40):
    return [text(paragraphs(100 + writer, count=8 + writer % 5)) for writer in range(count)]
