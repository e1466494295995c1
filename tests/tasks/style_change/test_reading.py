import json

import numpy as np
import pytest

from raypan.config.settings import Split
from raypan.core.scores import Scores
from raypan.corpus.corpus import identities
from raypan.corpus.reading.inventory import Inventory
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.tasks.style_change import boundaries
from raypan.tasks.style_change.formats import reader
from raypan.tasks.style_change.task import TASK
from raypan.utils.errors import UserError
from tests import corpora, real

LEVEL = "pan23-multi-author-analysis-dataset"


@pytest.fixture
def load(tmp_path):
    return lambda where="in", **options: corpora.load(
        "style-change", tmp_path / where, tmp_path / "scratch", **options
    )


@pytest.fixture
def folder(tmp_path):
    return corpora.write_documents(tmp_path / "in", 6, words=6)


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("a\nb", ["a", "b"]),
        ("a\nb\n", ["a", "b"]),
        ("\ufeffa\r\nb\r\n", ["a", "b"]),
        ("a\rb\nc", ["a\rb", "c"]),
        ("a\u2028b\x0c\x85c", ["a\u2028b\x0c\x85c"]),
        ("a\n\nb", ["a", "", "b"]),
        ("", [""]),
    ],
)
def test_only_a_line_feed_is_a_boundary(tmp_path, load, text, units):
    (tmp_path / "problem-Ab.txt").write_bytes(text.encode())
    (record,) = load("problem-Ab.txt", labelled=False).read()
    assert (record.id, record.texts) == ("problem-Ab", units)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "truth-problem-2.json",
            b'{\n"changes": [1]}',
            r"2.json:2: .* 1 values.*2.txt has 2 bound",
        ),
        ("truth-problem-2.json", b'{\n\n"changes": [1, 2]}', r"2.json:3: .* a list of 0 and 1"),
        ("truth-problem-2.json", b'{\n"changes": [1,', r"2.json:2: not valid JSON"),
        ("truth-problem-2.json", None, r"problem-2.txt: no labels: truth-problem-2.json"),
        ("problem-2.txt", None, r"truth-problem-2.json: its document, problem-2.txt, is missing"),
        ("problem-2.txt", b"a\n\nb\n\nc", r"2.json:1: .* 2 of them blank"),
        ("problem-2.txt", b"a\nb\n\xe9", r"problem-2.txt: this is not UTF-8"),
    ],
)
def test_a_bad_problem_gets_its_file_line_and_cause(folder, load, name, content, message):
    (folder / name).unlink()
    if content:
        (folder / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        load()


def test_pans_download_is_read_by_level_and_answered_by_level(tmp_path, load):
    for level in 1, 2:
        for split, count in ("train", 3), ("validation", 2):
            folder = tmp_path / f"in/release/{LEVEL}{level}/{LEVEL}{level}-{split}"
            corpora.write_documents(folder, count, words=6)
    assert len(load(f"in/release/{LEVEL}1", split="train")) == 3
    with pytest.raises(UserError, match="several splits"):
        load()
    corpus = load(split="validation")
    assert {name: mask.sum() for name, mask in TASK.subsets(corpus.records).items()} == {
        f"{LEVEL}1": 3,
        f"{LEVEL}2": 3,
    }
    answers = TASK.answers(corpus.records, Scores(np.ones(6), [None] * 4))
    TASK.write_pan([answers], Uri.of(tmp_path / "out"))
    solution = tmp_path / f"out/{LEVEL}2/solution-problem-2.json"
    assert json.loads(solution.read_text()) == {"changes": [1, 1]}


def test_documents_become_the_pairs_at_their_boundaries(folder, load):
    corpus = load()
    pairs = boundaries.as_pairs(corpus)
    assert [tuple(pair.texts) for pair in pairs.read()] == boundaries.adjacent(corpus.read())
    assert pairs.labels.tolist() == corpus.labels.tolist()


def test_whole_documents_are_held_out_whatever_their_names(folder, load):
    def sides():
        return [identities(side.records) for side in TASK.split(load(), Split(fraction=0.5), 3)]

    train, validation = sides()
    assert len(train) == len(validation) == 3
    assert not set(train) & set(validation)
    for file in list(folder.glob("*-1.*")):
        file.rename(folder / file.name.replace("-1.", "-9."))
    assert sides() == [train, validation]


@pytest.mark.parametrize(
    ("where", "counts"),
    [
        ("easy/train", [1557, 11347]),
        ("easy/validation", [377, 2451]),
        ("medium/train", [15001, 13215]),
        ("medium/validation", [4013, 3029]),
        ("hard/train", [10092, 9021]),
        ("hard/validation", [2159, 1953]),
    ],
)
@pytest.mark.slow
def test_pan_2023_fits_its_labels_despite_its_carriage_returns(where, counts):
    source = Source(Uri.of(real.corpus(f"pan23/{where}")))
    splits = reader.input_splits(source, True, reader.find(source, Inventory(source.uri)))
    records = [record for piece in splits for _, record in piece.records()]
    assert np.bincount([label for each in records for label in each.labels]).tolist() == counts
    assert sum(len(record.texts) - 1 for record in records) == sum(counts)
