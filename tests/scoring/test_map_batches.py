"""`BatchScorer` and `BatchEmbedder` give what `score` and `embed` do, in every batch format."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypan.scoring.map_batches import BatchEmbedder, BatchScorer
from raypan.utils.errors import UserError
from tests import corpora

TEXTS = [corpora.prose(n % 2, n) for n in range(4)]
PAIRS = pa.table({"id": [0.5, 1.5, 2.5], "Text 1": [*TEXTS[:2], ""], "reply": TEXTS[1:]})
FORMATS = {
    "pyarrow": lambda table: table,
    "pandas": lambda table: table.to_pandas().rename(lambda row: row + 7),
    "numpy": lambda table: {name: table[name].to_numpy() for name in table.column_names},
}


def called(model, table, form):
    found = model(batch := FORMATS[form](table))
    assert type(found) is type(batch)
    if form == "numpy":
        found = {name: list(c) if np.ndim(c) > 1 else c for name, c in found.items()}
    found = pa.table(found.reset_index(drop=True) if form == "pandas" else found)
    assert found.select(table.column_names).to_pydict() == table.to_pydict()
    return found.drop_columns(table.column_names)


@pytest.mark.parametrize("form", FORMATS)
def test_pairs_score_as_in_bulk(form, tetragram, raypan):
    pq.write_table(PAIRS.drop_columns("id"), "in.parquet")
    job = "score", "-m", tetragram, "-i", "in.parquet", "-o", "out", "--local"
    raypan(*job, "--column", "text2=reply", "--format", "parquet")
    expected = pq.read_table("out").drop_columns("id")
    scorer = BatchScorer(tetragram, columns={"text2": "reply"})
    for rows in slice(3), slice(1), slice(0):
        found = called(scorer, PAIRS[rows], form)
        assert found.schema.types == expected.schema.types
        assert found.to_pylist() == list(map(pytest.approx, expected[rows].to_pylist()))
    bad = called(scorer, pa.table({"text1": [None, TEXTS[0]], "reply": TEXTS[:2]}), form)
    assert bad[:1].to_pylist() == [{"value": 0.5, "reason": '"text1" is missing', "log10_lr": 0}]
    assert bad["value"][1].as_py() == pytest.approx(expected["value"][0].as_py())


@pytest.mark.parametrize("form", FORMATS)
def test_texts_embed_as_in_bulk(form, tetragram, raypan):
    pq.write_table(pa.table({"text": TEXTS}), "in.parquet")
    raypan("embed", "-m", tetragram, "-i", "in.parquet", "-o", "out", "--local")
    embedder = BatchEmbedder(tetragram, prefix="style_")
    found = called(embedder, pa.table({"text": [None, "", *TEXTS], "vector": range(6)}), form)
    vectors, reasons = np.array(found["style_vector"].to_pylist()), found["style_reason"]
    np.testing.assert_allclose(vectors[2:], pq.read_table("out")["vector"].to_pylist(), atol=1e-6)
    assert np.isnan(vectors[:2]).all()
    assert reasons.is_valid().to_pylist() == [True] * 2 + [False] * 4
    assert not len(called(embedder, pa.table({"text": TEXTS})[:0], form))


def test_documents_score_as_in_bulk(raypan, tmp_path):
    folder = corpora.write_documents(tmp_path / "in", 1)
    raypan("score", "-m", "intrinsic", "-i", folder, "-o", "out", "--local", "--format", "parquet")
    batch = pa.table({"text": [next(folder.glob("problem-*")).read_text(), None]})
    for form in FORMATS:
        good, bad = called(BatchScorer("intrinsic"), batch, form).to_pylist()
        good["score"] = None if good["score"] != good["score"] else good["score"]  # NumPy's null.
        assert [good] == pq.read_table("out").drop_columns("id").to_pylist()
        assert (bad["reason"], bad["changes"]) == ('"text" is missing', None)


def test_mistakes_are_named(tetragram):
    for message, mistake in {
        "but needs text1 and text2": lambda: BatchScorer(tetragram)(PAIRS),
        "but needs body": lambda: BatchEmbedder(tetragram, columns={"text": "body"})({"text": []}),
        "a column value already": lambda: BatchScorer(tetragram)({"value": []}),
        "reads no column txt": lambda: BatchEmbedder(tetragram, columns={"txt": "body"}),
        "gives no vector": lambda: BatchEmbedder("intrinsic"),
        "unknown device 'cuda'": lambda: BatchScorer(tetragram, device="cuda"),
    }.items():
        with pytest.raises(UserError, match=message):
            mistake()


@pytest.mark.deployment
@pytest.mark.parametrize("form", ["numpy", "pandas"])
def test_ray_writes_files_of_one_schema(form, cluster, tetragram, tmp_path):
    import ray

    blocks = [
        pa.table({"n": [n], "text1": [t], "text2": [t]}) for n, t in enumerate([TEXTS[0], ""])
    ]
    steps = {"batch_format": form, "batch_size": 1, "num_cpus": 0.25}
    steps |= {"compute": ray.data.ActorPoolStrategy(size=1), "fn_constructor_args": [tetragram]}
    named = {"columns": {"text": "text1"}, "prefix": "first_"}
    data = ray.data.from_arrow(blocks).map_batches(BatchScorer, **steps)
    data.map_batches(BatchEmbedder, fn_constructor_kwargs=named, **steps).write_parquet(tmp_path)
    assert {pq.read_schema(f).field("first_reason").type for f in tmp_path.iterdir()} == {
        pa.string()
    }
    # Ray's own conversion to NumPy loses the type of the first step's `reason`.
    wanted = ["n", "value", "first_reason", "first_vector"]
    rows = pq.read_table(tmp_path, columns=wanted).sort_by("n").to_pydict()
    assert rows["value"][1] == 0.5 and rows["first_reason"][0] is None
    assert np.linalg.norm(rows["first_vector"][0]) == pytest.approx(1, abs=1e-5)
