"""A prepared corpus: stored records and texts that are kept, with a manifest written last."""

import io
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan import __version__
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment
from raypan.corpus.own_files import PREPARING
from raypan.corpus.reading.inventory import NotRead, ReadReport, skipped_by_name
from raypan.corpus.records import Reject
from raypan.corpus.store import INDEX, Store
from raypan.storage.listing import printable
from raypan.storage.output_folder import Checksums, Layout
from raypan.storage.ownership import DRAFT
from raypan.storage.uri import Uri
from raypan.utils.errors import NoLabels, UserError
from raypan.utils.hashing import key_of

FORMAT = 1
MANIFEST = "_corpus.json"
_INDEX = "index.parquet"
_DATA = re.compile(
    rf"(records|texts)/((kept-)*(\d+-\d{{6}}(-\d{{5}})?|pairs-\d{{5}})\.parquet|{DRAFT})"
)


def _unfinished(folder: Uri) -> Checksums:
    """Return the files of a corpus that was begun there, which are known by their names."""
    if (folder / PREPARING).entry().size != 0:
        return {}
    names = [PREPARING, *filter(_DATA.fullmatch, folder.listing(recursive=True))]
    with suppress(OSError, pa.ArrowException):
        if tuple(pq.read_schema((folder / _INDEX).open()).names) == INDEX.names:
            names.append(_INDEX)
    return dict.fromkeys(names, "")


LAYOUT = Layout(journal=PREPARING, replaceable=_unfinished, alone="the prepared corpus")


def save(prepared: StoredCorpus, folder: Uri, origin: Mapping[str, Any]) -> dict[str, Any]:
    """Write the index and the manifest, for fragments that are in the folder already."""

    def inside(file: Uri) -> str:
        return file.path.removeprefix(f"{folder.path}/")

    def listed(fragment: Fragment) -> dict[str, Any]:
        return vars(fragment) | {"file": inside(fragment.file), "digest": f"{fragment.digest:016x}"}

    index, sink = prepared.store.index, io.BytesIO()
    pq.write_table(pa.table({name: index[name].copy() for name in INDEX.names or ()}), sink)
    (folder / _INDEX).write(sink.getvalue())
    sizes = folder.listing(recursive=True)
    manifest = {
        "format": FORMAT,
        "raypan": __version__,
        **origin,
        "records": len(prepared),
        "texts": len(index),
        "index": f"{key_of(sink.getvalue()):016x}",
        "parts": list(map(listed, prepared.fragments)),
        "known": list(map(listed, prepared.known)),
        "text_files": {name: sizes[name].size for name in map(inside, prepared.store.files)},
        "rejects": list(map(asdict, prepared.rejects)),
        **prepared.read_report.for_manifest(),
    }
    (folder / MANIFEST).write_json(manifest)
    return manifest


def manifest_at(folder: Uri) -> dict[str, Any] | None:
    """Return the manifest of a prepared corpus, or None if the folder is not one."""
    file = folder / MANIFEST
    if not (folder.is_folder() and file.exists()):
        return None
    manifest = file.read_json()
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise UserError(f"{file}: not in corpus format {FORMAT}; it may need a newer raypan")
    return manifest


def task_at(folder: Uri) -> str | None:
    return (manifest_at(folder) or {}).get("task")


def find(folder: Uri, task: str, labelled: bool) -> StoredCorpus | None:
    """Open the folder's corpus, or return None if it is not a prepared one."""
    if (manifest := manifest_at(folder)) is None:
        return None
    try:
        if manifest["task"] != task:
            raise UserError(f"{folder}: is a corpus for {manifest['task']}, not for {task}")
        if labelled and not manifest["labelled"]:
            raise NoLabels(f"{folder}: no labels: it was prepared from data without any")
        if not labelled and manifest["known"] and not manifest["parts"]:
            raise UserError(f"{folder}: holds texts to train on, and nothing to score")
        return _opened(folder, manifest)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{folder / MANIFEST}: damaged: {error!r}") from None


def _opened(folder: Uri, manifest: Mapping[str, Any]) -> StoredCorpus:
    present = folder.listing(recursive=True)

    def whole(name: str, size: int | None = None) -> Uri:
        if name not in present or size not in (None, present[name].size):
            raise UserError(f"{folder / name}: damaged: it is missing, or cut short")
        return folder / name

    def fragment(file: str, rows: int, digest: str, first_row: int, gaps: list[int]) -> Fragment:
        return Fragment(whole(file), rows, int(digest, 16), first_row, tuple(gaps))

    content = whole(_INDEX).read()
    if key_of(content) != int(manifest["index"], 16):
        raise UserError(f"{folder / _INDEX}: damaged: it does not match its checksum")
    table = pq.ParquetFile(pa.BufferReader(content)).read()
    index = np.empty(len(table), INDEX)
    for name in table.column_names:
        index[name] = table[name].to_numpy()
    store = Store([whole(*each) for each in manifest["text_files"].items()], index)
    problems, known = ([fragment(**each) for each in manifest[key]] for key in ("parts", "known"))
    rejects = [Reject(**each) for each in manifest["rejects"]]
    return StoredCorpus(problems, store, known, rejects, _read_report(manifest, present))


def _read_report(manifest: Mapping[str, Any], present: Iterable[str]) -> ReadReport:
    """Return the original input's report, plus any files that were added to the folder since."""
    source = ReadReport.in_manifest(manifest)
    records = MANIFEST, _INDEX, PREPARING
    added = (name for name in present if name not in records and not _DATA.fullmatch(name))
    reason = "is no part of the prepared corpus"
    left = [skipped_by_name(name) or NotRead(printable(name), reason) for name in added]
    return ReadReport(source.read, [*source.not_read, *left])
