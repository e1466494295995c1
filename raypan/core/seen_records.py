"""The records that a model has trained on, as short hashes that fit in its manifest."""

from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable

import numpy as np

from raypan.core.metadata import ModelMetadata
from raypan.corpus.corpus import Corpus
from raypan.utils.hashing import key_of


def describe(corpus: Corpus, earlier: Iterable[str | None] = ()) -> str:
    """Return the hashes of a corpus's records, with those of the models that it builds on."""
    hashes = np.concatenate([_hashes(corpus), *(_decoded(each) for each in earlier if each)])
    return b64encode(np.unique(hashes).astype("<u4").tobytes()).decode()


def by_any(
    models: Collection[ModelMetadata], corpus: Corpus, fingerprints: Collection[str | None]
) -> np.ndarray:
    """Return a mask of the records that any model trained on, whatever their ids and labels.

    A model that does not list its records has seen all, if its data had one of the fingerprints.
    """
    unlisted = (each.data for each in models if not each.trained_on)
    if any("train" in data and data["train"] in fingerprints for data in unlisted):
        return np.ones(len(corpus), bool)
    seen = np.concatenate([_decoded(each.trained_on or "") for each in models])
    return np.isin(_hashes(corpus), seen)


def _hashes(corpus: Corpus) -> np.ndarray:
    keys = corpus.records["texts"].to_pylist()
    return np.array([key_of(repr(each)) % 2**32 for each in keys], np.uint32)


def _decoded(described: str) -> np.ndarray:
    return np.frombuffer(b64decode(described), "<u4")
