import numpy as np
import pyarrow.parquet as pq
import pytest

from raypan.corpus import scanner, store
from raypan.corpus.reading import tables
from raypan.corpus.records import neighbours, owners, per_record, table_of
from raypan.utils.hashing import key_of
from raypan.utils.storage.uri import Uri
from tests import corpora


def test_each_text_is_stored_once_and_found_by_key(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PIECE_BYTES", 3000)
    monkeypatch.setattr(store, "_GROUP_BYTES", 300)
    monkeypatch.setattr(scanner, "PART_ROWS", 4)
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
