"""From an input to published answers."""

import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan import __version__
from raypan.corpus.records import Source
from raypan.corpus.staging import Stager
from raypan.errors import UserError
from raypan.mapping import Mapper
from raypan.predictor import Predictor
from raypan.scoring.pipeline import Scorer
from raypan.scoring.shards import cut
from raypan.storage import Uri
from raypan.task import Scores, Task

Format = Literal["pan", "parquet"]

MANIFEST = "_manifest.json"
PARQUET = "answers.parquet"
_FORMAT = 1


def score(
    predictor: Predictor, source: Source, out: Uri, form: Format, mapper: Mapper
) -> dict[str, Any]:
    """Write one answer for each record, and then the manifest, which is also returned."""
    task, started = predictor.task, time.monotonic()
    with out.scratch() as scratch:
        prepared = task.prepare(source, Stager(scratch, mapper), labelled=False)
        shards = cut(prepared, predictor.model.shard_size)
        write = partial(_write_shard, task, scratch / "answers")
        written = list(Scorer(mapper, scratch).shards(predictor, shards, prepared.store, write))
        files = _publish(task, [file for file, _ in written], out, form)
    manifest = {
        "format": _FORMAT,
        "raypan": __version__,
        "task": task.name,
        "model": predictor.fingerprint(),
        "input": str(source.uri),
        "input_fingerprint": prepared.fingerprint(),
        "records": len(prepared),
        "unjudged": sum(count for _, count in written),
        "seconds": round(time.monotonic() - started, 3),
        "files": files,
    }
    (out / MANIFEST).write_json(manifest)
    return manifest


def _write_shard(
    task: Task, folder: Uri, number: int, records: pa.Table, scores: Scores
) -> tuple[Uri, int]:
    if not np.isfinite(scores.values).all():
        raise UserError("the model gives scores that are not finite: its training diverged")
    file = folder / f"{number:06}.parquet"
    _write_parquet(task, [task.answers(records, scores)], file)
    return file, sum(reason is not None for reason in scores.reasons)


def _publish(task: Task, shards: list[Uri], out: Uri, form: Format) -> list[str]:
    """Answers of an earlier job in the same folder are replaced, and never mix with these."""
    earlier = (out / MANIFEST).read_json().get("files", []) if (out / MANIFEST).exists() else []
    (out / MANIFEST).remove()
    if form == "pan":
        files = task.write_pan(_read(task, shards), out)
    else:
        files = [_write_parquet(task, _read(task, shards), out / PARQUET)]
    if stale := set(earlier) - set(files):
        for name in stale.intersection(out.files(recursive=True)):
            (out / name).remove()
    return files


def _read(task: Task, shards: Iterable[Uri]) -> Iterator[pa.Table]:
    for file in shards:
        yield pq.ParquetFile(pa.BufferReader(file.read())).read().cast(task.answer_schema)


def _write_parquet(task: Task, tables: Iterable[pa.Table], file: Uri) -> str:
    with file.writing() as sink, pq.ParquetWriter(sink, task.answer_schema) as writer:
        for table in tables:
            writer.write_table(table)
    return file.name
