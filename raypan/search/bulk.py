"""From tables to published matches or vectors, exactly once however often it is killed."""

import json
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from raypan import __version__
from raypan.corpus import prepared_folder
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.records import Reject, Source
from raypan.corpus.store import Store
from raypan.scoring import formats
from raypan.scoring.bulk import Manifest
from raypan.scoring.output import REJECTS, OutputDirectory
from raypan.search import matches, tables
from raypan.search.accounts import Accounts
from raypan.search.files import read_arrays, read_table
from raypan.search.grouping import Input, identity
from raypan.search.searcher import Matches, Search, Searcher, left_out
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import Mapper, call

Format = Literal["jsonl", "csv", "parquet"]

LEFT_OUT = "_left_out.jsonl"
VECTORS = "vectors.parquet"
_VECTORS = pa.schema({"id": pa.string(), "vector": pa.list_(pa.float32())})
_LINES_AT_ONCE = 2**14
_KIND = "accounts"  # In place of a task's name, for the staged input.


@dataclass(frozen=True)
class BulkSearch:
    """`sources` are the input and any known table, and `stamps` change when their files do."""

    sources: Mapping[str, Source]
    stamps: Mapping[str, str]
    search: Search | None  # Without one, it publishes the input's vectors.
    output: OutputDirectory
    form: Format
    max_rejects: int
    model_version: str
    scores: str

    @property
    def file(self) -> str:
        return f"matches.{self.form}" if self.search else VECTORS

    def run(self, searcher: Searcher) -> Manifest:
        with self.output.claimed():
            return self._run(searcher)

    def _run(self, searcher: Searcher) -> Manifest:
        started, mapper = time.monotonic(), searcher.scorer.mapper
        try:
            staged = self.read(mapper)
            about = self._about(staged, searcher.scorer.predictor.fingerprint())
            content = {key: about[key] for key in ("input_fingerprint", "rejects")}
            if manifest := self.finished(**content):  # Only the files have changed, not the rows.
                manifest = self.output.amend(manifest | about)
            else:
                manifest = self._compute(searcher, staged, about, started)
        except Exception:
            # The same job, submitted twice, has finished and cleared away what this one was using.
            if not (manifest := self.finished()):
                raise
        return manifest

    def finished(self, **same: object) -> Manifest | None:
        """The manifest of this job's result, if that is there."""
        wanted = {"command": self.output.command, "scores": self.scores, "form": self.form}
        asked = {key: vars(self.search)[key] for key in ("top", "false_alarms") if self.search}
        manifest = self.output.published(wanted | asked | (same or {"stamp": self.stamps}))
        return manifest if manifest and manifest["rejects"] <= self.max_rejects else None

    def read(self, mapper: Mapper) -> dict[str, StoredCorpus]:
        """The tables as prepared corpora, so that a job that resumes need not read them again."""
        work = self.output.work
        names = {role: digest_of(stamp, self.max_rejects) for role, stamp in self.stamps.items()}
        for old in self.output.staged_inputs():
            if old.name not in names.values():
                old.remove()
        staged, allowance = {}, self.max_rejects
        try:
            for role, source in self.sources.items():
                staged[role] = _staged(
                    source, CorpusBuilder(work / "input" / names[role], mapper, allowance)
                )
                allowance -= len(staged[role].rejects)
        except UserError:
            for each in self.output.staged_inputs():
                each.remove()
            raise
        return staged

    def _compute(
        self, searcher: Searcher, staged: dict[str, StoredCorpus], about: Manifest, started: float
    ) -> Manifest:
        inputs = [
            Input(dict.fromkeys(each.parts, ""), searcher.folder / f"{role}-{identity(each.parts)}")
            for role, each in staged.items()
        ]
        embedded = searcher.embed(inputs, Store.union(each.store for each in staged.values()))
        new, known, found = embedded.accounts[0], embedded.accounts[-1], None
        if self.search:
            found = searcher.search(new, known, embedded.vectors, self.search, searcher.folder)
        about = about | (found.about if found else {"accounts": new.count})
        about |= {"embedded": embedded.count, "seconds": round(time.monotonic() - started, 3)}
        accounts = dict(zip(staged, embedded.accounts, strict=True))
        rejects = [reject for each in staged.values() for reject in each.rejects]
        return call(searcher.scorer.mapper, self._publish, accounts, found, rejects, about)

    def _about(self, staged: dict[str, StoredCorpus], model: str) -> Manifest:
        records = sum(map(len, staged.values()))
        rejects = sum(len(each.rejects) for each in staged.values())
        known = staged["known"].read_report.for_manifest() if "known" in staged else None
        return {
            "raypan": __version__,
            "command": self.output.command,
            "model": model,
            "model_version": self.model_version,
            **{role: str(source.uri) for role, source in self.sources.items()},
            "input_fingerprint": digest_of([identity(each.parts) for each in staged.values()]),
            "input_records": records + rejects,
            "records": records,
            "rejects": rejects,
            "form": self.form,
            "scores": self.scores,
            "stamp": self.stamps,
            **staged["input"].read_report.for_manifest(),
            **({"known_files": known} if known else {}),
        }

    def _publish(
        self,
        accounts: Mapping[str, Accounts],
        found: Matches | None,
        rejects: Sequence[Reject],
        about: Manifest,
    ) -> Manifest:
        """It reads the whole result, a shard at a time, so it runs where the mapper's tasks do."""
        draft, files = self.output.work / f"draft-{uuid.uuid4().hex[:12]}", [self.file]
        counts = found.counts if found else Counter[str]()
        try:
            if found:
                write_matches(found.tables(), draft / self.file, self.form)
            else:
                formats.write_parquet(
                    _vectors(accounts["input"], counts), _VECTORS, draft / VECTORS
                )
            unused = chain.from_iterable(left_out(each, role) for role, each in accounts.items())
            counts["left_out"] = write_lines(unused, draft / LEFT_OUT)
            formats.write_rejects(rejects, draft / REJECTS)
            for name, count in (LEFT_OUT, counts["left_out"]), (REJECTS, len(rejects)):
                if count:
                    files.append(name)
                else:
                    (draft / name).remove()
            return self.finished() or self.output.publish(draft, files, about | counts)
        finally:
            draft.remove()


