import json

import pytest

from raypan.corpus.reading import tables
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from tests import corpora, real

PAIRS = [{"id": f"p{n}", "fandoms": ["x", "y"], "pair": [f"a{n}", f"b{n}"]} for n in range(30)]
TRUTH = [
    {"id": f"p{n}", "same": n % 3 == 0, "authors": [f"w{n}", f"w{n + n % 3}"]} for n in range(30)
]
LABELS = {row["id"]: ([int(row["same"])], row["authors"]) for row in TRUTH}
LARGE = "pan20-authorship-verification-training-large"


@pytest.fixture
def load(tmp_path):
    return lambda where="in", **options: corpora.load(
        "verification", tmp_path / where, tmp_path / "scratch", **options
    )


@pytest.fixture(params=[2**20, 200], ids=["one piece", "many pieces"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "SPLIT_BYTES", request.param)
    corpora.write_jsonl(tmp_path / "in/pairs.jsonl", PAIRS)
    corpora.write_jsonl(tmp_path / "in/truth.jsonl", TRUTH)
    return tmp_path / "in"


def labels_of(corpus):
    return {record.id: (record.labels, record.authors) for record in corpus.read()}


def test_labels_join_by_id_in_any_order(folder, load):
    corpora.write_jsonl(folder / "truth.jsonl", TRUTH[7:][::-1] + TRUTH[:7])
    corpus = load()
    assert labels_of(corpus) == LABELS
    assert {r.id: r.texts for r in corpus.read()} == {row["id"]: row["pair"] for row in PAIRS}


@pytest.mark.parametrize(
    ("name", "line", "cause"),
    [
        ("pairs", '{"id": "p24", "pair": ["a', "not valid JSON"),
        ("pairs", '{"id": "p24", "pair": ["a"]}', '"pair" must be a list of two'),
        ("pairs", '{"id": "p24", "pair": ["a", null]}', '"pair" must be text'),
        ("pairs", '{"id": "p24"}', '"(pair|text1)" is missing'),
        ("pairs", json.dumps(PAIRS[11]), r"the id 'p11' is repeated from \S+pairs.jsonl:12$"),
        ("pairs", '{"id": "new", "pair": ["a", "b"]}', r"the id 'new' has no label in \S+truth"),
        ("truth", "{", "not valid JSON"),
        ("truth", json.dumps(TRUTH[11]), r"the id 'p11' is repeated from \S+truth.jsonl:12$"),
        ("truth", '{"id": "p24"}', '"same" is missing'),
        ("truth", '{"id": "p24", "same": "maybe"}', '"same" must be true or false'),
        ("truth", '{"id": "p24", "same": true, "authors": [1, 2]}', ".*does not fit the authors"),
    ],
)
def test_a_bad_line_gets_its_file_line_and_cause(folder, load, name, line, cause):
    file = folder / f"{name}.jsonl"
    lines = file.read_text().splitlines()
    lines[24] = line
    file.write_text("\n".join(lines))
    with pytest.raises(UserError, match=f"^{file}:25: {cause}"):
        load()


def test_a_label_without_a_pair_is_a_warning(folder, load, caplog):
    corpora.write_jsonl(folder / "pairs.jsonl", PAIRS[:-1])
    assert len(load()) == 29
    assert "truth.jsonl:30: the id 'p29' has no pair" in caplog.text


def test_labels_are_needed_for_training_only(folder, load):
    (folder / "truth.jsonl").unlink()
    assert len(load(labelled=False)) == 30
    with pytest.raises(UserError, match=r"pairs.jsonl: no labels"):
        load()


@pytest.mark.parametrize(
    "where",
    ["in", f"in/{LARGE}", f"in/{LARGE}/{LARGE}.jsonl", f"in/{LARGE}/{LARGE}-truth.jsonl"],
)
def test_pans_download_is_read_from_any_of_its_paths(tmp_path, load, where):
    corpora.write_jsonl(tmp_path / "in" / LARGE / f"{LARGE}.jsonl", PAIRS)
    corpora.write_jsonl(tmp_path / "in" / LARGE / f"{LARGE}-truth.jsonl", TRUTH)
    assert labels_of(load(where)) == LABELS


def test_of_several_sets_one_must_be_named(tmp_path, load):
    for name, count in ("train", 20), ("validation", 10):
        corpora.write_jsonl(tmp_path / "in" / name / "pairs.jsonl", PAIRS[:count])
    assert len(load(labelled=False, split="validation")) == 10
    with pytest.raises(UserError, match=r"several sets \(train, validation\)"):
        load(labelled=False)


def test_pairs_of_ids_take_their_texts_from_a_table(tmp_path, load):
    texts = Uri.of(tmp_path / "essays.csv")
    texts.write(b"id,text\n007,first\n7,second\n")
    (tmp_path / "ids.csv").write_text("id,id1,id2,same\na,7,007,no\n")
    (record,) = load("ids.csv", texts=texts).read()
    assert (record.texts, record.labels) == (["second", "first"], [0])
    with pytest.raises(UserError, match="add --texts"):
        load("ids.csv")
    (tmp_path / "ids.csv").write_text("id,id1,id2\na,7,007\nb,7,8\n")
    with pytest.raises(UserError, match=r"ids.csv:3: the table of texts has no id '8'"):
        load("ids.csv", texts=texts, labelled=False)


def test_texts_beside_the_pairs_are_of_known_authors(folder, load):
    corpora.write_authored(folder / "texts.jsonl", range(3), 2, words=10)
    corpus = load()
    assert len(corpus) == 30
    assert sorted(r.authors[0] for r in corpus.read(corpus.known)) == sorted(["w0", "w1", "w2"] * 2)
    assert len(load("in/texts.jsonl").known) == 6


def test_pans_own_sample(load):
    folder = real.corpus("pan20/sample")
    corpus = load(folder)
    pairs = {row["id"]: row["pair"] for row in corpora.read_jsonl(folder / "pairs.jsonl")}
    assert {record.id: record.texts for record in corpus.read()} == pairs
    assert (len(corpus), corpus.labels.sum()) == (10, 6)
