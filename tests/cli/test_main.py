import json

import pytest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train style-change/nly data.train=.", "Did you mean style-change/nli?"),
        ("train style-change/nli", "data.train is required"),
        ("train style-change/nli data.train=absent", "absent: no such file or folder"),
        ("train style-change/nli data.train=. train.zero_stage=4", "train.zero_stage=4"),
        ("train style-change/nli data.train=. data.encoding=base64", "unknown encoding"),
        ("score -m . -i . -o out", "not a model folder"),
        ("score -m . -i . -o out --encoding rot13", "unknown encoding"),
        ("score -m models:/a@b -i . -o out", "there is no MLflow store"),
        ("evaluate -i absent -a .", "absent: no such file or folder"),
        ("ui", "there is no MLflow store"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(arguments, message, raypan, tmp_path):
    failed = raypan(*arguments.split(), status=1)
    (line,) = failed.err.splitlines()
    assert message in line
    assert not failed.out
    assert not list(tmp_path.iterdir())


def test_evaluate_prints_one_object(tetragram, pairs, raypan):
    raypan("score", "-m", tetragram, "-i", pairs, "-o", "out", "--local")
    measures = json.loads(raypan("evaluate", "-i", pairs, "-a", "out", "--json").out)
    assert set(measures) == {
        "auc",
        "c@1",
        "f_05_u",
        "F1",
        "brier",
        "overall",
        "overall_2020",
        "cllr",
    }
    assert f"{measures['overall']:.3f}" in raypan("evaluate", "-i", pairs, "-a", "out").out


@pytest.mark.parametrize(("method", "leaks"), [("paper", True), ("authors", False)])
def test_audit_finds_authors_on_both_sides(method, leaks, pairs, raypan):
    printed = raypan("audit", "-i", pairs, "--method", method).out
    assert ("authors in validation are also in training" in printed) == leaks
