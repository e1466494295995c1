import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.corpus import builder, scanner
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.reading import slices
from raypan.corpus.records import Source
from raypan.scoring import pairs as pair_stages
from raypan.scoring.scorer import Scorer
from raypan.storage.uri import Uri
from raypan.tasks.verification.formats import id_pairs
from raypan.tasks.verification.task import TASK
from raypan.utils.pipeline import map_locally
from tests import corpora, fitting

NAMES = ["007", "7", "2026-01-01", "é", "a\nb"]
SIDES = st.sampled_from([*NAMES, *NAMES, " 7\u3000", "a\r\nb", "unknown", "", None, 7, 7.0, True])
IDS = st.one_of(st.text("ab \x1c", max_size=3), st.integers(-3, 30), st.none())
ROWS = st.lists(
    st.fixed_dictionaries({"ID": IDS, "id_1": SIDES, "id2": SIDES}), min_size=1, max_size=8
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ids")
    rows = [{"id": name, "text": f"text {name}", "topic": name[:-1]} for name in NAMES]
    corpora.write_jsonl(folder / "texts.jsonl", rows)
    return folder


def write(file, rows):
    if file.suffix == ".jsonl":
        file.write_text("".join(json.dumps(row) + "\n" * (1 + (row["ID"] == 3)) for row in rows))
    elif file.suffix == ".csv":
        with file.open("w", newline="") as sink:
            csv.writer(sink).writerows([list(rows[0]), *(row.values() for row in rows)])
    else:
        typed = [
            {k: v if type(v) is type(rows[0][k]) else None for k, v in r.items()} for r in rows
        ]
        pq.write_table(pa.Table.from_pylist(typed), file)


def read(file, folder):
    source = Source(Uri.of(file), Uri.of(folder / "texts.jsonl"))
    prepared = TASK.prepare(source, CorpusBuilder(Uri.of(folder / "staged"), allowance=99), False)
    return [row for each in prepared.fragments for row in each.read().to_pylist()], prepared.rejects


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@settings(deadline=None, derandomize=True, max_examples=60)
@given(ROWS, st.sampled_from([1, 60, 2**20]))
def test_columns_read_as_rows_do(folder, suffix, rows, block):
    write(file := folder / f"pairs.{suffix}", rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slices, "_BLOCK_BYTES", block)
        quick = read(file, folder)
        patch.setattr(id_pairs, "_at_once", lambda *_: None)
        assert quick == read(file, folder)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_regular_rows_are_read_as_columns(folder, suffix, monkeypatch):
    monkeypatch.delattr(id_pairs.IdPairs, "_one")
    write(folder / f"pairs.{suffix}", [{"ID": 1, "id_1": "2026-01-01", "id2": "007"}])
    (row,), _ = read(folder / f"pairs.{suffix}", folder)
    assert (row["id"], row["topics"]) == ("1", ["2026-01-0", "00"])


def test_a_repeated_id_is_found_across_parts_and_passes(folder, monkeypatch):
    monkeypatch.setattr(builder, "_IDS_AT_ONCE", 7)
    monkeypatch.setattr(scanner, "FRAGMENT_ROWS", 9)
    monkeypatch.setattr(slices, "_BLOCK_BYTES", 1)
    write(folder / "pairs.csv", [{"id": n % 40, "id1": 7, "id2": 7} for n in range(70)])
    kept, rejects = read(folder / "pairs.csv", folder)
    assert [row["id"] for row in kept] == list(map(str, range(40)))
    assert len(rejects) == 30


def test_each_text_is_embedded_once_however_few_vectors_fit_in_memory(tmp_path, monkeypatch):
    corpus = corpora.load("verification", corpora.write_pairs(tmp_path / "in", 200), tmp_path / "s")
    predictor = fitting.fit("verification/tetragram", corpus, "model.vocabulary=100")
    expected, kind, embedded, held = (
        fitting.values(predictor, corpus.read()),
        type(predictor.model),
        [],
        [],
    )
    embed, compare = kind.embed, kind.compare
    monkeypatch.setattr(kind, "embed", lambda self, x: embedded.append(len(x)) or embed(self, x))
    monkeypatch.setattr(kind, "compare", lambda s, x, y: held.append(len(x)) or compare(s, x, y))
    monkeypatch.setattr(pair_stages, "_FLOATS_IN_MEMORY", 12 * 100)
    scores = Scorer(predictor, map_locally).score_corpus(corpus, Uri.of(tmp_path))
    np.testing.assert_allclose(scores.values, expected, atol=1e-12)
    assert sum(embedded) == len(corpus.keys()) > 12 >= max(held)


def test_an_accent_may_be_composed_in_one_file_only(tmp_path):
    names = "e\u0301", "\u00e0", "a\u0300", "\u00f6"
    rows = [{"id": name, "text": name, "topic": str(n)} for n, name in enumerate(names)]
    corpora.write_jsonl(tmp_path / "texts.jsonl", rows)
    pairs = [{"id1": "\u00e9", "id2": "o\u0308"}, {"id1": "a\u0300", "id2": "\u00e0"}]
    found, _ = read(corpora.write_jsonl(tmp_path / "ids.jsonl", pairs), tmp_path)
    assert [row["topics"] for row in found] == [["0", "3"], ["2", "1"]]
