"""`embed` and `search` for texts in memory. They become tables, and take the commands' path."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from raypan.core import dataframes
from raypan.core.predictor import Predictor
from raypan.corpus.reading.fields import as_text, optional_tag, plain_name, shown
from raypan.corpus.reading.inventory import ReadReport
from raypan.corpus.reading.tables import listed
from raypan.corpus.records import Source
from raypan.scoring.job import ScoringJob
from raypan.scoring.scorer import Scorer
from raypan.search import job
from raypan.search.bulk import LEFT_OUT, write_lines
from raypan.search.files import read_table
from raypan.search.searcher import Search, Searcher, warnings
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.pipeline import map_locally

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


def embed(predictor: Predictor, texts: Any) -> Any:
    """One text gives a vector, and a list a matrix. All else gives a frame of `id` and `vector`."""
    is_named = isinstance(texts, Mapping | os.PathLike) or dataframes.is_frame(texts)
    is_list = not is_named and dataframes.by_author(texts) is None
    given = _listed(texts) if is_list else texts
    if is_list and not given:
        return np.empty((0, 0), np.float32)
    with _folder() as folder:
        frame = _run(predictor, _table(given, folder / "texts.jsonl"), None, folder)
    if not is_list:
        return frame
    if not len(frame):
        raise UserError(frame.attrs["warnings"][0])
    rows = np.full((len(given), len(frame["vector"][0])), np.nan, np.float32)
    rows[frame["id"].astype(int) - 1] = np.stack(frame["vector"])
    return rows[0] if isinstance(texts, str) else rows


def search(
    predictor: Predictor, new: Any, known: Any, top: int, false_alarms: float
) -> "pd.DataFrame":
    with _folder() as folder:
        others = None if known is None or known is new else _table(known, folder / "known.jsonl")
        source = _table(new, folder / "new.jsonl")
        return _run(predictor, source, Search(others, top, false_alarms), folder)


@contextmanager
def _folder() -> Iterator[Uri]:
    """An error names a table by its argument, and not by the temporary file."""
    with TemporaryDirectory(prefix="raypan-") as path:
        try:
            yield Uri.of(path)
        except UserError as error:
            message = str(error)
            for name in "texts", "new", "known":
                message = message.replace(f"{path}/{name}.jsonl: ", f"{name}: ")
                message = message.replace(f"{path}/{name}.jsonl:", f"{name}, row ")
            raise UserError(message) from None


def _run(predictor: Predictor, source: Source, asked: Search | None, folder: Uri) -> "pd.DataFrame":
    out, runtime = folder / "out", predictor.model.runtime
    bulk = job.plan(ScoringJob(None, source, out, runtime=runtime), asked, "parquet", predictor, "")
    scorer = Scorer(predictor, map_locally)
    manifest = bulk.run(Searcher(scorer, scorer.folder(bulk.output.work), runtime.gpu))
    unused = (out / LEFT_OUT).read().splitlines() if manifest["left_out"] else []
    frame = read_table(out / bulk.file).to_pandas()
    frame.attrs["left_out"] = left = [out.read_json(line) for line in unused]
    example = f"row {left[0]['id']!r}, which {left[0]['reason']}" if left else ""
    frame.attrs["warnings"] = warnings(manifest, example)
    if asked:
        frame.attrs["threshold"] = manifest["threshold"]
    for role, each in bulk.sources.items():
        ReadReport.in_manifest(manifest.get(f"{role}_files", manifest)).warn(each.uri)
    for warning in frame.attrs["warnings"]:
        log.warning(warning)
    return frame


def _table(given: Any, file: Uri) -> Source:
    """A path is a `Path`, since a string is a text."""
    if isinstance(given, os.PathLike):
        return Source(Uri.of(given).existing())
    rows: list[Mapping[str, Any]]
    if dataframes.is_frame(given):
        rows = _rows_of(given)
    elif (by_author := dataframes.by_author(given)) is not None:
        if lacking := [
            who for who, own in by_author.items() if not isinstance(own, str) and own == []
        ]:
            raise UserError(f"the account {lacking[0]!r} has no texts")
        rows = [{"author": str(a), "text": t} for a, own in by_author.items() for t in _listed(own)]
    else:
        rows = [{"text": text} for text in _listed(given)]
    if not rows:
        raise UserError(f"{file}: holds no texts")
    write_lines(iter(rows), file)
    return Source(file)


def _rows_of(frame: Any) -> list[Mapping[str, Any]]:
    columns, _, rows = dataframes._rows(frame)
    if "text" not in map(plain_name, columns):
        raise UserError(f"a frame of accounts needs text. The columns are {listed(columns)}")
    return [
        {"text": row["text"] if isinstance(row["text"], str) else None}
        | {name: optional_tag(row, name) for name in ("id", "author")}
        for row in rows
    ]


def _listed(given: Any) -> list[str]:
    if isinstance(given, bytes) or not isinstance(given, Iterable):
        raise UserError(f"expected a string or a list, not {shown(given)}")
    try:
        return [as_text(each, "text") for each in ([given] if isinstance(given, str) else given)]
    except BadRecord as error:
        raise UserError(str(error)) from None
