"""`embed` and `search` in Python. They run the commands' `Searcher` in this process."""

import logging
import os
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from raypan.core.predictor import Predictor
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.reading.objects import InMemory
from raypan.corpus.records import Source
from raypan.scoring.scorer import Scorer
from raypan.search import results
from raypan.search.passages import embedder_of
from raypan.search.searcher import Search, Searcher, read_accounts, tables_of
from raypan.storage.uri import Uri
from raypan.utils.pipeline import map_locally

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_ANY_TEXT = "Any text will do, since all the vectors of a model have one length."


def embed(predictor: Predictor, texts: Any) -> Any:
    """Return a vector for one text, a matrix for a list, and else a frame of `id` and `vector`.

    The row of a text that the model cannot use is NaN.
    """
    given = _input(texts, "texts")
    if not (isinstance(given, InMemory) and given.is_list):
        return _run(predictor, {"input": given}, None)
    if not given.rows:
        return np.empty((0, _width(predictor)), np.float32)
    frame = _run(predictor, {"input": given}, None)
    width = len(frame["vector"][0]) if len(frame) else _width(predictor)
    rows = np.full((len(given.rows), width), np.nan, np.float32)
    for number, vector in zip(frame["id"], frame["vector"], strict=True):
        rows[int(number) - 1] = vector
    return rows[0] if isinstance(texts, str) else rows


def search(
    predictor: Predictor, new: Any, known: Any, top: int, false_alarms: float
) -> "pd.DataFrame":
    """Return the matches of the new accounts among the known ones, or else among themselves."""
    others = None if known is None or known is new else _input(known, "known")
    return _run(predictor, tables_of(_input(new, "new"), others), Search(None, top, false_alarms))


def _input(given: Any, name: str) -> Source | InMemory:
    """A path must be a `Path`, since a string is a text."""
    if isinstance(given, os.PathLike):
        return Source(Uri.of(given).existing())
    return InMemory.of(given, name)


def _run(
    predictor: Predictor, tables: dict[str, Source | InMemory], search: Search | None
) -> "pd.DataFrame":
    embedder_of(predictor)
    with TemporaryDirectory(prefix="raypan-") as path:
        folder, corpora = Uri.of(path), {}
        for role, table in tables.items():
            corpora[role] = read_accounts(table, CorpusBuilder(folder / role))
            if isinstance(table, Source):
                corpora[role].read_report.warn(table.uri)
        searcher = Searcher(Scorer(predictor, map_locally), folder, predictor.model.runtime.gpu)
        result = searcher.run(corpora, search)
        frame = pa.concat_tables(result.tables()).select(result.schema.names).to_pandas()
        frame.attrs["left_out"] = left = list(result.left_out())
    example = f"row {left[0]['id']!r}, which {left[0]['reason']}" if left else ""
    frame.attrs["warnings"] = list(map(str, results.notices(result.figures, example)))
    if search:
        frame.attrs["threshold"] = result.figures["threshold"]
    for warning in frame.attrs["warnings"]:
        log.warning(warning)
    return frame


def _width(predictor: Predictor) -> int:
    model = embedder_of(predictor)
    return int(model.vectors(model.embed(model.encode_texts([_ANY_TEXT]))).shape[1])
