"""A vocabulary holds only hashes. This finds what they stand for in some texts."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from raypan.tasks.verification.stylometry.ngrams import BLOCKS, hashed, streams
from raypan.tasks.verification.stylometry.vocabulary import Vocabulary

_OCCURRENCES = 20  # Read for each text, since two n-grams may share a hash.


class NgramDecoder:
    def __init__(self, vocabulary: Vocabulary, texts: Sequence[str]) -> None:
        """Of cleaned texts."""
        self._vocabulary = vocabulary
        self._texts = [
            (f" {text} ", streams(text), hashed(text, vocabulary.common)) for text in texts
        ]
        self.counts = np.stack([self._count(found) for _, _, found in self._texts])

    def spell(self, column: int) -> tuple[str, str]:
        """The kind and the commonest spelling of an n-gram that one of the texts has."""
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
