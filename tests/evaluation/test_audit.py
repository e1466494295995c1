import json
import shutil

import pytest

from raypan.config.settings import Split
from raypan.corpus.records import Source
from raypan.evaluation import overlap
from raypan.evaluation.audit import audit_files
from raypan.reports.tables import render_audit
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora


def clean(side, count=300):
    """Pairs whose label has nothing to do with topic, length or author."""
    rng, rows = seeded_rng("audit", side), []
    for number in range(count):
        first, second = rng.choice(30, 2, replace=False)
        same = number % 2 == 0
        rows.append(
            {
                "pair": [f"{side} {number} {n} " + "x" * rng.integers(100, 400) for n in (1, 2)],
                "topics": [f"t{n}" for n in rng.integers(4, size=2)],
                "authors": [f"{side}{first}", f"{side}{first if same else second}"],
                "same": same,
            }
        )
    return rows


@pytest.fixture
def audit(tmp_path):
    def source(name, rows):
        return rows and Source(Uri.of(corpora.write_jsonl(tmp_path / f"{name}.jsonl", rows)))

    def audit(train, validation=None, split=None):
        result = audit_files(source("a", train), source("b", validation), split, 0)
        return json.loads(json.dumps(result, allow_nan=False))

    return audit


def test_a_clean_split_has_no_warning(audit):
    result = audit(clean("a"), clean("b", 200))
    assert result["warnings"] == []
    assert set(result["both"].values()) == {0}
    counts = {"records": 200, "positive": 100, "authors": 30, "texts": 400, "paragraphs": 400}
    assert counts.items() <= result["validation"].items()
    assert "No leak or shortcut found." in render_audit(result)


def test_a_clean_corpus_has_no_warning_though_its_names_give_the_label(audit):
    result = audit(clean("a"))
    assert result["warnings"] == []
    assert result["shortcuts"] == pytest.approx(dict.fromkeys(result["shortcuts"], 0.5), abs=0.1)


def test_a_swapped_pair_on_both_sides_is_a_leak(audit):
    train = clean("a")
    result = audit(train, [*clean("b"), train[1] | {"pair": train[1]["pair"][::-1]}])
    assert {"records": 1, "authors": 2, "texts": 2}.items() <= result["both"].items()
    assert "1 of the 301 pairs in validation are also in training" in render_audit(result)
    assert "2 of the 32 authors" in render_audit(result)


def test_every_copy_of_a_training_pair_counts_as_a_leak(audit):
    train = clean("a")
    result = audit([*train, train[2]], [*clean("b"), *[train[1]] * 3, train[2]])
    assert "4 of the 304 pairs in validation are also in training" in render_audit(result)


@pytest.mark.parametrize("joint", ["\n", ". "], ids=["paragraphs", "no line breaks"])
def test_overlapping_excerpts_are_a_leak(audit, joint):
    book = [f"Part {n}" + " and so on" * 15 for n in range(30)]
    train, validation = clean("a"), clean("b")
    train[0]["pair"][0], validation[0]["pair"][0] = joint.join(book[:20]), joint.join(book[12:])
    result = audit(train, validation)
    assert {"texts": 0, "paragraphs": 8, "overlapping_texts": 1}.items() <= result["both"].items()
    assert len(result["warnings"]) == 1


def test_duplicates_conflicts_and_copies_are_counted(audit):
    rows = [row | {"authors": None} for row in clean("a", 20)]
    rows[2]["pair"] = ["copy", "copy"]
    swapped = rows[1] | {"pair": rows[1]["pair"][::-1], "same": True}
    result = audit([*rows, rows[0], swapped])
    assert {"duplicates": 2, "conflicts": 1, "identical": 1}.items() <= result["train"].items()
    assert "conflicting labels" in result["warnings"][0]
    assert result["shortcuts"]["author"] is None


PLANTED = {
    "topic": lambda row: {"topics": [row["topics"][0], row["topics"][0] + "s"]},
    "length": lambda row: {"pair": [text + "x" * 200 for text in row["pair"]]},
    "author": lambda row: {"authors": [f"only positive {row['authors'][0][-1]}"] * 2},
}


@pytest.mark.parametrize("held_out", [False, True])
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_shortcut_is_found_and_no_other(audit, name, held_out):
    def planted(side):
        return [row | PLANTED[name](row) if row["same"] else row for row in clean(side)]

    result = audit(planted("a"), planted("b") if held_out else None)
    assert [key for key, value in result["shortcuts"].items() if value > 0.7] == [name]
    assert sum("alone predicts the label" in each for each in result["warnings"]) == 1


def test_one_class_is_a_warning(audit):
    result = audit(clean("a", 40), clean("b", 40)[::2])
    assert result["warnings"] == ["The validation labels are one-sided: 20 are yes and 0 are no."]


def test_a_large_side_is_sampled_and_says_so(audit, monkeypatch):
    monkeypatch.setattr(overlap, "CHARACTERS_READ", 10_000)
    result = audit(clean("a"), clean("a"))
    assert 20 < result["train"]["texts_read"] == result["both"]["paragraphs"] < 100
    assert result["both"]["texts"] == 600


def test_the_papers_split_leaks_authors_and_the_default_does_not(audit):
    rows = [{"text": f"{w} {n}", "author": f"w{w}"} for w in range(20) for n in range(4)]
    assert audit(rows, split=Split(method="paper"))["both"]["authors"] > 0
    assert audit(rows, split=Split())["both"]["authors"] == 0
    with pytest.raises(UserError, match="Did you mean authors"):
        audit(rows, split=Split(method="author"))


def test_documents_on_both_sides_are_a_leak(tmp_path):
    folders = [corpora.write_documents(tmp_path / f"{seed}", 6, seed) for seed in (0, 1)]
    sources = [Source(Uri.of(folder)) for folder in folders]
    assert audit_files(*sources, None, 0)["warnings"] == []
    for file in folders[0].glob("*-5.*"):
        shutil.copy(file, folders[1])
    result = audit_files(*sources, None, 0)
    assert {"records": 1, "texts": 6}.items() <= result["both"].items()
    assert "1 of the 6 documents" in result["warnings"][0]


def test_a_seam_that_gives_the_label_away_is_a_shortcut(tmp_path):
    result = audit_files(Source(Uri.of(corpora.write_seams(tmp_path / "a", 60, 0))), None, None, 0)
    assert result["shortcuts"]["seam"] > 0.9
    (warning,) = result["warnings"]
    assert "the two sentences at a boundary alone predicts the label" in warning
