"""Every command reads texts from the same inputs, and refuses the same mistakes."""

import json
import mailbox
import pickle
from email.message import EmailMessage
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from raypan import documents
from raypan.analysis.inputs import Inputs
from raypan.corpus import accounts, texts
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.fragments import joined
from raypan.corpus.reading.inventory import why_unread
from raypan.corpus.reading.objects import InMemory
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora, trees

ROWS = [
    {"id": f"t{n}", "author": f"w{n % 5}@example.org", "text": corpora.prose(n % 5, n, 30)}
    for n in range(10)
]
PURPOSES = "reference", "questioned", "candidates", "accounts"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name, rows):
    return str(corpora.write_jsonl(Path(name), rows))


def mbox(name, rows):
    box = mailbox.mbox(name)
    for row in rows:
        message = EmailMessage()
        message["Message-ID"], message["Subject"] = f"<{row['id']}>", "Mills"
        if row["author"]:
            message["From"] = f"Someone <{row['author']}>"
        message.set_content(row["text"])
        box.add(message)
    box.close()
    return name


def built(given, allowance=0, **columns):
    source = Source(Uri.of(given), columns=columns) if isinstance(given, str) else given
    return accounts.build(source, CorpusBuilder(Uri.of("work"), allowance=allowance))


def read(path, purpose, **columns):
    """Return each text's words with its author."""
    source = Source(Uri.of(path), columns=columns)
    if purpose == "accounts":
        found = [(e.texts[0], e.authors[0]) for e in built(source).load().read()]
    elif purpose == "candidates":
        found = [(e.text, e.author) for e in texts.read_candidates(source, Uri.of("q.txt"), {})]
    else:
        found = [(e.text, e.author) for e in texts.read(source, purpose)]
    return sorted((text.split(), author) for text, author in found)


@pytest.mark.parametrize("purpose", PURPOSES)
def test_every_form_gives_the_same_texts_and_authors(purpose):
    for row in ROWS:
        trees.write(f"files/{row['author']}/{row['id']}.txt", row["text"].encode())
    table("tables/a.jsonl", ROWS[:4]), mbox("tables/b.mbox", ROWS[4:7])
    pd.DataFrame(ROWS[7:]).to_csv("tables/c.csv", sep=";", index=False)
    packed = {str(each): each.read_bytes() for each in trees.files_in(Path("tables"))}
    trees.write("tables.zip", trees.zipped(packed))
    expected = sorted((row["text"].split(), row["author"]) for row in ROWS)
    for path in table("t.jsonl", ROWS), mbox("m.mbox", ROWS), "files", "tables", "tables.zip":
        found = read(path, purpose)
        if purpose == "questioned":
            assert [text for text, _ in found] == [text for text, _ in expected], path
        else:
            assert found == expected, path


@pytest.mark.parametrize("purpose", PURPOSES)
def test_an_export_beside_its_text_files_counts_once(purpose, caplog):
    for row in ROWS:
        trees.write(f"in/{row['author']}/{row['id']}.txt", row["text"].encode())
    table("in/export.jsonl", ROWS)
    assert len(read("in", purpose)) == len(ROWS)
    if purpose == "accounts":
        assert len(built("in").read_report.not_read) == len(ROWS)
    else:
        assert "is a text file beside tables" in caplog.text


@pytest.mark.parametrize("named", ["cp1252", "shift_jis", "iso2022_jp"])
def test_a_named_encoding_leaves_the_names_in_a_utf8_table_alone(named):
    name = "Zoë" if named == "cp1252" else "山田"
    for own in named, "utf-8":
        trees.write(f"in/{own}.csv", f"author,text\n{name},Some words.\n".encode(own))
    found = texts.read(Source(Uri.of("in"), encoding=named), "candidates")
    assert [each.author for each in found] == [name, name]


def test_rows_keep_their_numbers_and_their_checks_beside_a_mailbox():
    table("in/b.jsonl", [{"text": "Two."}, {"text": "Three."}])
    mbox("in/a.mbox", [{"id": "m", "author": "ann@example.org", "text": "One."}])
    expected = {"a.mbox/m": "One.", "1": "Two.", "2": "Three."}
    assert Inputs().to_group("in", 10) == expected
    assert {each.id: each.texts[0] for each in built("in").load().read()} == expected
    table("in/b.jsonl", [{"id": "x", "text": "Two."}, {"text": "Three."}])
    with pytest.raises(UserError, match=r'b\.jsonl:2: "id" is missing'):
        built("in")
    table("in/b.jsonl", [{"id": "a.mbox/m", "text": "One."}])
    with pytest.raises(UserError, match=r"the id 'a\.mbox/m' is repeated"):
        Inputs().to_group("in", 10)


