"""Seeded folder trees as users keep them: tables in any format, and files in raypan's way."""

import csv
import gzip
import io
import json
import os
import zipfile
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from raypan.storage.listing import printable
from tests import corpora

FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", "parquet", "csv.gz", "jsonl.gz")
NOT_UTF8 = os.fsdecode(b"caf\xe9")

_FOLDERS = ("", "", "", "2026/", "old/older/", "answers/", "région=1/", "_drafts/", ".trash/")
_STEMS = ("pairs", "pairs (1)", "jan", "Jan", "answers", "the truth", "texts", "a#%20?*", NOT_UTF8)
_ENDINGS = (*FORMATS, "CSV", "ods", "csv.bak", "zip")


@cache
def _text(writer, piece):
    return corpora.prose(writer, piece, 60)


def pairs(prefix, count, labelled=False):
    """Every other pair has one author."""
    rows = [
        {"id": f"{prefix}{n}", "text1": _text(n % 9, prefix), "text2": _text(n % 9 + n % 2, n)}
        for n in range(count)
    ]
    labels = ({"same": "YN"[n % 2]} if labelled else {} for n in range(count))
    return [row | label for row, label in zip(rows, labels, strict=True)]


def table(ending, rows):
    """A file's bytes. An ending that raypan does not know gets CSV."""
    kind, sink = ending.lower(), io.BytesIO()
    if kind.endswith(".gz"):
        return gzip.compress(table(kind.removesuffix(".gz"), rows))
    if kind == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    if kind == "json":
        return json.dumps(rows, indent=1).encode()
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), sink)
        return sink.getvalue()
    cells = [list(rows[0]), *(list(row.values()) for row in rows)]
    if kind == "xlsx":
        return workbook({"Sheet1": cells})
    text = io.StringIO()
    csv.writer(text, delimiter="\t" if kind == "tsv" else ",").writerows(cells)
    return text.getvalue().encode()


def workbook(sheets):
    sink = io.BytesIO()
    with xlsxwriter.Workbook(sink, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return sink.getvalue()


def zipped(files):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return sink.getvalue()


def write(file, content):
    """Rows are written in the format that the name says."""
    file = Path(file)
    if isinstance(content, list):
        content = table(file.name.partition(".")[2], content)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


def pick(rng, options):
    return options[rng.integers(len(options))]


def of_tables(rng, folder, size=3, labelled=False, bad_share=0.0):
    """Returns each file's ids, by the name that raypan reports. A bad row's id is None."""
    given = {}

    def content(name, ending):
        rows = pairs(f"{len(given)}-", size + int(rng.integers(3)), labelled)
        bad = []
        if ending.startswith(("json", "parquet")):
            bad = [row for row in rows[1:] if rng.random() < bad_share]
        for row in bad:
            row["text2"] = None
        given[printable(name)] = [None if row in bad else row["id"] for row in rows]
        return table(ending, rows)

    write(folder / "first.csv", content("first.csv", "csv"))
    for _ in range(rng.integers(4, 12)):
        ending = pick(rng, _ENDINGS)
        name = f"{pick(rng, _FOLDERS)}{pick(rng, _STEMS)}.{ending}"
        if (folder / name).exists():
            continue
        if ending == "zip" and "/." not in f"/{name}" and "/_" not in f"/{name}":
            inner = {f"in/{n}.{kind}": kind for n, kind in enumerate(rng.choice(FORMATS, 2))}
            write(folder / name, zipped({n: content(f"{name}/{n}", k) for n, k in inner.items()}))
        else:
            write(folder / name, content(name, ending))
    for name, target in ("loop", "loop"), ("back", "."), ("gone.csv", "nowhere"):
        if rng.random() < 0.3:
            (folder / name).symlink_to(target)
            given[name] = []
    return given


def plant(rng, folder, names, targets):
    """A user's own files under a few of these names. Some are links to the `targets`."""
    planted = []
    for name in rng.permutation(names)[: rng.integers(1, 4)]:
        file, kind = folder / name, pick(rng, ("notes", "notes", "record", "folder", "link"))
        file = file / "mine.txt" if kind == "folder" else file
        is_below_a_file = any(each.exists() and not each.is_dir() for each in file.parents)
        if file.is_dir() or is_below_a_file or file.is_symlink():
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)  # A result that the user has written over is the user's.
        if kind == "link":
            file.symlink_to(pick(rng, targets))
        elif kind == "record":
            listed = [os.path.relpath(each, file.parent) for each in (*targets, *planted)]
            file.write_text(json.dumps({"format": 1, "files": listed}))
        else:
            file.write_text(f"My own notes, number {rng.integers(10**9)}\n")
        planted.append(file)
    return planted


def contents(files):
    """Of a link, where it leads. What is gone is False."""
    return {
        file: os.readlink(file) if file.is_symlink() else file.is_file() and file.read_bytes()
        for file in files
    }


def files_in(folder):
    return [each for each in Path(folder).rglob("*") if each.is_symlink() or each.is_file()]
