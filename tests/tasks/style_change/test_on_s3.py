"""Documents in an object store, where each request counts."""

import gzip

import pytest

from benchmarks.speed.slow_s3 import delayed
from raypan.core import catalog
from raypan.corpus import scanner
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.reading.inventory import Inventory
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.tasks.style_change.formats import reader
from raypan.utils.errors import UserError
from tests import corpora

pytestmark = pytest.mark.slow


def uploaded(folder, bucket):
    for file in folder.iterdir():
        (Uri.of(bucket) / file.name).write(file.read_bytes())
    return Uri.of(bucket)


def pieces_of(place, labelled):
    return reader.input_splits(
        Source(place), labelled, reader.find(Source(place), Inventory(place))
    )


def staged(place, folder, allowance=0):
    builder = CorpusBuilder(Uri.of(folder), allowance=allowance)
    return catalog.task("style-change").stage(Source(place), builder, True)


def test_each_file_is_fetched_once(bucket, s3, tmp_path):
    documents = corpora.write_documents(tmp_path / "documents", 40)
    uploaded(documents, bucket)
    with delayed(s3, 0) as counting:
        endpoint = counting["AWS_ENDPOINT_URL"].removeprefix("http://")
        place = Uri.of(f"{bucket}?scheme=http&endpoint_override={endpoint}&region=us-east-1")
        splits = pieces_of(place, True)
        before = counting.requests()
        builder = CorpusBuilder(Uri.of(tmp_path / "there"))
        builder.build(splits)
        assert counting.requests() - before == {"HEAD": 80, "GET": 80}
    here = staged(Uri.of(documents), tmp_path / "here").load()
    assert staged(Uri.of(bucket), tmp_path / "again").load().read() == here.read()


def test_a_text_in_several_pieces_is_stored_once(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_FILES_IN_A_SPLIT", 1)
    (folder := tmp_path / "documents").mkdir()
    for number, text in enumerate([b"one\ntwo", b"two\nthree", b"three\none", b"\xe9\n."], 1):
        (folder / f"problem-{number}.txt.gz").write_bytes(gzip.compress(text))
        (folder / f"truth-problem-{number}.json").write_text('{"changes": [1]}')
    prepared = staged(uploaded(folder, bucket), tmp_path / "staged", allowance=1)
    texts = sorted(each.texts for each in prepared.load().read())
    assert texts == [["one", "two"], ["three", "one"], ["two", "three"]]
    assert "not UTF-8" in prepared.rejects[0].reason
    names = Uri.of(tmp_path / "staged/texts").files()
    assert names == ["1-000000.parquet", "kept-1-000001.parquet"]
    assert len(prepared.store.keys) == 3


def test_a_second_pass_can_be_repeated(bucket, tmp_path):
    place = uploaded(corpora.write_documents(tmp_path / "documents", 3), bucket)
    (piece,), folder = pieces_of(place, False), Uri.of(tmp_path)
    found = scanner.scan((piece, folder / "records", folder / "texts.parquet", 0))
    item = piece, found.keys[:2], folder / "texts.parquet", found.texts
    first = scanner.copy_texts(item).texts(found.keys[:2])
    assert scanner.copy_texts(item).texts(found.keys[:2]) == first


def test_a_large_file_is_read_and_a_missing_one_is_named(bucket, tmp_path):
    place, text = Uri.of(bucket), "long " * 2**18
    (place / "problem-1.txt").write(f"{text}\nshort".encode())
    (place / "truth-problem-1.json").write(b'{"changes": [0]}')
    assert staged(place, tmp_path / "a").load().read()[0].texts == [text, "short"]
    splits = pieces_of(place, False)
    (place / "problem-1.txt").remove()
    with pytest.raises(UserError, match=r"problem-1\.txt: cannot be read"):
        CorpusBuilder(Uri.of(tmp_path / "b")).build(splits)
