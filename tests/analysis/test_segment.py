import csv
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from raypan import load
from tests import corpora, trained
from tests.documents import writers as documents
from tests.essays import messages, paragraphs, reference, text

pytestmark = pytest.mark.slow

OWN, INSERTED = paragraphs(1, count=9), paragraphs(2, count=4)
MIXED = [*OWN[:5], *INSERTED, *OWN[5:]]
CYRILLIC = {ord("a") + n: 0x430 + n for n in range(26)}


@pytest.fixture
def segment(raypan):
    Path("essays").mkdir()
    Path("essays/own.txt").write_text(text(OWN))
    Path("essays/mixed.txt").write_text(text(MIXED))
    Path("essays/note.txt").write_text("A note.\n\nIt is short.")
    corpora.write_jsonl(Path("class.jsonl"), [{"text": each} for each in reference(24)])
    return lambda *arguments: json.loads(raypan("segment", *arguments, "--json").out)


def places(found):
    return [(e["first_paragraph"], e["last_paragraph"], e["hand"]) for e in found["spans"]]


def test_it_needs_no_model_and_answers_first(segment, raypan):
    found = segment("essays/mixed.txt")
    assert found["mixed"] is True and places(found) == [(1, 5, 1), (6, 9, 2), (10, 13, 1)]
    assert [each["line"] for each in found["boundaries"] if each["change"]] == [11, 19]
    span, joined = found["spans"][1], "\n".join(each["text"] for each in found["paragraphs"])
    assert joined[span["start"] : span["end"]].split("\n") == INSERTED
    printed = raypan("segment", "essays/mixed.txt").out
    assert printed.splitlines()[0] == found["summary"] and "paragraphs 6 and 10" in found["summary"]
    assert f"{found['evidence']['false_alarm_rate']:.0%}" in printed

    own, note = segment("essays/own.txt"), segment("essays/note.txt")
    assert (own["mixed"], own["verdict"], places(own)) == (False, "no sign of mixing", [(1, 9, 1)])
    assert (note["mixed"], note["verdict"], note["spans"]) == (False, "undecided", [])
    assert note["summary"].startswith("Cannot tell: essays/note.txt is too short")


def test_a_change_in_messages_is_undecided(segment):
    Path("joined.txt").write_text(text(messages(1), messages(2)))
    found = segment("joined.txt")
    assert (found["mixed"], found["verdict"], found["spans"]) == (False, "undecided", [])
    assert found["summary"].startswith("Cannot tell: joined.txt changes at paragraph 7, but")


def test_the_parts_of_an_undecided_document_are_compared_with_known_texts(segment, raypan):
    Path("joined.txt").write_text(text(messages(1), messages(2)))
    Path("known.txt").write_text(text(messages(1, 1)))
    flags = "joined.txt", "--reference", "class.jsonl", "--known", "known.txt"
    found = segment(*flags)
    assert (found["verdict"], places(found)) == ("undecided", [(1, 6, None), (7, 12, None)])
    assert found["spans"][0]["log10_lr"] > found["spans"][1]["log10_lr"]
    assert "paragraphs 7 to 12" in raypan("segment", *flags, "--html", "page.html").out
    assert "up to 5%" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize("ending", ["docx", "pdf", "html"])
def test_every_format_gives_the_same_answer(segment, ending):
    Path(f"mixed.{ending}").write_bytes(documents.made(ending, MIXED))
    found, plain = segment(f"mixed.{ending}"), segment("essays/mixed.txt")
    assert (found["evidence"], found["spans"]) == (plain["evidence"], plain["spans"])


def test_python_gives_the_commands_answer(segment):
    known = text(paragraphs(1, 1))
    Path("known.txt").write_text(known)
    found = load("intrinsic").segment(text(MIXED), reference=reference(24), known=[known])
    wanted = segment("essays/mixed.txt", "--reference", "class.jsonl", "--known", "known.txt")
    assert found.mixed and [vars(each) for each in found.spans] == wanted["spans"]


def test_adapt_stores_what_a_reference_gives(segment, raypan):
    raypan("adapt", "-m", "intrinsic", "-i", "class.jsonl", "-o", "model")
    found = segment("essays/mixed.txt", "--reference", "class.jsonl")
    stored = segment("essays/mixed.txt", "-m", "model")
    for key in found.keys() - {"provenance", "warnings"}:  # These tell how the model was made.
        assert found[key] == stored[key]
    assert found["mixed"] and found["evidence"]["reference_texts"] == 24


