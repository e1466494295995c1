import shutil
import tempfile

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks.speed.slow_s3 import BUCKET, delayed
from raypan.corpus import scanner, store
from raypan.corpus.reading import tables
from raypan.corpus.records import neighbours, owners, per_record, table_of
from raypan.corpus.store import Store
from raypan.corpus.text_cache import TextCache
from raypan.storage.uri import Uri
from raypan.utils.environment import variables
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import chunks
from tests import corpora


def test_each_text_is_stored_once_and_found_by_key(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "SPLIT_BYTES", 3000)
    monkeypatch.setattr(store, "_GROUP_BYTES", 300)
    monkeypatch.setattr(scanner, "FRAGMENT_ROWS", 4)
    folder = corpora.write_pairs(tmp_path / "in", 40, range(4), words=30)
    corpus = corpora.load("verification", folder, tmp_path / "s")
    rows = corpora.read_jsonl(folder / "pairs.jsonl")
    texts = [text for row in rows for text in row["pair"]]
    stored = [pq.read_table(file.path)["text"].to_pylist() for file in corpus.store.files]
    assert len(stored) > 1
    assert sorted(text for file in stored for text in file) == sorted(set(texts))
    keys = np.array([key_of(text) for text in texts])
    assert corpus.store.texts(keys) == texts
    assert corpus.store.only(keys[:3]).texts(keys[:3]) == texts[:3]
    assert corpus.store.lengths(keys).tolist() == [len(text) for text in texts]


def test_the_fingerprint_follows_content_and_not_order(tmp_path):
    rows = [{"text1": f"a{n}", "text2": "b", "same": n % 2} for n in range(5)]

    def fingerprint(name, rows):
        file = corpora.write_jsonl(tmp_path / f"{name}.jsonl", rows)
        return corpora.load("verification", file, tmp_path / name).fingerprint()

    assert fingerprint("a", rows) == fingerprint("b", rows[::-1])
    assert fingerprint("a", rows) != fingerprint("c", [rows[0] | {"same": 1}, *rows[1:]])


def test_labels_line_up_with_their_texts_and_records():
    rows = [{"texts": [1, 2, 3]}, {"texts": [4]}, {"texts": [5, 6], "topics": ["x", None]}]
    table = table_of(rows)
    assert neighbours(table).tolist() == [[1, 2], [2, 3], [5, 6]]
    assert neighbours(table, "topics").tolist() == [[None, None], [None, None], ["x", None]]
    assert owners(table).tolist() == [0, 0, 2]
    assert per_record(table, np.arange(3)).to_pylist() == [[0, 1], [], [2]]


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    file = Uri.of(f"file://{tmp_path}/a b/c.txt")
    file.write(b"old")
    with pytest.raises(RuntimeError), file.writing() as sink:
        sink.write(b"new")
        raise RuntimeError
    assert [(each.name, each.read_text()) for each in (tmp_path / "a b").iterdir()] == [
        ("c.txt", "old")
    ]


@pytest.fixture
def texts(monkeypatch):
    monkeypatch.setattr(store, "_GROUP_BYTES", 300)
    return {key_of(text): text for text in (f"{n} é {'x' * n}" for n in range(200))}


def stored(folder, texts):
    """In two files."""
    parts = chunks(list(texts.items()), len(texts) // 2)
    return Store.union(store.write_texts(folder / f"{n}", part) for n, part in enumerate(parts))


def test_the_index_made_in_writing_is_the_files_own(texts, tmp_path):
    written = stored(Uri.of(tmp_path), texts)
    assert np.array_equal(written.index, Store.union(map(Store.of_file, written.files)).index)


def test_a_new_store_finds_new_files_in_the_same_place(texts, tmp_path):
    for own in texts, dict(reversed(texts.items())):
        assert stored(Uri.of(tmp_path), own).texts(np.array(list(own))) == list(own.values())


@pytest.mark.slow
def test_neighbours_on_s3_take_one_request_for_each_file(texts, s3):
    keys = np.array(list(texts))
    with delayed(s3, 0) as counted, variables(counted):
        # The option gives it a file system of its own, which goes through the proxy.
        remote = stored(Uri.of(f"s3://{BUCKET}/neighbours?region=us-east-1"), texts)
        assert remote.texts(keys[::7]) == list(texts.values())[::7]
        before = counted.requests()
        assert remote.only(keys).texts(keys) == list(texts.values())
        assert counted.requests() - before == {"GET": 2}


@pytest.mark.parametrize("room", [None, 12_000, 0])
def test_a_cache_gives_every_text_and_leaves_no_file(room, texts, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    (tmp_path / "temporary").mkdir()
    keys = np.random.default_rng(0).choice(list(texts), 300)
    cache = TextCache(stored(Uri.of(tmp_path / "store"), texts).only(keys), room)
    assert cache.column(keys).to_pylist() == [texts[key] for key in keys]
    cache.wait()
    assert not list((tmp_path / "temporary").iterdir())
    if room is None:
        shutil.rmtree(tmp_path / "store")
    assert cache.column(keys).to_pylist() == [texts[key] for key in keys]


def test_a_cache_does_not_hide_damage(texts, tmp_path):
    damaged = stored(Uri.of(tmp_path), texts)
    content = (tmp_path / "0").read_bytes()
    (tmp_path / "0").write_bytes(content.replace("é".encode(), "è".encode(), 1))
    cache = TextCache(damaged)
    cache.wait()
    with pytest.raises(OSError, match="checksum"):
        cache.column(damaged.keys)
