"""Text as token ids. Nothing in a text can become a special token."""

import json
from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

FILE = "tokenizer.json"
_CHARACTERS_A_TOKEN = 6  # A little more than English needs.
_MARGIN = 16  # Tokens near a cut may differ from those of the whole text.


class Tokens:
    def __init__(self, definition: bytes) -> None:
        self._tokenizer = Tokenizer.from_str(_without_special_pieces(definition))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True
        # The backbone's own layout of a pair: what stands before, between and after the texts.
        layout = self._tokenizer.encode("a", "b")
        first, second = (np.flatnonzero(np.array(layout.sequence_ids) == n) for n in (0, 1))
        ids = np.array(layout.ids, np.int32)
        self.before, self.after = ids[: first[0]], ids[second[-1] + 1 :]
        self.between = ids[first[-1] + 1 : second[0]]

    @property
    def pair_overhead(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)

    def of(self, texts: Sequence[str]) -> list[np.ndarray]:
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return [np.array(encoding.ids, np.int32) for encoding in encodings]

    def beginning(self, text: str, size: int) -> np.ndarray:
        """The first `size` tokens. Like `ending` and `window`, it tokenises little else."""
        return _cut(self._at_least(text, size, 0.0), size, 0.0)

    def ending(self, text: str, size: int) -> np.ndarray:
        return _cut(self._at_least(text, size, 1.0), size, 1.0)

    def window(self, text: str, size: int, rng: np.random.Generator) -> np.ndarray:
        """`size` consecutive tokens from a random place, or all of a shorter text."""
        ids = self._at_least(text, size, rng.random())
        start = rng.integers(max(len(ids) - size, 0) + 1)
        return ids[start : start + size]

    def spread(self, text: str, size: int, most: int) -> list[np.ndarray]:
        """Evenly spaced windows of `size` tokens: as many as cover the text, up to `most`."""
        if len(text) > most * size * _CHARACTERS_A_TOKEN:
            return [_cut(self._at_least(text, size, at), size, at) for at in _places(most)]
        ids = self.of([text])[0]
        return [_cut(ids, size, at) for at in _places(min(-(-len(ids) // size), most))]

    def single(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        return inputs(np.concatenate([self.before, ids, self.after]))

    def pair(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        ids = np.concatenate([self.before, first, self.between, second, self.after])
        return inputs(ids, np.arange(len(ids)) >= len(ids) - len(second) - len(self.after))

    def _at_least(self, text: str, size: int, place: float) -> np.ndarray:
        """The tokens of whole words around a place, which is given as a share of the text."""
        span = _CHARACTERS_A_TOKEN * (size + _MARGIN)
        while span < len(text):
            start = round(place * (len(text) - span))
            part = text[start : start + span]
            left = max(part.find(" ", 0, 64), 0) if start else 0
            right = part.rfind(" ", span - 64) if start + span < len(text) else -1
            ids = self.of([part[left : right if right > 0 else span]])[0]
            if len(ids) >= size + _MARGIN:
                return ids
            span *= 2
        return self.of([text])[0]


def inputs(ids: np.ndarray, segments: np.ndarray | None = None) -> dict[str, np.ndarray]:
    segments = np.zeros(len(ids)) if segments is None else segments
    return {"ids": ids, "mask": np.ones(len(ids), np.int8), "segments": segments.astype(np.int8)}


def _places(count: int) -> np.ndarray:
    return np.linspace(0, 1, count) if count > 1 else np.array([0.5])


def _cut(ids: np.ndarray, size: int, place: float) -> np.ndarray:
    start = round(place * max(len(ids) - size, 0))
    return ids[start : start + size]


def _without_special_pieces(definition: bytes) -> str:
    """A Unigram model has its special tokens among its pieces, and would find them in a text.

    It never sees a plain space, so a piece that has one cannot match.
    """
    tree = json.loads(definition)
    if tree["model"].get("type") == "Unigram":
        special = {token["content"] for token in tree["added_tokens"] if token["special"]}
        for piece in tree["model"]["vocab"]:
            if piece[0] in special:
                piece[0] = f"special {piece[0]}"
        for token in tree["added_tokens"]:
            if token["special"]:
                token["content"] = f"special {token['content']}"
    return json.dumps(tree)
