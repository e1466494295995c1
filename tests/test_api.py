import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pandas as pd
import pytest

import raypan as package
from raypan import UserError
from raypan.core import catalog
from tests import corpora, trained

ROOT = Path(__file__).parents[1]
A, B, C = (corpora.prose(writer, piece, 500) for writer, piece in [(50, 0), (50, 1), (51, 0)])


@pytest.fixture(scope="module")
def verifier():
    return package.load(trained.verifier())


@pytest.fixture(scope="module")
def segmenter():
    return package.load(trained.segmenter())


def test_the_public_names_are_documented():
    assert all(getattr(package, name).__doc__ for name in package.__all__)
    assert set(package.__all__) <= set(dir(package))
    assert not hasattr(package, "Predictor")


def test_strings_lists_and_frames_score_alike(verifier):
    same, different = verifier.score(A, B), verifier.score(A, C)
    assert type(same) is float and same > 0.5 > different
    expected = pytest.approx([same, different])
    assert verifier.score([(A, B), (A, C)]) == expected
    assert verifier.score([A, A], pd.Series([B, C])) == verifier.score(A, [B, C]) == expected
    frame = pd.DataFrame({"text1": A, "text2": [B, C, ""], "id": ["007", "x", "y"]}, [9, 4, 4])
    scored = verifier.score(frame)
    assert (list(scored.index), list(scored["id"])) == ([9, 4, 4], ["007", "x", "y"])
    assert list(scored["value"][:2]) == expected
    assert scored["reason"].iloc[2] == "text 2 is empty"
    assert verifier.score([]) == [] and verifier.score(frame[:0]).empty


def test_documents_score_alike_in_every_form(segmenter):
    paragraphs = [corpora.prose(writer, 0, 40) for writer in range(3)]
    lines, wrapped = "\n".join(paragraphs), "\n\n".join(map(textwrap.fill, paragraphs))
    values = segmenter.score(lines)
    assert len(values) == 2
    assert segmenter.score([wrapped, paragraphs, "one"]) == [pytest.approx(values)] * 2 + [[]]
    assert segmenter.score(pd.DataFrame({"text": [lines]}))["values"][0] == values
    assert [each.probability for each in segmenter.segment(wrapped).boundaries] == values


def test_compare_takes_a_text_a_list_or_authors(verifier):
    assert verifier.compare(A, B).probability == pytest.approx(verifier.score(A, B))
    assert len(verifier.compare(A, [B, C]).candidates[0].texts) == 2
    assert verifier.compare(A, {"Cy": [C], "Bo": B}).author == "Bo"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v, s: v.score(A), "give it two"),
        (lambda v, s: v.score(["ab", "cd"]), "give it two"),
        (lambda v, s: v.score([A], [B, C]), "equally long"),
        (lambda v, s: v.score([(A, None)]), "must be text"),
        (lambda v, s: v.score(A, b"bytes"), "a string or a list"),
        (lambda v, s: v.score(pd.DataFrame({"text1": [A], "text2": [None]})), "row 1"),
        (lambda v, s: v.compare(A, {"Bo": []}), "at least one known text"),
        (lambda v, s: s.score(A, B), "not two texts"),
        (lambda v, s: s.segment(" "), "is empty"),
        (lambda v, s: package.load(trained.verifier(), device="gpus"), "Did you mean gpu"),
        (lambda v, s: package.score("m", ".", "out", format="xls"), "unknown format"),
        (lambda v, s: package.train("verification/tetragram", ".", None, {"sed": 1}), "seed"),
    ],
)
def test_a_mistake_is_a_user_error(call, message, verifier, segmenter):
    with pytest.raises(UserError, match=message):
        call(verifier, segmenter)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder for `sys.path` with the example package in it."""
    target = tmp_path_factory.mktemp("site")
    flags = "--quiet", "--no-index", "--no-build-isolation", "--target", target
    example = ROOT / "examples" / "function-words"
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, example], check=True)
    return target


def test_a_model_from_another_package_trains_and_loads_elsewhere(
    installed, cluster, raypan, monkeypatch
):
    monkeypatch.syspath_prepend(installed)
    data, recipe = trained.verifier().parent / "verification", "examples/function-words/recipe.yaml"
    raypan("train", ROOT / recipe, f"data.train={data}", f"data.validation={data}", "output=out")
    assert json.loads(Path("out/metrics.json").read_text())["auc"] > 0.9
    program = "import raypan, sys; print(raypan.load('out/model').score(*sys.argv[1:]))"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [installed, ROOT]))}
    printed = subprocess.check_output([sys.executable, "-c", program, A, B], env=environment)
    assert float(printed) == package.load("out/model").score(A, B) > 0.5


def test_the_manuals_python_runs(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpora.write_authored(Path("corpus/train/texts.jsonl"), range(10), pieces=3, words=250)
    corpora.write_pairs(Path("corpus/test"), 10, words=250)
    Path("runs/changes").mkdir(parents=True)
    Path("runs/changes/model").symlink_to(trained.segmenter())
    names = {"a": A, "b": B, "c": C, "essay": f"{A}\n\n{B}\n\n{C}"}
    names["texts"] = [corpora.prose(writer, 0) for writer in range(12)]
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(code, names)
    assert names["metrics"]["status"] == "ok"
    (kept,) = Path("mlartifacts").glob("*/artifacts/pages/validation.html")
    assert kept.read_text() == Path("runs/mine/pages/validation.html").read_text()
    assert "| validation | held out of train |" in Path("runs/mine/model/MODEL_CARD.md").read_text()
    assert len(corpora.read_jsonl("answers/answers.jsonl")) == names["manifest"]["records"] == 10


@pytest.mark.parametrize("name", ["function-words", "this", "this:s", "..reference"])
def test_a_models_name_is_never_a_module_to_import(name):
    before = set(sys.modules)
    with pytest.raises(UserError, match="another package"):
        catalog.model("verification", name)
    assert not {"this", "function_words"} & (set(sys.modules) - before)


@pytest.mark.slow
def test_importing_and_using_raypan_leaves_the_environment_as_it_was():
    program = (
        "import os, sys; before = dict(os.environ); import raypan;"
        " [getattr(raypan, name) for name in raypan.__all__]; raypan.load();"
        " print(sorted(os.environ.items() ^ before.items()), 'mlflow' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], env={}, capture_output=True, text=True)
    assert done.stdout == "[] False\n", done.stderr
