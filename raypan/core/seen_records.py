"""The records that a model has trained on, as short hashes that fit in its manifest."""

from base64 import b64decode, b64encode
from collections.abc import Iterable

import numpy as np

from raypan.corpus.corpus import Corpus
from raypan.utils.hashing import key_of


def describe(corpus: Corpus, earlier: Iterable[str | None] = ()) -> str:
    """Return the hashes of a corpus's records, with those of the models that it builds on."""
    hashes = np.concatenate([_hashes(corpus), *(_decoded(each) for each in earlier if each)])
    return b64encode(np.unique(hashes).astype("<u4").tobytes()).decode()


def among(corpus: Corpus, *described: str) -> np.ndarray:
    """Return a mask of the records in any of the descriptions, whatever their ids and labels."""
    return np.isin(_hashes(corpus), np.concatenate([_decoded(each) for each in described]))


def _hashes(corpus: Corpus) -> np.ndarray:
    keys = corpus.records["texts"].to_pylist()
    return np.array([key_of(repr(each)) % 2**32 for each in keys], np.uint32)


def _decoded(described: str) -> np.ndarray:
    return np.frombuffer(b64decode(described), "<u4")
