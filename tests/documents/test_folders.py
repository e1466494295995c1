"""Documents in commands and folders, and lying by chance beside plain texts."""

import json
from pathlib import Path

import pytest

from raypan.analysis.inputs import Inputs
from raypan.corpus.records import Source
from raypan.corpus.texts import reference
from raypan.storage.uri import Uri
from tests import corpora, trained, trees
from tests.documents.writers import FORMATS, REFERENCES, SCAN, essay, made


def write(name, writer=0, piece=0):
    return trees.write(name, made(str(name).rpartition(".")[2], essay(writer, piece) + REFERENCES))


@pytest.fixture
def authors(raypan):
    for number, ending in enumerate(FORMATS):
        write(f"in/w{number // 2}/{number}.{ending}", number // 2, number)
    trees.write("in/w0/scan.pdf", SCAN)
    write("in/w0/0.pdf")
    return Path("in")


@pytest.mark.slow
def test_an_essay_gets_one_answer_in_every_format(raypan):
    found, known = [], write("known.txt", 0, 1)
    for ending in FORMATS:
        done = raypan("compare", "-m", trained.verifier(), write(f"a.{ending}"), known, "--json")
        found.append(json.loads(done.out)["probability"])
        assert f"a.{ending} has 127 characters that were left out" in done.err + done.out
    assert found == [found[0]] * len(FORMATS) and found[0] != 0.5
    trees.write("scan.pdf", SCAN)
    failed = raypan("compare", "-m", trained.verifier(), "scan.pdf", known, status=1)
    assert "scan.pdf: is a scan" in failed.err


@pytest.mark.parametrize("packed", [False, True], ids=["folder", "zip"])
def test_a_folder_of_authors_is_scored_and_evaluated(packed, authors, tetragram, raypan):
    if packed:
        content = {str(each): each.read_bytes() for each in trees.files_in(authors)}
        authors = trees.write("in.zip", trees.zipped(content))
    log = raypan("score", "-m", tetragram, "-i", authors, "-o", "out", "--local").err
    assert "scan.pdf is a scan" in log and "0.pdf has the same text" in log
    assert "have 762 characters that were left out" in log
    manifest = json.loads(Path("out/_manifest.json").read_text())
    assert (len(manifest["read"]), len(manifest["not_read"])) == (6, 2)
    measured = json.loads(raypan("evaluate", "-i", authors, "-a", "out", "--json", "--details").out)
    assert measured["count"] == 15 and measured["auc"] > 0.9


def test_training_references_and_questions_read_the_same_texts(authors):
    expected = sorted("\n\n".join(essay(number // 2, number)) for number in range(6))
    corpus = corpora.load("verification", authors, "staged")
    for texts in (
        [each.texts[0] for each in corpus.read(corpus.known)],
        [text for text, _ in reference(Source(Uri.of(authors)))],
        Inputs().to_group("in", 99).values(),
    ):
        assert sorted(map(str.strip, texts)) == expected


def test_an_edited_document_is_scored_again(authors, tetragram, raypan):
    found = []
    for writer in 0, 2:
        write("in/w0/1.docx", writer, 1)
        raypan("score", "-m", tetragram, "-i", authors, "-o", "out", "--local")
        found.append(corpora.read_jsonl("out/answers.jsonl"))
    assert found[0] != found[1]


def test_a_folder_of_nothing_but_scans_fails(tetragram, raypan):
    for name in "ab":
        trees.write(f"in/{name}/1.pdf", SCAN)
    failed = raypan("score", "-m", tetragram, "-i", "in", "-o", "out", "--local", status=1)
    assert "a/1.pdf is a scan" in failed.err


def grouped(folder="in", questioned="a.txt"):
    if not Path(questioned).exists():
        write(questioned, 9)
    found = Inputs().to_compare(questioned, [folder])[1]
    return {author: sorted(own) for author, own in found.items()}


@pytest.mark.parametrize(
    ("texts", "strays"),
    [
        (["all/Ames/1.txt", "all/Birch/1.txt"], ["plan.pdf", "papers/1.pdf", "all/list.html"]),
        (["Ames_Letters.txt", "Birch_Diary.txt"], ["plan.pdf", "map.pdf", "notes.html"]),
        (["1.txt", "2.txt"], ["a/3.pdf", "b/4.pdf", "README.html"]),
    ],
    ids=["folders", "names", "one-author"],
)
def test_stray_documents_change_no_candidate(texts, strays, raypan, caplog):
    for number, name in enumerate(texts):
        write(f"in/{name}", number)
    before = grouped()
    for number, name in enumerate(strays):
        write(f"in/{name}", 5, number)
    with caplog.at_level("INFO", "raypan"):
        assert grouped() == before
    said = " ".join(each for each in caplog.messages if "not read" in each)
    assert all(name in said for name in strays)


def test_documents_join_the_layout_of_the_plain_texts(raypan):
    for number, name in enumerate(["Ames/1.txt", "Ames/1.pdf", "Birch/1.html"]):
        write(f"in/all/{name}", 0, number)
    assert list(map(len, grouped().values())) == [2, 1]


def test_a_zip_file_of_texts_is_still_read_beside_a_document(raypan):
    texts = {f"{name}/1.txt": made("txt", essay(name)) for name in ("Ames", "Birch")}
    trees.write("in/texts.zip", trees.zipped(texts))
    write("in/plan.pdf")
    assert list(grouped()) == ["in/texts.zip/Ames", "in/texts.zip/Birch"]


def test_neither_the_questioned_text_nor_raypans_page_is_a_known_text(raypan):
    write("in/1.txt", 0, 1)
    write("in/essay.pdf")
    raypan("compare", "-m", trained.verifier(), write("essay.txt"), "in", "--html", "in/a.html")
    assert grouped(questioned="essay.txt") == {"in": ["in/1.txt"]}
