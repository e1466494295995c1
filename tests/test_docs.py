"""The manual names what exists, and its commands parse."""

import pkgutil
import re
import shlex
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from raypan import plugins
from raypan.cli.arguments import parse
from raypan.config import recipes
from raypan.core import catalog
from raypan.training.sweeps import grid
from scripts import settings_page

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
_COMMAND = r"^    (?:raypan |ray job submit .* jobs/)(\w+)(?:\.py)?(.*)$"


@pytest.mark.parametrize("name", recipes.shipped())
def test_every_recipe_and_key_is_described(name):
    keys = recipes.flatten(catalog.load_recipe(name, {"data.train": "x"}).model_dump())
    assert not [each for each in {name, *keys} - {"model.name"} if f"`{each}`" not in MANUAL]


def test_the_settings_page_is_what_make_docs_writes():
    page = (ROOT / "docs" / "settings.md").read_text()
    assert page.partition(settings_page.MARK)[2] == settings_page.tables()


def test_every_example_command_is_valid():
    examples = [each for each in re.findall(_COMMAND, MANUAL, re.M) if " [" not in each[1]]
    assert len(examples) > 10
    for command, rest in examples:
        arguments = parse([command, *shlex.split(rest, comments=True)])
        if command == "train" and not arguments.recipe.endswith("settings.json"):
            catalog.load_recipe(arguments.recipe, recipes.parse_overrides(arguments.settings))
        elif command == "sweep":
            grid.load(arguments.sweep, recipes.parse_overrides(arguments.settings))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]


def test_the_tests_that_the_manual_cites_exist():
    cited = re.findall(r"`([\w/]+\.py)::(\w+)`", MANUAL)
    assert cited
    assert not [n for file, n in cited if f"def {n}(" not in (ROOT / "tests" / file).read_text()]


def test_every_name_for_plug_ins_is_described():
    page = (ROOT / "docs" / "plugins.md").read_text()
    assert not [name for name in plugins.__all__ if f"`{name}`" not in page]


def test_the_paths_that_the_manual_cites_exist():
    folders = "benchmarks|conf|examples|infra|scripts|tests"
    cited = re.findall(rf"[` ]((?:{folders})/[\w./-]*[\w/])", MANUAL)
    architecture = (ROOT / "docs" / "architecture.md").read_text()
    cited += re.findall(r"`([\w/]+(?:/|\.py))`", architecture)
    assert not [e for e in cited if not (ROOT / e).exists() and not (ROOT / "raypan" / e).exists()]


def test_the_programs_that_the_manual_and_make_run_exist():
    makefile = (ROOT / "Makefile").read_text()
    modules = re.findall(
        r"python -m ((?:benchmarks|scripts|raypan|tests)[\w.]*)", MANUAL + makefile
    )
    assert not [name for name in modules if "NAME" not in name and not find_spec(name)]
    targets = set(re.findall(r"(?:^    |`)make ([\w-]+)", MANUAL, re.M))
    assert targets <= set(re.findall(r"^([\w-]+):", makefile, re.M))


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["benchmarks", "scripts"])
def test_the_benchmarks_and_scripts_import(folder):
    for module in pkgutil.walk_packages([ROOT / folder], f"{folder}."):
        assert import_module(module.name).__doc__
