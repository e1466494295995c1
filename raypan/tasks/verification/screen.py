"""Finds the texts that a model has no grounds to judge."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from raypan.config.settings import Section
from raypan.core.model import Embedder, Files, as_json
from raypan.corpus.corpus import Corpus
from raypan.text.folding import clean
from raypan.text.scripts import count_letters
from raypan.utils.hashing import seeded_rng
from raypan.utils.notices import Notice, TextCode

SCREEN = "screen.json"

_SAMPLED_TEXTS = 500
_LEAST_SHARE = 0.01  # Of the training texts' letters: a few quotations do not teach a script.
_FLOOR = 100  # Characters. Only a user's own setting goes below it.


class Screen(Section):
    scripts: tuple[str, ...]
    """The Unicode scripts of the training texts."""
    shortest: int
    """The fewest characters that a cleaned text may have."""

    @classmethod
    def fit(cls, texts: Iterable[str], shortest: int) -> Self:
        """Fit a screen to training texts.

        If they are near or below `shortest`, it accepts half their length.
        """
        lengths = []
        shares: dict[str, float] = {}
        for text in filter(None, map(clean, texts)):
            lengths.append(len(text))
            letters = count_letters(text)
            for script, count in letters.items():
                shares[script] = shares.get(script, 0) + count / letters.total()
        least = _LEAST_SHARE * sum(shares.values())
        usual = int(np.quantile(lengths, 0.05)) if lengths else 0
        scripts = tuple(sorted(script for script, share in shares.items() if share >= least))
        return cls(scripts=scripts, shortest=min(shortest, usual // 2)).floored(shortest)

    @classmethod
    def fit_on_sample(cls, corpus: Corpus, shortest: int, rng: np.random.Generator) -> Self:
        return cls.fit(corpus.sample_texts(_SAMPLED_TEXTS, rng), shortest)

    def floored(self, setting: int) -> Self:
        """Raise the least length to a floor: a few words are no evidence, whatever the training."""
        return self.model_copy(update={"shortest": max(self.shortest, min(setting, _FLOOR))})

    def refusal(self, text: str) -> Notice | None:
        """Return why a text cannot be judged, or None if it can."""
        text = clean(text)
        if not text:
            return TextCode.EMPTY()
        letters = count_letters(text)
        if not letters:
            return TextCode.NO_LETTERS()
        if 2 * sum(letters[script] for script in self.scripts) < letters.total():
            return TextCode.UNKNOWN_SCRIPT()
        if len(text) < self.shortest:
            return TextCode.TOO_SHORT(length=len(text), least=self.shortest)
        return None


class ScreenedEmbedder(Embedder):
    """An embedder that refuses the texts which the screen among its files does."""

    is_guarded = True
    learns_scripts: ClassVar[bool] = True  # False if its vocabulary has only its first corpus's.

    @cached_property
    def _screen(self) -> Screen:
        return Screen(**self.read_json(SCREEN)).floored(self.settings.shortest)

    def screen(self, text: str) -> Notice | None:
        return self._screen.refusal(text)

    def inherited_files(self, settings: Any, corpus: Corpus) -> Files:
        """Widen the screen to the new training texts. A published encoder has none yet."""
        new = Screen.fit_on_sample(corpus, settings.shortest, seeded_rng("screen"))
        known = self._screen.scripts if SCREEN in self.files else ()
        scripts = {*known, *(new.scripts if self.learns_scripts else ())}
        screen = Screen(scripts=tuple(sorted(scripts)), shortest=new.shortest)
        return {**super().inherited_files(settings, corpus), SCREEN: as_json(screen.model_dump())}