def write_matches(parts: Iterable[pa.Table], file: Uri, form: Format) -> None:
    parts = (each.select(matches.SCHEMA.names).cast(matches.SCHEMA) for each in parts)
    if form == "jsonl":
        rows = (
            row
            for each in parts
            for batch in each.to_batches(_LINES_AT_ONCE)
            for row in batch.to_pylist()
        )
        write_lines(({k: v for k, v in row.items() if v or k != "reason"} for row in rows), file)
    else:
        write = formats.write_csv if form == "csv" else formats.write_parquet
        write(parts, matches.SCHEMA, file)


def write_lines(rows: Iterator[Mapping[str, Any]], file: Uri) -> int:
    """As JSONL. Returns their number."""
    count = 0
    with file.writing() as sink:
        while lines := [f"{json.dumps(row)}\n" for row in islice(rows, _LINES_AT_ONCE)]:
            sink.write("".join(lines).encode())
            count += len(lines)
    return count


def _staged(source: Source, builder: CorpusBuilder) -> StoredCorpus:
    if (prepared := prepared_folder.find(builder.folder, _KIND, False)) is None:
        stamp, prepared = source.stamp(), tables.stage(source, builder)
        if source.stamp() != stamp:
            raise UserError(f"{source.uri}: changed while it was being read")
        if not len(prepared):
            raise UserError(f"{source.uri}: holds no texts")
        prepared_folder.save(prepared, builder.folder, {"task": _KIND, "labelled": False})
    return prepared


def _vectors(accounts: Accounts, counts: Counter[str]) -> Iterator[pa.Table]:
    for shard in accounts.shards:
        arrays, names = read_arrays(shard.file), read_table(shard.details, ["id"])["id"]
        rows = arrays["vectors"]
        counts["unjudged"] += len(shard) - len(rows)
        ends = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
        vectors = pa.ListArray.from_arrays(ends, rows.ravel())
        yield pa.table([names.take(arrays["numbers"] - shard.start), vectors], schema=_VECTORS)
