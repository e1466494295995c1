"""`raypan recipes`, and `train --dry-run`."""

import subprocess
import sys

import pytest
import yaml

from raypan.config import recipes
from raypan.core import catalog


def test_every_recipe_is_listed_with_its_purpose(raypan):
    listed = raypan("recipes").out
    for name, file in (recipes.shipped() | recipes.shipped(sweeps=True)).items():
        assert name in listed.split() and len(recipes.purpose(file)) > 20


def test_a_printed_recipe_is_the_recipe(raypan, tmp_path):
    (tmp_path / "mine.yaml").write_text(raypan("recipes", "style-change/nli-easy").out)
    data = {"data.train": "x"}
    assert catalog.load_recipe("mine.yaml", data) == catalog.load_recipe(
        "style-change/nli-easy", data
    )
    assert "Did you mean style-change/nli?" in raypan("recipes", "nli", status=1).err


@pytest.mark.parametrize("name", recipes.shipped())
def test_a_dry_run_prints_a_recipe_with_the_same_settings(raypan, tmp_path, name):
    printed = raypan("train", name, "--dry-run", "data.train=007", "seed=3").out
    assert not list(tmp_path.iterdir())
    (tmp_path / "resolved.yaml").write_text(printed)
    assert catalog.load_recipe("resolved.yaml") == catalog.load_recipe(
        name, {"data.train": "007", "seed": 3}
    )


def test_a_dry_run_shows_no_secret_and_imports_no_ray():
    code = "import sys, raypan.cli as c; c.main(); assert not {'ray', 'mlflow'} & set(sys.modules)"
    settings = "data.train=s3://key:hunter22@bucket/x", "tracking.uri=postgresql://a:hunter22@db/x"
    command = [sys.executable, "-c", code, "train", "verification/tetragram", *settings]
    printed = subprocess.check_output([*command, "--dry-run"], text=True)
    assert "hunter22" not in printed
    assert yaml.safe_load(printed)["data"]["train"] == "s3://bucket/x"