@pytest.mark.parametrize("purpose", PURPOSES)
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"txet": "body"}, "reads no column txet. Did you mean text"),
        ({"id": "nmber"}, "--column id=nmber, but the columns are 'author, text, number'"),
    ],
)
def test_a_mistyped_column_is_refused(purpose, columns, message):
    rows = [{"author": "a", "text": "One.", "number": 1}]
    table("in/t.jsonl", rows)
    for path in "in", "in/t.jsonl":
        with pytest.raises(UserError, match=message):
            read(path, purpose, **columns)


def test_a_mapped_column_must_be_somewhere():
    trees.write("files/a.txt", b"One.")
    with pytest.raises(UserError, match="no table is read from it"):
        Inputs(columns={"text": "body"}).to_group("files", 10)
    with pytest.raises(UserError, match="--column author=usr, but"):
        list(texts.reference(pd.DataFrame(ROWS), {"author": "usr"}))
    frame = pd.DataFrame({"body": ["One."]})
    assert list(texts.reference(frame, {"text": "body"})) == [("One.", None)]

    paths = table("ours.jsonl", ROWS), table("theirs.jsonl", [{"user": "a", "text": "One."}])
    ours, theirs = (Source(Uri.of(each), columns={"author": "user"}) for each in paths)
    accounts.check_columns(ours, theirs)
    assert len(built(ours)) == len(ROWS)
    with pytest.raises(UserError, match="--column author=user, but"):
        accounts.check_columns(ours)


@pytest.mark.parametrize("purpose", PURPOSES)
def test_a_file_that_cannot_be_read_is_refused_or_named(purpose):
    trees.write("in/a/scan.pdf", b"%PDF")
    with pytest.raises(UserError) as raised:
        read("in", purpose)
    lack, example = str(pickle.loads(pickle.dumps(raised.value))).splitlines()
    assert "in: holds no texts" in lack and example.startswith("Not read: a/scan.pdf is damaged")
    assert why_unread(raised.value).startswith("holds no texts")
    trees.write("in/a/zeros.txt", b"\0\1")
    with pytest.raises(UserError, match=r"zeros\.txt: is binary"):
        read("in", purpose)


def test_python_objects_give_what_a_table_gives():
    frame, by_author = pd.DataFrame(ROWS), {}
    for row in ROWS:
        by_author.setdefault(row["author"], []).append(row["text"])
    expected = sorted((row["text"], row["author"]) for row in ROWS)
    series = (frame.set_index(levels)["text"] for levels in ("author", ["id", "author"]))
    for given in frame, pa.table(frame), by_author, *series:
        assert sorted(texts.reference(given)) == expected
        stored = built(InMemory.of(given, "new")).load().read()
        assert sorted((each.texts[0], each.authors[0]) for each in stored) == expected
        known = Inputs().candidates_in_memory(given)
        assert {who: list(own.values()) for who, own in known.items()} == by_author


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pd.DataFrame({"text": ["a", "b"], "author": ["x", None]}), 'known, row 2: "author"'),
        (pd.DataFrame({"text": ["a"], "writer": ["x"]}), "needs text, author"),
        (pd.DataFrame({"text": ["a"], "author": np.float32([2**25])}), "digits"),
        ({2.0**60: "a"}, "digits"),
        ([], "known: holds no texts"),
    ],
)
def test_candidates_in_memory_are_never_merged(given, message):
    with pytest.raises(UserError, match=message):
        Inputs().candidates_in_memory(given)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]", "category"])
@pytest.mark.parametrize("levels", ["author", ["work", "author"]])
def test_a_narrow_float_index_never_merges_authors(dtype, levels):
    frame = pd.DataFrame({"text": ["a", "b"], "work": 1, "author": np.float32([2**24, 2**24 + 1])})
    frame = frame.astype({"author": dtype}).set_index(levels)
    for given in frame, frame["text"]:
        with pytest.raises(UserError, match="lost digits"):
            Inputs().candidates_in_memory(given)
        with pytest.raises(UserError, match="lost digits"):
            list(texts.reference(given))


