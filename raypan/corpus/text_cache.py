"""A remote store's texts on this machine's disk, for reading them in random order."""

import logging
import os
import shutil
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan.corpus.store import Store

log = logging.getLogger(__name__)

_FILES_AT_ONCE = 4
_TEXTS_AT_ONCE = 64


class TextCache:
    """Fetches a store's files in the background, and asks the store for what it does not have.

    The texts go into one temporary file that has no name, so none outlives the process, however
    that ends. They take at most `room` bytes: by default, half of what the disk has free.
    """

    def __init__(self, store: Store, room: int | None = None) -> None:
        self._store, self._file = store, tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._room = shutil.disk_usage(tempfile.gettempdir()).free // 2 if room is None else room
        self._spans = np.full((len(store.keys), 2), -1)  # Each text's start and end in the file.
        self._used, self._lock = 0, Lock()
        pool = ThreadPoolExecutor(_FILES_AT_ONCE)
        numbers = np.unique(store.index["file"])
        self._fetches: list[Future[None]] = [pool.submit(self._fetch, each) for each in numbers]
        pool.shutdown(wait=False)

    def column(self, keys: np.ndarray) -> pa.Array:
        """Return the texts of these keys, in Arrow."""
        with self._lock:
            spans = self._spans[self._store.keys.searchsorted(keys)]
        is_here = spans[:, 0] >= 0
        fetched = iter(self._store.column(keys[~is_here]).cast(pa.large_binary()).to_pylist())
        texts = [
            os.pread(self._file.fileno(), end - start, start) if start >= 0 else next(fetched)
            for start, end in spans.tolist()
        ]
        return pa.array(texts, pa.large_binary()).view(pa.large_string())

    def wait(self) -> None:
        """Block until every file has been fetched, or given up."""
        for each in self._fetches:
            each.result()

    def _fetch(self, number: int) -> None:
        """A file that fails is left to the store, which raises the error when a text is due."""
        if not self._room:
            return
        try:
            with self._store.files[number].open() as content:
                whole = pa.BufferReader(content.read_buffer())
            parquet = pq.ParquetFile(whole, pre_buffer=False, page_checksum_verification=True)
            for rows in parquet.iter_batches(_TEXTS_AT_ONCE, use_threads=False):
                self._keep(rows["key"].to_numpy(), rows["text"])
        except (OSError, pa.ArrowException) as error:
            log.debug(f"{self._store.files[number]} is not cached: {error}")

    def _keep(self, keys: np.ndarray, texts: pa.LargeStringArray) -> None:
        _, offsets, content = texts.buffers()
        edges = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
        content, edges = content[edges[0] : edges[-1]], edges - edges[0]
        places = self._store.keys.searchsorted(keys)
        is_used = self._store.keys.take(places, mode="clip") == keys
        with self._lock:
            start = self._used
            is_full = start + len(content) > self._room
            if is_full or os.pwrite(self._file.fileno(), content, start) < len(content):
                self._room = 0
                return
            self._used += len(content)
            self._spans[places[is_used]] = start + np.stack([edges[:-1], edges[1:]], 1)[is_used]
