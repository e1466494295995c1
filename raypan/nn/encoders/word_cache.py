"""Tokenises each distinct word once, for tokenizers whose tokens never reach across words.

Looking a word up takes a small part of the time that the tokenizer's regular expression does.
"""

import re
from collections.abc import Mapping, Sequence
from threading import Lock
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

# A word with the white space before it. Only a plain space or line end ends one, since tokenizers
# differ about the other kinds.
_WORD = re.compile(r"\s*\S+(?:[^\S \n]\s*\S*)*|\s+")
_MOST_BYTES, _BYTES_AN_ENTRY = 2**26, 160
_WORDS_FOR_THREADS = 64  # For fewer, waking the tokenizer's threads takes longer than the work.


class WordCache:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._lock = tokenizer, Lock()
        self._ids: dict[str, bytes] = {}
        self._bytes = 0

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Return the same ids as the tokenizer gives for each whole text."""
        words = [_WORD.findall(text) for text in texts]
        with self._lock:
            if self._bytes > _MOST_BYTES:
                self._ids, self._bytes = {}, 0
            known = self._ids
            if new := list({word for own in words for word in own if word not in known}):
                for word, encoding in zip(new, self._tokenised(new), strict=True):
                    known[word] = ids = np.array(encoding.ids, np.int32).tobytes()
                    self._bytes += _BYTES_AN_ENTRY + len(word) + len(ids)
        joined = (bytearray().join(map(known.__getitem__, own)) for own in words)
        return [np.frombuffer(ids, np.int32) for ids in joined]

    def _tokenised(self, words: list[str]) -> list[Encoding]:
        if len(words) < _WORDS_FOR_THREADS:
            return [self._tokenizer.encode(word, add_special_tokens=False) for word in words]
        return list(self._tokenizer.encode_batch_fast(words, add_special_tokens=False))


def suits(definition: Mapping[str, Any]) -> bool:
    """Return whether tokens never reach across words, as with BERT, RoBERTa and GPT-2."""
    splitter = definition["pre_tokenizer"] or {}
    steps = splitter.get("pretokenizers", [splitter])
    steps = [step for step in steps if step.get("type") != "Digits"]
    added = (token for token in definition["added_tokens"] if not token["special"])
    return (
        len(steps) == 1
        and _splits_at_words(steps[0], (definition["normalizer"] or {}).get("type"))
        and not definition["model"].get("dropout")
        and not any(each["rstrip"] or len(_WORD.findall(each["content"])) > 1 for each in added)
    )


def _splits_at_words(splitter: Mapping[str, Any], normalizer: str | None) -> bool:
    if splitter.get("type") == "BertPreTokenizer":
        return normalizer in (None, "BertNormalizer")
    return (
        splitter.get("type") == "ByteLevel"
        and splitter.get("use_regex", True)
        and not splitter["add_prefix_space"]
        and normalizer in (None, "NFC")
    )
