"""Over generated folder trees, no command costs a user a file, and none loses a row."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pyarrow.dataset
import pytest

from raypan.cli import main
from raypan.corpus.records import Source
from raypan.corpus.texts import reference
from raypan.storage.uri import Uri
from raypan.utils.hashing import seeded_rng
from tests import corpora, trees
from tests.cli import commands
from tests.cli.commands import COMMANDS, ON_RAY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "mlflow.db"


@pytest.mark.parametrize("command", [name for name in COMMANDS if name not in ON_RAY])
def test_a_users_files_are_the_same_afterwards(command, tetragram, store, raypan, capsys):
    _check_files(command, tetragram, store, capsys)


@pytest.mark.parametrize("command", ON_RAY)
def test_training_leaves_a_users_files_the_same(command, cluster, tetragram, store, raypan, capsys):
    _check_files(command, tetragram, store, capsys)


def _check_files(command, verifier, store, capsys):
    _, names, count = COMMANDS[command]
    statuses = set()
    for seed in range(count):
        rng, root = seeded_rng("files", command, seed), Path(f"tree-{seed}").absolute()
        out, places = commands.tree(rng, root)
        out = out if seed else root / "new"
        arguments = commands.arguments(command, places, out, verifier, store)
        theirs = trees.files_in(root)
        before = trees.contents(theirs)
        if seed % 4 == 0:  # Earlier results of raypan's are there too.
            statuses.add(main(arguments))
            assert trees.contents(theirs) == before, seed
            theirs.append(trees.write(root / "in/more.csv", trees.pairs("more", 2, labelled=True)))
            shutil.copy(places["DOCUMENTS"] / "problem-1.txt", places["DOCUMENTS"] / "copy.txt")
        targets = places["TEXT"], root / "in/first.csv"
        theirs += trees.plant(rng, out, names[:1] if seed == 1 else names, targets)
        before = trees.contents(theirs)
        capsys.readouterr()
        statuses.add(status := main(arguments))
        assert trees.contents(theirs) == before, seed
        assert not status or str(root) in capsys.readouterr().err.rpartition("Error: ")[2], seed
    assert statuses == {0, 1}


def _assert_accounted(given, lists):
    """Each file is on one of the two lists. Returns the ids of the files that were read."""
    left = {each["file"]: each["reason"] for each in lists["not_read"]}
    assert sorted([*lists["read"], *left]) == sorted(given) and all(left.values())
    return [id_ for name in lists["read"] for id_ in given[name]]


@pytest.mark.parametrize("seed", range(20))
def test_score_accounts_for_every_row(seed, tetragram, raypan):
    given = trees.of_tables(seeded_rng("rows", seed), Path("in"), bad_share=0.3)
    done = raypan("score", "-m", tetragram, "-i", "in", "-o", "out", "--local", "--max-rejects", 99)
    manifest = json.loads(Path("out/_manifest.json").read_text())
    read = _assert_accounted(given, manifest)
    answered = [row["id"] for row in corpora.read_jsonl("out/answers.jsonl")]
    rejects = corpora.read_jsonl("out/_rejects.jsonl") if manifest["rejects"] else []
    assert Counter(answered + [None] * len(rejects)) == Counter(read)
    assert all(each["file"] in done.err for each in manifest["not_read"])


@pytest.mark.parametrize("seed", range(8))
def test_nightly_accounts_for_every_row(seed, tetragram, store, raypan):
    given = trees.of_tables(seeded_rng("nights", seed), Path("in"), bad_share=0.3)
    night = "--local", "--settle", 0, "--max-rejects", 99, "--tracking-uri", store
    for _ in range(2):
        raypan("nightly", "-m", tetragram, "-i", "in", "-o", "out", *night)
    (entry,) = (json.loads(file.read_text()) for file in Path("out/_nightly/ledger").iterdir())
    entry["read"] = [name for each in entry["inputs"].values() for name in each["read"]]
    read = _assert_accounted(given, entry)
    answered = pyarrow.dataset.dataset("out").to_table()["id"].to_pylist()
    rejects = [row for file in Path("out").glob("_rejects/*") for row in corpora.read_jsonl(file)]
    assert Counter(answered + [None] * len(rejects)) == Counter(read)


@pytest.mark.parametrize("seed", range(8))
def test_prepare_accounts_for_every_row(seed, raypan):
    given = trees.of_tables(seeded_rng("corpora", seed), Path("in"), labelled=True)
    raypan("prepare", "-i", "in", "-o", "out", "--local")
    read = _assert_accounted(given, json.loads(Path("out/_corpus.json").read_text()))
    stored = corpora.load("verification", "out", "staged").records["id"].to_pylist()
    assert sorted(stored) == sorted(read)


def _rows_not_named(given, log):
    """Of a command that keeps no list: all rows but those of the files that its log names."""
    lines = [line for line in log.splitlines() if "not read" in line]
    named = {n for n in given for line in lines for end in " ," if f" {n}{end}" in f"{line},"}
    return [id_ for name in given.keys() - named for id_ in given[name]]


@pytest.mark.parametrize("seed", range(3))
def test_calibrate_and_evaluate_account_for_every_row(seed, tetragram, raypan):
    given = trees.of_tables(seeded_rng("labels", seed), Path("in"), size=62, labelled=True)
    done = raypan("calibrate", "-m", tetragram, "-i", "in", "-o", "new", "--local", "--json")
    assert json.loads(done.out)["after"]["count"] == len(_rows_not_named(given, done.err))
    raypan("score", "-m", tetragram, "-i", "in", "-o", "out", "--local")
    done = raypan("evaluate", "-i", "in", "-a", "out", "--details", "--json")
    assert json.loads(done.out)["count"] == len(_rows_not_named(given, done.err))


@pytest.mark.parametrize("seed", range(4))
def test_adapt_accounts_for_every_row(seed, raypan, caplog):
    given = trees.of_tables(seeded_rng("references", seed), Path("in"))
    with caplog.at_level("INFO", "raypan"):
        texts = list(reference(Source(Uri.of("in"))))
    assert len(texts) == 2 * len(_rows_not_named(given, caplog.text))


def test_train_accounts_for_every_row(cluster, store, raypan):
    given = trees.of_tables(seeded_rng("training", 0), Path("in"), size=20, labelled=True)
    places = "data.train=in", "output=out", f"tracking.uri={store}"
    done = raypan("train", "verification/tetragram", *places, "data.split.method=pairs")
    sets = json.loads(Path("out/model/raypan.json").read_text())["about"]["sets"]
    assert sum(each["labels"] for each in sets.values()) == len(_rows_not_named(given, done.err))
