"""raypan as a user installs it: outside the checkout, and with only what it declares."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests import corpora, nodes
from tests.programs import CHECKOUT

pytestmark = pytest.mark.own_ray

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
PIP = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
OFFLINE = "--no-deps", "--no-index", "--no-build-isolation"
SOURCES = "raypan", "conf", "pyproject.toml", "README.md", "LICENSE", ".gitignore"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def needed(requirements):
    """The distributions that pip would install for these requirements."""
    seen, waiting = set(), [(each, "") for each in requirements]
    while waiting:
        text, extra = waiting.pop()
        wanted = Requirement(text)
        if wanted.marker and not wanted.marker.evaluate({"extra": extra}):
            continue
        for key in {(canonicalize_name(wanted.name), each) for each in ("", *wanted.extras)} - seen:
            seen.add(key)
            waiting += [(each, key[1]) for each in metadata.requires(wanted.name) or []]
    return {name for name, _ in seen}


@cache
def dependencies():
    """What the declared ones have put at the top of this environment's packages."""
    tops = {}
    for found in map(metadata.distribution, needed(PROJECT["dependencies"])):
        names = {re.split("[/,]", line)[0] for line in found.read_text("RECORD").splitlines()}
        tops |= {name: found.locate_file(name) for name in names - {"..", "__pycache__"}}
    return tops


def files(folder):
    found = (each for each in folder.rglob("*") if "__pycache__" not in each.parts)
    return {each.relative_to(folder): each.read_bytes() for each in found if each.is_file()}


class Installation:
    """A new virtual environment, with links to this one's copies of the declared dependencies."""

    def __init__(self, folder, what):
        self.folder = folder
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        self.packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        # Built by this environment's hatchling, and installed by pip for the new one's Python.
        run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, what)
        (wheel,) = folder.glob("*.whl")
        run(
            *PIP,
            "--python",
            folder / "bin" / "python",
            "install",
            "--no-compile",
            *OFFLINE,
            wheel,
            env=self.clean,
        )
        for name, target in dependencies().items():
            (self.packages / name).symlink_to(target)

    @property
    def clean(self):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "RAY_"))}
        return kept | {"PATH": os.pathsep.join([str(self.folder / "bin"), os.defpath])}

    def raypan(self, *arguments):
        return run("raypan", *arguments, env=self.clean, cwd=self.folder, timeout=600)

    @cached_property
    def trained(self):
        """The data, and the model folder."""
        data = corpora.write_pairs(self.folder / "data", 160)
        self.raypan("train", "verification/tetragram", "data.train=data", "output=out")
        return data, self.folder / "out" / "model"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree."""
    folder = tmp_path_factory.mktemp("source")
    for name in SOURCES:
        if (CHECKOUT / name).is_dir():
            # Other processes write bytecode meanwhile, under names that come and go.
            shutil.copytree(
                CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(CHECKOUT / name, folder / name)
    git = "git", "-c", "user.name=tests", "-c", "user.email=tests@localhost"
    for command in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Sources"]:
        run(*git, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(source, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("wheel"), source)


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("git"), f"git+{source.as_uri()}")


def test_both_ways_install_every_file_of_the_package_and_the_recipes(from_wheel, from_git):
    recipes = {"conf" / name: content for name, content in files(CHECKOUT / "conf").items()}
    for each in from_wheel, from_git:
        assert files(each.packages / "raypan") == files(CHECKOUT / "raypan") | recipes


@pytest.mark.parametrize(
    "how", ["from_wheel", pytest.param("from_git", marks=pytest.mark.deployment)]
)
def test_the_commands_work_outside_the_checkout(how, request):
    installed = request.getfixturevalue(how)
    code = "import importlib.util as u, raypan; print(raypan.__file__, u.find_spec('pytest'))"
    seen = run("python", "-c", code, env=installed.clean, cwd=installed.folder)
    assert seen.split() == [str(installed.packages / "raypan" / "__init__.py"), "None"]
    data, model = installed.trained
    installed.raypan("score", "--local", "-m", model, "-i", data, "-o", "answers")
    measures = json.loads(installed.raypan("evaluate", "-i", data, "-a", "answers", "--json"))
    assert measures["auc"] > 0.8
    for name in "a", "b":
        (installed.folder / f"{name}.txt").write_text(corpora.prose(0, name))
    assert "log10_lr" in installed.raypan("compare", "a.txt", "b.txt", "--json")


def test_every_import_is_of_a_declared_dependency():
    extras = PROJECT["optional-dependencies"]
    declared = [*PROJECT["dependencies"], *extras["services"], *extras["demo"], *extras["export"]]
    imported = set()
    for file in (CHECKOUT / "raypan").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {each.name.partition(".")[0] for each in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    providers, installed = metadata.packages_distributions(), needed(declared)
    missing = [
        name
        for name in imported - sys.stdlib_module_names - {"raypan"}
        if not installed & set(map(canonicalize_name, providers.get(name, [])))
    ]
    assert not missing


def test_the_tira_command_scores_offline_on_one_cpu(from_wheel, tmp_path):
    if not nodes.possible() or not shutil.which("taskset"):
        pytest.skip("needs util-linux and the right to make namespaces")
    stage = (CHECKOUT / "infra" / "Dockerfile").read_text().partition(" AS tira\n")[2]
    entry_point = json.loads(re.search(r"^ENTRYPOINT (.*)", stage, re.M)[1])
    data, model = from_wheel.trained
    (tmp_path / "in").mkdir()
    shutil.copy(data / "pairs.jsonl", tmp_path / "in")
    command = [model if word == "/model" else word for word in entry_point]
    confined = shutil.which("unshare"), "--net", "taskset", "-c", min(os.sched_getaffinity(0))
    environment = from_wheel.clean | {"HOME": "/nonexistent"}
    run(*confined, *command, "-i", "in", "-o", "out", env=environment, cwd=tmp_path)
    assert len(corpora.read_jsonl(tmp_path / "out" / "answers.jsonl")) == 160
    assert sorted(each.name for each in tmp_path.iterdir()) == ["in", "out"]