@pytest.mark.parametrize(
    ("writer", "unlike"), [(1, [False, True, False]), (2, [True, False, True])]
)
def test_known_texts_say_which_passages_are_unlike_them(segment, writer, unlike):
    Path("known.txt").write_text(text(paragraphs(writer, 1)))
    found = segment("essays/mixed.txt", "--known", "known.txt", "--known", "essays/mixed.txt")
    assert [each["unlike_known"] for each in found["spans"]] == unlike
    assert "1 of the known texts repeat the document" in found["warnings"][0]


@pytest.mark.slow
def test_a_whole_document_is_unlike_the_known_texts_only_against_a_reference(segment):
    for writer in 1, 2:
        Path(f"{writer}.txt").write_text(text(paragraphs(writer, 1)))
    assert segment("essays/own.txt", "--known", "2.txt")["spans"][0]["unlike_known"] is None
    flags = "essays/own.txt", "--reference", "class.jsonl", "--known"
    assert segment(*flags, "1.txt")["spans"][0]["unlike_known"] is False
    assert segment(*flags, "2.txt")["spans"][0]["unlike_known"] is not False


def test_score_answers_a_folder_of_documents_as_segment_does(segment, raypan):
    Path("essays/problem-solving.txt").write_text(text(OWN))
    Path("essays/late").mkdir()
    Path("essays/late/mixed.docx").write_bytes(documents.made("docx", MIXED))
    Path("essays/scan.pdf").write_bytes(b"%PDF")
    line = "score", "-m", "intrinsic", "-i", "essays", "--local"
    done = raypan(*line, "-o", "out")
    assert "scan.pdf is damaged" in done.err and "1 documents got no answer" in done.err
    rows = corpora.read_jsonl("out/answers.jsonl")
    assert len(rows) == 5
    for row in rows:
        found = segment(f"essays/{row['id']}")
        assert (row["mixed"], row["reason"]) == (found["mixed"], found["reason"])
        assert row["changes"] == [each["change"] for each in found["boundaries"]]
        assert [each["start"] for each in row["spans"]] == [e["start"] for e in found["spans"]]
    raypan(*line, "-o", "table", "--format", "csv", "--reference", "class.jsonl")
    table = csv.DictReader(Path("table/answers.csv").read_text("utf-8-sig").splitlines())
    flagged = {row["id"] for row in table if row["mixed"] == "true"}
    assert flagged == {"mixed.txt", "late/mixed.docx"}


@pytest.mark.slow
def test_nightly_answers_each_document_once(segment, raypan):
    line = "nightly", "-m", "intrinsic", "-i", "essays", "-o", "out", "--local", "--settle", "0"
    raypan(*line)
    Path("essays/new.docx").write_bytes(documents.made("docx", INSERTED + OWN))
    raypan(*line)
    rows = pq.read_table("out").to_pylist()
    assert sorted((row["id"], row["mixed"]) for row in rows) == [
        ("mixed.txt", True),
        ("new.docx", True),
        ("note.txt", False),
        ("own.txt", False),
    ]


def test_a_trained_model_gives_no_verdict_on_another_script(segment, raypan):
    Path("in").mkdir()
    Path("in/problem-1.txt").write_text("\n".join(MIXED).lower().translate(CYRILLIC))
    Path("in/problem-2.txt").write_text("\n".join(MIXED))
    foreign, usual = (segment(f"in/problem-{n}.txt", "-m", trained.segmenter()) for n in (1, 2))
    assert foreign["verdict"] == "undecided" and "script" in foreign["summary"]
    assert {(e["probability"], e["change"]) for e in foreign["boundaries"]} == {(0.5, False)}
    changes = [each["change"] for each in usual["boundaries"]]
    assert (usual["mixed"], len(usual["spans"])) == (any(changes), sum(changes) + 1)
    raypan("score", "-m", trained.segmenter(), "-i", "in", "-o", "out", "--local")
    first, second = (json.loads(Path(f"out/solution-problem-{n}.json").read_text()) for n in (1, 2))
    assert first == {"changes": [0] * 12, "reason": foreign["reason"]}
    assert second == {"changes": changes}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--known essays/note.txt", "too little known text"),
        ("--known absent", "absent: no such file"),
        ("--reference essays", "too few reference texts"),
        ("--reference ids.csv", "needs text"),
        ("--reference class.jsonl -m SEGMENTER", "cannot be adapted"),
        ("--known essays/own.txt --html essays/own.txt", "essays/own.txt"),
    ],
)
def test_a_mistake_gets_one_line(segment, raypan, flags, message):
    Path("ids.csv").write_text("id,mark\n1,2\n")
    words = (trained.segmenter() if word == "SEGMENTER" else word for word in flags.split())
    (only,) = raypan("segment", "essays/mixed.txt", *words, status=1).err.splitlines()
    assert message in only