def test_a_mailbox_is_a_candidate_for_each_sender(caplog):
    rows = [*ROWS[:3], {"id": "x", "author": None, "text": "Anonymous."}]
    trees.write("q.txt", b"Mine.")
    inputs = Inputs()
    _, known = inputs.to_compare("q.txt", [mbox("m.mbox", rows)])
    assert {who: list(own) for who, own in known.items()} == {
        f"m.mbox/{row['author']}": [f"m.mbox/{row['id']}"] for row in ROWS[:3]
    }
    assert [each.name for each in inputs.hashes] == ["q.txt", "m.mbox"]
    assert list(inputs.to_group("m.mbox", 10)) == ["t0", "t1", "t2", "x"]
    report = built(mbox("blank.mbox", [*rows, rows[0] | {"id": "y", "text": ""}])).read_report
    assert [each.file for each in report.not_read] == ["blank.mbox: message 5"]
    with pytest.raises(UserError, match="texts by 3 authors"):
        inputs.known("m.mbox")


def test_a_file_that_is_known_and_in_the_reference_is_parsed_once(monkeypatch):
    for row in ROWS:
        trees.write(f"in/{row['author']}/{row['id']}.txt", row["text"].encode())
    names, original = [], documents.read
    monkeypatch.setattr(documents, "read", lambda f, e: names.append(f.name) or original(f, e))
    inputs = Inputs()
    inputs.to_compare(f"in/{ROWS[0]['author']}/t0.txt", ["in"])
    assert len(list(inputs.reference("in"))) == len(names) == len(ROWS)


@pytest.mark.parametrize("blank", [None, "", " "])
def test_a_mapped_author_may_not_be_missing(blank):
    rows = [{"id": 1, "user": "ann", "text": "One."}, {"id": 2, "user": blank, "text": "Two."}]
    with pytest.raises(UserError, match=r't\.jsonl:2: "author" is missing'):
        built(table("t.jsonl", rows), author="user")
    corpus = built("t.jsonl", 1, author="user")
    assert (len(corpus), len(corpus.rejects)) == (1, 1)


@pytest.mark.parametrize("seed", range(12))
def test_a_row_that_is_named_like_an_author_is_a_bad_record(seed):
    rng, has_ids = seeded_rng("clashes", seed), seed % 2
    ids = (rng.permutation(20) + 1 if has_ids else np.arange(1, 21)).astype(str).tolist()
    rows = [
        {"text": f"Text {id_}." if rng.random() < 0.9 else 3}
        | ({"author": str(rng.integers(1, 21))} if rng.random() < 0.5 else {})
        | ({"id": id_} if has_ids else {})
        for id_ in ids
    ]
    names = {row.get("author") for row in rows if row["text"] != 3}
    is_bad = [
        r["text"] == 3 or ("author" not in r and i in names) for r, i in zip(rows, ids, strict=True)
    ]
    corpus = built(table("t.jsonl", rows), sum(is_bad))
    lines = sorted(int(each.where.rpartition(":")[2]) for each in corpus.rejects)
    assert lines == (np.flatnonzero(is_bad) + 1).tolist()
    assert joined(corpus.fragments)["id"].to_pylist() == np.array(ids)[~np.array(is_bad)].tolist()
    with pytest.raises(UserError, match=r"t\.jsonl:\d+: "):
        built("t.jsonl", sum(is_bad) - 1)


def test_a_row_may_clash_with_an_author_of_another_input():
    builder = CorpusBuilder(Uri.of("work"))
    rows = [{"id": "ann", "text": "One."}, {"id": "bob", "text": "Two."}]
    tonight = accounts.build(Source(Uri.of(table("tonight.jsonl", rows))), builder)
    earlier = accounts.build(InMemory.of({"bob": "Three."}, "earlier"), builder)
    names = accounts.authors_in(earlier.fragments)
    with pytest.raises(UserError, match=r"tonight\.jsonl:2: has no author, and 'bob'"):
        accounts.without_clashes(tonight, names, builder)
    builder.allowance = 1
    kept = accounts.without_clashes(tonight, names, builder)
    assert joined(kept.fragments)["id"].to_pylist() == ["ann"]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["group", "adapt", "embed"])
def test_a_name_never_reaches_the_terminal_unchanged(command, raypan, tetragram):
    name = "\x1b[2J\nError: forged"
    trees.write(f"in/{name}.png", b"?")
    words = ["in"] if command == "group" else ["-i", "in", "-o", "out", "--local"]
    nothing = raypan(command, "-m", tetragram, *words, status=1).err
    table(f"in/{name}.jsonl", [{"id": name, "text": "One."}] * 2 + [{"text": 3}])
    bad_row = raypan(command, "-m", tetragram, *words, status=1).err
    for said in nothing, bad_row:
        assert "\x1b" not in said and "\nError: forged" not in said
        assert json.dumps("\nError: forged")[1:-1] in said
