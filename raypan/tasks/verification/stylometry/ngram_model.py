"""What the verifiers that count stylometry's n-grams have in common."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from raypan.core.model import Feature, Files, as_json
from raypan.tasks.verification.explanation import top_features
from raypan.tasks.verification.screen import SCREEN, Screen, ScreenedEmbedder
from raypan.tasks.verification.stylometry import windows
from raypan.tasks.verification.stylometry.ngrams import BLOCKS, hashed, streams
from raypan.tasks.verification.stylometry.vocabulary import Counts, Vocabulary
from raypan.text.folding import clean, folded
from raypan.text.traits import middle

VOCABULARY = "vocabulary.safetensors"
WINDOW = "window.json"

_EXPLAINED = 30_000  # Characters of a text.
_STYLE_WORDS = 80
_OCCURRENCES = 20  # Read for each text, since two n-grams may share a hash.


def ngram_files(screen: Screen, width: int, vocabulary: Vocabulary) -> Files:
    """Return the files that every `NgramModel` has."""
    return {
        SCREEN: as_json(screen.model_dump()),
        WINDOW: as_json({"characters": width}),
        VOCABULARY: vocabulary.to_safetensors(),
    }


class NgramModel(ScreenedEmbedder):
    TRAITS: ClassVar[int]  # How many numbers follow the vector in a row.
    shard_size = 2**13  # A text's row takes up to 66 kB.
    learns_scripts = False
    canonical = staticmethod(folded)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.files[VOCABULARY])

    @cached_property
    def width(self) -> int:
        return int(self.read_json(WINDOW)["characters"])

    def count_windows(self, texts: Sequence[str]) -> tuple[Counts, Counts, np.ndarray]:
        """Return the counts of the halves of canonical texts' windows, and how many each has."""
        found, sizes = windows.windows(texts, self.width)
        return *self.vocabulary.halves(found), sizes

    def count_middle(self, text: str) -> Counts:
        """Count the n-grams of a text's middle window, which shows whether it fits the model."""
        return self.vocabulary.counts([middle(self.canonical(text), self.width)])

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, : -self.TRAITS]

    @abstractmethod
    def terms(self, texts: Sequence[str]) -> np.ndarray:
        """Return each n-gram's term in the cosine of two canonical texts."""

    def explain(self, first: str, second: str) -> list[Feature]:
        cleaned = [clean(each)[:_EXPLAINED] for each in (first, second)]
        texts = list(map(self.canonical, cleaned))
        speller = NgramDecoder(self.vocabulary, texts)
        style = set(self.style_words().tolist())

        def is_style_word(word: str) -> bool:
            return style.issuperset(streams(word)["tokens"].tolist())

        return top_features(
            self.terms(texts), speller.counts, cleaned, speller.spell, is_style_word
        )

    def style_words(self) -> np.ndarray:
        """Return the tokens that may be shown as evidence, because no subject brings them."""
        return self.vocabulary.common[:_STYLE_WORDS]


class NgramDecoder:
    """Finds, in some cleaned texts, the n-grams of which a vocabulary holds only hashes."""

    def __init__(self, vocabulary: Vocabulary, texts: Sequence[str]) -> None:
        self._vocabulary = vocabulary
        self._texts = [
            (f" {text} ", streams(text), hashed(text, vocabulary.common)) for text in texts
        ]
        self.counts = np.stack([self._count(found) for _, _, found in self._texts])

    def spell(self, column: int) -> tuple[str, str]:
        """Return the kind and the commonest spelling of an n-gram that one of the texts has."""
        spellings = Counter(self._occurrences(column))
        return BLOCKS[self._vocabulary.blocks[column]].kind, spellings.most_common(1)[0][0]

    def _count(self, found: list[np.ndarray]) -> np.ndarray:
        counts = np.zeros(len(self._vocabulary.ngrams), int)
        for number, ngrams in enumerate(found):
            own = self._vocabulary.blocks == number
            ordered, wanted = np.sort(ngrams), self._vocabulary.ngrams[own]
            counts[own] = ordered.searchsorted(wanted, "right") - ordered.searchsorted(wanted)
        return counts

    def _occurrences(self, column: int) -> Iterator[str]:
        number = self._vocabulary.blocks[column]
        stream, orders = BLOCKS[number].stream, BLOCKS[number].orders
        for text, symbols, found in self._texts:
            length = len(text if stream == "characters" else symbols["tokens"])
            places = np.flatnonzero(found[number] == self._vocabulary.ngrams[column])
            for place in places[:_OCCURRENCES].tolist():
                for order in orders:  # A block has all its n-grams of one order, then the next's.
                    if place <= length - order:
                        break
                    place -= length - order + 1
                if stream == "characters":
                    yield text[place : place + order]
                else:
                    span = range(place, place + order)
                    yield " ".join(self._token(text, symbols, stream, n) for n in span)

    def _token(self, text: str, symbols: dict[str, np.ndarray], stream: str, n: int) -> str:
        start = symbols["starts"][n]
        token = text[start : start + symbols["sizes"][n]]
        if stream == "masked" and symbols["tokens"][n] not in self._vocabulary.common:
            return "_"
        if stream == "shapes" and token[0].isalnum():
            return "0" if token[0].isnumeric() else "Word" if token[0].isupper() else "word"
        return "".join("0" if each.isnumeric() else each for each in token.lower())
