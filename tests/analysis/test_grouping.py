import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raypan as package
from benchmarks.accuracy.grouping import bcubed
from raypan.analysis.clustering import clustered
from raypan.utils.hashing import seeded_rng
from tests import corpora, trained


def texts(*counts):
    """The number of texts of each writer. An id begins with its writer's letter."""
    ids = [(writer, n) for writer, count in enumerate(counts) for n in range(count)]
    return {f"{chr(97 + w)}{n}": corpora.prose(w, f"new {n}", 500) for w, n in ids}


def by_writer(given):
    return sorted(sorted(e for e in given if e[0] == letter) for letter in {e[0] for e in given})


@pytest.fixture(scope="module")
def model():
    return package.load(trained.verifier())


@pytest.mark.parametrize("counts", [(2,), (1, 1), (5,), (1,) * 6, (4, 3, 1), (6, 6, 5, 4)])
def test_it_finds_how_many_authors_there_are_in_any_order(model, counts):
    given = texts(*counts)
    found = model.group(given)
    assert sorted(found.groups) == by_writer(given)
    assert [each is None for each in found.probabilities] == [not ids[1:] for ids in found.groups]
    order = seeded_rng("order", counts).permutation(list(given)).tolist()
    again = model.group({name: given[name] for name in order})
    assert (again.points, again.merges) == (found.points, found.merges)


def test_a_folder_a_table_and_a_frame_give_the_same_groups(model, raypan):
    given = texts(3, 2)
    Path("texts").mkdir()
    for name, text in given.items():
        Path(f"texts/{name}.txt").write_text(text)
    frame = pd.DataFrame({"ID": list(given), "Text": list(given.values())})
    frame.to_csv("table.csv", sep=";", index=False, encoding="utf-8-sig")
    frame["Text"].rename("essay").to_csv("bare.csv", index=False)

    def groups(*arguments):
        done = raypan("group", "-m", trained.verifier(), *arguments, "--json")
        return json.loads(done.out)["groups"]

    assert groups("table.csv") == model.group(frame).groups == by_writer(given)
    assert groups("texts") == [[f"{name}.txt" for name in own] for own in by_writer(given)]
    assert groups("bare.csv", "--column", "text=essay") == [["1", "2", "3"], ["4", "5"]]
    assert model.group(list(given.values())).groups == [["0", "1", "2"], ["3", "4"]]
    printed = raypan("group", "-m", trained.verifier(), "texts").out
    assert printed.startswith("The 5 texts fall into 2 groups") and "  b1.txt" in printed


def test_every_text_is_in_one_group_and_only_style_joins_two(model):
    given, notice = texts(3, 3, 1, 1), corpora.prose(9, "notice", 600)
    given |= {name: f"{given[name]} {notice}" for name in ("c0", "d0")}
    odd = {"x": "", "y": "Too short.", "z": "Le vieux chemin passait devant le moulin. " * 50}
    found = model.group(given | odd | {"a9": given["a0"]})
    assert sorted(found.groups) == by_writer([*given, *odd, "a9"])
    assert list(found.unjudged) == list(odd) and "3 more cannot be judged" in found.summary
    assert "a9 is a copy of another text" in found.warnings
    assert model.group({"x": "", "y": "Too short."}).summary.startswith("Undecided")


@pytest.mark.parametrize("seed", range(5))
def test_fair_odds_make_a_group_only_where_they_stand_out(seed):
    def groups(authors, within, between):
        noise = seeded_rng("odds", seed).normal(0, 0.2, (len(authors),) * 2)
        ratios = np.where(authors == authors[:, None], within, between) + noise + noise.T
        labels, merges = clustered(ratios * (1 - np.eye(len(authors))))
        assert len(merges) == len(authors) - 1
        return (labels == labels[:, None]).tolist()

    authors = np.arange(40) // 5
    assert groups(authors, 1.5, -1) == (authors == authors[:, None]).tolist()
    two_prompts, alone = np.arange(40) // 20, np.eye(40, dtype=bool).tolist()
    assert groups(two_prompts, 0.8, 0) == groups(authors, -0.5, -5) == alone


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"text": "One."}], "from 2 to 2,000 texts, not 1"),
        ([{"id": 1, "text": "a"}] * 2, "is repeated"),
        ([{"essay": "a"}] * 2, "needs text"),
        ([{"text": "a"}] * 2001, "more than 2,000 texts"),
    ],
)
def test_a_mistake_gets_one_line(rows, message, raypan):
    table = corpora.write_jsonl(Path("table.jsonl"), rows)
    (only,) = raypan("group", "-m", trained.verifier(), table, status=1).err.splitlines()
    assert message in only


def test_bcubed_of_a_worked_example():
    precision, measure = bcubed(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]))
    assert (precision, measure) == pytest.approx((3 / 4, 12 / 17))
