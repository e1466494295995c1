"""PAN's style-change formats of 2020 to 2022."""

import json
from pathlib import Path

import pytest

from tests import corpora, trained

UNITS = [corpora.prose(writer, piece, 40) for piece, writer in enumerate([0, 0, 1, 2])]
CHANGES, AUTHORS = [0, 1, 1], [1, 1, 2, 3]
TRUTH = {
    2020: {"authors": 3, "structure": ["A1", "A2", "A3"], "multi-author": 1, "changes": CHANGES},
    2021: {"authors": 3, "multi-author": 1, "changes": CHANGES, "paragraph-authors": AUTHORS},
    2022: {"paragraph-authors": AUTHORS},
}


def write(folder, year, truth=True):
    """In 2020 a blank line ends a paragraph, which may have several lines."""
    (folder := Path(folder)).mkdir(parents=True)
    text = "\n\n".join(each.replace(" ", "\n", 1) for each in UNITS)
    (folder / "problem-1.txt").write_text(text if year == 2020 else "\n".join(UNITS))
    if truth:
        (folder / "truth-problem-1.json").write_text(json.dumps(TRUTH[year]))
    return folder


def solve(raypan, folder, *flags, name="solution-problem-1.json"):
    done = raypan("score", "-m", trained.segmenter(), "-i", folder, "-o", "out", "--local", *flags)
    return json.loads(Path("out", name).read_text()), done.err


@pytest.mark.parametrize("year", TRUTH)
def test_labelled_documents_are_read_answered_and_measured(year, raypan, tmp_path):
    folder = write("data", year)
    assert corpora.load("style-change", folder, tmp_path / "staged").labels.tolist() == CHANGES
    solution, _ = solve(raypan, folder)
    assert len(solution["changes"]) == 3 and solution["multi-author"] == any(solution["changes"])
    assert len(solution.get("paragraph-authors", ())) == (4 if year > 2020 else 0)
    Path("out/solution-problem-1.json").write_text(json.dumps(TRUTH[year]))
    assert json.loads(raypan("evaluate", "-i", folder, "-a", "out", "--json").out)["f1_score"] == 1


def test_without_labels_the_folders_name_or_the_flag_gives_the_year(raypan):
    solution, warnings = solve(raypan, write("data", 2020, truth=False))
    assert list(solution) == ["changes"] and "--pan-year 2020" in warnings
    solution, warnings = solve(raypan, "data", "--pan-year", 2020)
    assert len(solution["changes"]) == 3 and "Warning" not in warnings
    write("test/dataset-wide", 2020, truth=False)
    assert solve(raypan, "test", name="dataset-wide/solution-problem-1.json")[0] == solution


def test_the_first_data_set_of_2022_has_exactly_one_change(raypan):
    write("test/dataset1", 2022, truth=False)
    solution, _ = solve(raypan, "test", "--pan-year", 2022, name="dataset1/solution-problem-1.json")
    assert sum(solution["changes"]) == 1 and set(solution["paragraph-authors"]) == {1, 2}
