"""The rows of a search are the same in memory as on storage, and may include edited posts."""

import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.corpus import accounts, kept
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.records import Source, flat
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError


def source_of(folder, *tables):
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(tables):
        lines = (f"{id_},{author},Text {number}.{n},{n}\n" for n, (id_, author) in enumerate(rows))
        (folder / f"{number}.csv").write_text(f"id,author,text,n\n{''.join(lines)}")
    return Source(Uri.of(folder), keep={"n": "n"})


def in_memory(source, _=None):
    rows, own = accounts.read(source)
    return *(rows[name].to_pylist() for name in ("id", "author", "text")), own.to_pydict()


def on_storage(source, work):
    corpus = accounts.build(source, CorpusBuilder(Uri.of(work)))
    rows, schema = (
        pa.concat_tables(f.read() for f in corpus.fragments),
        kept.schema(corpus.fragments),
    )
    own = pa.concat_tables(kept.read(each, schema) for each in corpus.fragments)
    texts = corpus.store.texts(flat(rows, "texts"))
    return rows["id"].to_pylist(), flat(rows, "authors").tolist(), texts, own.to_pydict()


@pytest.mark.parametrize("read", [in_memory, on_storage])
def test_an_id_comes_again_from_its_author_or_in_another_table(read, tmp_path):
    tables = [("p", "ann"), ("p", "ann"), ("q", "")], [("q", ""), ("p", "bob")]
    assert read(source_of(tmp_path / "in", *tables), tmp_path)[0] == ["p", "p", "q", "q", "p"]
    for authors in ("ann", "bob"), ("", ""):
        source = source_of(tmp_path / "bad", [("p", author) for author in authors])
        with pytest.raises(UserError, match=r"0.csv:3: the id 'p' is repeated from .*0.csv:2"):
            read(source, tmp_path)


ROW = st.tuples(st.sampled_from(["", "p", "q", "r", "ann"]), st.sampled_from(["", "ann", "bob"]))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.lists(ROW, min_size=1, max_size=3), min_size=1, max_size=2))
def test_both_readers_accept_the_same_rows(tables):
    found = []
    with tempfile.TemporaryDirectory() as folder:
        source = source_of(Path(folder, "in"), *tables)
        for read in in_memory, on_storage:
            try:
                found.append(read(source, folder))
            except UserError:
                found.append(None)
    assert found[0] == found[1]
