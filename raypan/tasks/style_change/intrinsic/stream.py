"""A text as its tokens with one space after each, so that no layout or typography is left."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import regex

from raypan.text.characters import UNSPACED, code_points
from raypan.text.folding import unaccented

SPACE, SMALL, CAPITAL, IDEOGRAPH, DIGIT, MARK = range(6)

_IDEOGRAPH = regex.compile(rf"[{UNSPACED}]")
_LETTER = regex.compile(r"[\p{L}\p{M}]")

Range = tuple[int, int]


@dataclass(frozen=True)
class Stream:
    codes: np.ndarray  # Of its characters, in lower case.
    kinds: np.ndarray
    origins: np.ndarray  # Each character's place in the text that it was made from.

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def of(cls, text: str) -> Self:
        distinct, places = np.unique(code_points(text), return_inverse=True)
        folded = [_folded(chr(code)) for code in distinct.tolist()]
        sizes = np.array(list(map(len, folded)), int)
        table = np.array([each for own in folded for each in own], np.uint32).reshape(-1, 2)
        origins = np.repeat(np.arange(len(text)), sizes[places])
        within = np.arange(len(origins)) - (np.cumsum(sizes[places]) - sizes[places])[origins]
        codes, kinds = table[(np.cumsum(sizes) - sizes)[places][origins] + within].T
        return cls(codes, kinds.astype(np.uint8), origins)._spaced()

    def _spaced(self) -> Self:
        """A mark is a token, and a run of one mark counts once, whatever spaces are in it."""
        solid = np.flatnonzero(self.kinds != SPACE)
        is_again = (np.diff(self.codes[solid], prepend=0) == 0) & (self.kinds[solid] == MARK)
        solid = solid[~is_again]
        if not len(solid):
            return self.take([(0, 0)])
        codes, kinds, origins = self.codes[solid], self.kinds[solid], self.origins[solid]
        sort = np.where(kinds == CAPITAL, SMALL, kinds)
        goes_on = (np.diff(solid) == 1) & (sort[1:] == sort[:-1])
        goes_on &= (sort[1:] == SMALL) | (sort[1:] == DIGIT)
        ends = np.append(np.flatnonzero(~goes_on) + 1, len(solid))
        return type(self)(
            np.insert(codes, ends, ord(" ")),
            np.insert(kinds, ends, SPACE),
            np.insert(origins, ends, origins[ends - 1]),
        )

    def take(self, ranges: Iterable[Range]) -> Self:
        rows = np.concatenate([np.arange(start, min(end, len(self))) for start, end in ranges])
        return type(self)(self.codes[rows], self.kinds[rows], self.origins[rows])

    def share_of_letters(self) -> float:
        """Return the share of letters among the characters that are not spaces."""
        counts = np.bincount(self.kinds, minlength=MARK + 1)
        return float(counts[SMALL:DIGIT].sum() / max(counts[SMALL:].sum(), 1))


@cache
def _folded(character: str) -> list[tuple[int, int]]:
    """Return the code and the kind of each character that stands for this one."""
    plain = unaccented(character)
    return [(ord(small), _kind(each)) for each in plain for small in each.casefold()]


def _kind(character: str) -> int:
    if _LETTER.match(character):
        is_alone = _IDEOGRAPH.match(character)
        return IDEOGRAPH if is_alone else CAPITAL if character.isupper() else SMALL
    if character.isspace() or not character.isprintable():
        return SPACE
    return DIGIT if character.isdigit() else MARK
