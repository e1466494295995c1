"""Programs written against release 0.1.0: its Python names, arguments, flags and keys."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

import raypan as package
from raypan.cli.arguments import parse

_INPUT = "--input i --texts t --encoding utf-8 --column id=n --split train"
_SCORING = (
    f"--model m --tracking-uri u {_INPUT} --output o --local --actors 1 --device cpu"
    " --precision int8 --batch-tokens 9 --no-fast --compile never --max-rejects 1 --experiment e"
)
COMMANDS = [
    f"audit {_INPUT} --validation v --method authors --fraction 0.1 --seed 1 --json",
    f"calibrate -m m --tracking-uri u {_INPUT} -o o --no-band --local --json",
    "compare -m m --tracking-uri u a b c --encoding utf-8 --json --html h",
    "doctor -i i -o o --tracking-uri u --timeout 5 --json",
    f"evaluate {_INPUT} -a a --against b --details --json --html h --tracking-uri u --experiment e",
    f"nightly {_SCORING} --date 2026-01-05 --settle 1 --max-drift 0.5 --json",
    f"prepare {_INPUT} -o o --local",
    f"promote -m m --alias a {_INPUT} --rollback --local --scratch s --experiment e --json",
    "recipes verification/stylometric",
    f"score {_SCORING} --format csv",
    "segment -m m --tracking-uri u a --paragraphs lines --encoding utf-8 --json --html h",
    "sweep s seeds=[0]",
    "train r seed=1 --dry-run",
    "ui --tracking-uri u --port 5001",
]


def assert_holds(found, released):
    """Every released key has its released value. New keys may stand beside them."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert_holds(found[key], value)
    elif isinstance(released, list):
        for ours, theirs in zip(found, released, strict=True):
            assert_holds(ours, theirs)
    else:
        assert found == pytest.approx(released, abs=1e-6)


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.split()[0])
def test_the_flags_parse(line):
    assert parse(shlex.split(line)).command == line.split()[0]


def test_compare_gives_the_same_json(expected, raypan):
    found = json.loads(
        raypan("compare", "-m", "models/stylometric", "a.txt", "b.txt", "--json").out
    )
    # The summary words the same ratio on another scale, and no subject's word is a feature.
    changed = "summary", "features"
    assert_holds(
        found, {key: each for key, each in expected["compare"].items() if key not in changed}
    )
    assert found["summary"].split(":")[0] == expected["compare"]["summary"].split(":")[0]
    assert found["features"][0].keys() == expected["compare"]["features"][0].keys()


def test_a_loaded_model_scores_and_compares(expected):
    model = package.load(
        model="models/stylometric", device="cpu", precision="fp32", tracking_uri=None
    )
    assert isinstance(model, package.TrainedModel) and model.task == "verification"
    scores, frame = expected["scores"]["stylometric"], pd.read_csv("inbox/monday.csv")
    first, second = Path("a.txt").read_text(), Path("b.txt").read_text()
    assert model.score(texts=first, others=second) == pytest.approx(scores[0], abs=1e-6)
    answers = model.score(frame)
    assert list(answers.columns[:3]) == ["id", "value", "reason"]
    assert answers["value"].tolist() == pytest.approx(scores[:5], abs=1e-6)
    result = model.compare(text=first, known={"b": second})
    assert isinstance(result, package.Comparison)
    assert asdict(result).keys() >= expected["compare"].keys()
    assert result.probability == pytest.approx(expected["compare"]["probability"], abs=1e-6)
    with pytest.raises(package.UserError):
        model.segment(text=first, paragraphs="lines")


def test_score_returns_the_manifest_with_its_keys(expected):
    reading = {"texts": None, "encoding": "utf-8", "columns": None, "split": None}
    running = {"device": "cpu", "precision": "auto", "actors": None, "local": True}
    tracking = {"tracking_uri": None, "experiment": "raypan"}
    places = {"model": "models/stylometric", "input": "test", "output": "out"}
    manifest = package.score(
        **places, format="csv", max_rejects=0, **reading, **running, **tracking
    )
    released = json.loads(Path("answers/csv/_manifest.json").read_text())
    assert manifest.keys() >= released.keys()
    for key in "format", "task", "model", "records", "rejects", "unjudged", "files":
        assert manifest[key] == released[key]
