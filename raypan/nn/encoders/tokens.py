"""Text as token ids. Nothing in a text can become a special token."""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache
from tokenizers import Tokenizer

from raypan.nn.encoders import word_cache
from raypan.utils.hashing import key_of

FILE = "tokenizer.json"
_CHARACTERS_A_TOKEN = 6  # A little more than English needs.
_MARGIN = 16  # Tokens near a cut may differ from those of the whole text.
_REMEMBERED_BYTES, _BYTES_AN_ENTRY = 2**26, 400


class Tokens:
    def __init__(self, definition: bytes) -> None:
        tree = _without_special_pieces(json.loads(definition))
        self._tokenizer = Tokenizer.from_str(json.dumps(tree))
        self._words = word_cache.WordCache(self._tokenizer) if word_cache.suits(tree) else None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True
        # The backbone's own layout of a pair: what stands before, between and after the texts.
        layout = self._tokenizer.encode("a", "b")
        first, second = (np.flatnonzero(np.array(layout.sequence_ids) == n) for n in (0, 1))
        ids = np.array(layout.ids, np.int32)
        self.before, self.after = ids[: first[0]], ids[second[-1] + 1 :]
        self.between = ids[first[-1] + 1 : second[0]]
        self._seen: LRUCache[int, np.ndarray] = LRUCache(_REMEMBERED_BYTES, _bytes_of)
        self._lock = Lock()

    @property
    def pair_overhead(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)

    def of(self, texts: Sequence[str]) -> list[np.ndarray]:
        if self._words:
            return self._words.encode(texts)
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return [np.array(encoding.ids, np.int32) for encoding in encodings]

    def prefetch(self, texts: Iterable[str], size: int) -> None:
        """Tokenise the short texts on all cores, before their ends are asked for."""
        short = {text for text in texts if _is_short(text, size)}
        with self._lock:
            new = [text for text in short if key_of(text) not in self._seen]
        self._remembered(new)

    def beginning(self, text: str, size: int) -> np.ndarray:
        """Return the first `size` tokens. Like `ending` and `window`, it tokenises little else."""
        return self._edge(text, size, 0.0)

    def ending(self, text: str, size: int) -> np.ndarray:
        return self._edge(text, size, 1.0)

    def window(self, text: str, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return `size` consecutive tokens from a random place, or all of a shorter text."""
        ids = self._at_least(text, size, rng.random())
        start = rng.integers(max(len(ids) - size, 0) + 1)
        return ids[start : start + size]

    def spread(self, text: str, size: int, most: int) -> list[np.ndarray]:
        """Return evenly spaced windows of `size` tokens: as many as cover it, up to `most`."""
        if len(text) > most * size * _CHARACTERS_A_TOKEN:
            return [_cut(self._at_least(text, size, at), size, at) for at in _places(most)]
        ids = self._once(text)
        return [_cut(ids, size, at) for at in _places(min(-(-len(ids) // size), most))]

    def single(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        return inputs(np.concatenate([self.before, ids, self.after]))

    def pair(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        ids = np.concatenate([self.before, first, self.between, second, self.after])
        return inputs(ids, np.arange(len(ids)) >= len(ids) - len(second) - len(self.after))

    def _edge(self, text: str, size: int, place: float) -> np.ndarray:
        ids = self._once(text) if _is_short(text, size) else self._at_least(text, size, place)
        return _cut(ids, size, place)

    def _at_least(self, text: str, size: int, place: float) -> np.ndarray:
        """The tokens of whole words around a place, which is given as a share of the text."""
        span = _CHARACTERS_A_TOKEN * (size + _MARGIN)
        while span < len(text):
            start = round(place * (len(text) - span))
            part = text[start : start + span]
            left = max(part.find(" ", 0, 64), 0) if start else 0
            right = part.rfind(" ", span - 64) if start + span < len(text) else -1
            ids = self._once(part[left : right if right > 0 else span])
            if len(ids) >= size + _MARGIN:
                return ids
            span *= 2
        return self._once(text)

    def _once(self, text: str) -> np.ndarray:
        with self._lock:
            ids = self._seen.get(key_of(text))
        return self._remembered([text])[0] if ids is None else ids

    def _remembered(self, texts: Sequence[str]) -> list[np.ndarray]:
        found = self.of(texts)
        with self._lock:
            for text, ids in zip(texts, found, strict=True):
                ids.flags.writeable = False
                if _bytes_of(ids) <= self._seen.maxsize:
                    self._seen[key_of(text)] = ids
        return found


@lru_cache(4)
def shared(definition: bytes) -> Tokens:
    """Return the process's one tokenizer, whose cache outlives each task's copy of the model."""
    return Tokens(definition)


def _is_short(text: str, size: int) -> bool:
    """Where a text's two ends would overlap, it is tokenised whole, which serves both."""
    return len(text) <= 2 * _CHARACTERS_A_TOKEN * (size + _MARGIN)


def _bytes_of(ids: np.ndarray) -> int:
    return ids.nbytes + _BYTES_AN_ENTRY


def inputs(ids: np.ndarray, segments: np.ndarray | None = None) -> dict[str, np.ndarray]:
    segments = np.zeros(len(ids)) if segments is None else segments
    return {"ids": ids, "mask": np.ones(len(ids), np.int8), "segments": segments.astype(np.int8)}


def _places(count: int) -> np.ndarray:
    return np.linspace(0, 1, count) if count > 1 else np.array([0.5])


def _cut(ids: np.ndarray, size: int, place: float) -> np.ndarray:
    start = round(place * max(len(ids) - size, 0))
    return ids[start : start + size]


def _without_special_pieces(tree: dict[str, Any]) -> dict[str, Any]:
    """A Unigram model has its special tokens among its pieces, and would find them in a text.

    It never sees a plain space, so a piece that has one cannot match.
    """
    if tree["model"].get("type") == "Unigram":
        special = {token["content"] for token in tree["added_tokens"] if token["special"]}
        for piece in tree["model"]["vocab"]:
            if piece[0] in special:
                piece[0] = f"special {piece[0]}"
        for token in tree["added_tokens"]:
            if token["special"]:
                token["content"] = f"special {token['content']}"
    return tree
