"""Over generated folder trees, no command costs a user a file, and none loses a row."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pyarrow.dataset
import pytest

from raypan.cli import main
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.tasks.verification.formats.reference import reference_texts
from raypan.utils.hashing import seeded_rng
from tests import corpora, trained, trees

pytestmark = pytest.mark.slow

_WORK = (".scoring/input/mine.csv", ".scoring/withdrawn.json", ".scoring/1/a", ".work-mine/a")
_ANSWERS = ("_manifest.json", "_rejects.jsonl", "answers.csv", "answers.jsonl", *_WORK)
_SOLUTIONS = ("_manifest.json", "solution-problem-1.json", "solution-problem-99.json", *_WORK)
_MATCHES = ("matches.csv", "_manifest.json", "_left_out.jsonl", "_rejects.jsonl", *_WORK)
_NIGHTS = ("_nightly/seen/a", "_nightly/ledger/00000001.json", "_rejects/a", "date=2026-01-01/a")
_BATCHES = tuple(f"date=2026-01-01/batch-0000000{n}.parquet" for n in (1, 2))
_CORPUS = ("_corpus.json", "index.parquet", "records/a", "texts/a.txt", ".preparing", ".mine")
_MODEL = ("raypan.json", "MODEL_CARD.md", "notes.txt", ".mine", ".work-mine/a")
_RUN = (
    *("metrics.json", "settings.json", "split.json", "unfinished.json", "pages/test.html"),
    *("model/raypan.json", "model/notes/a.txt", "model/.mine.draft", "pages/mine.html", ".owner"),
    "_written.json",
    *("checkpoints/step-by-step/a", "checkpoints/step-00000001-abcdef/a", ".training-mine/a"),
)
_PAGES = ("page.html", "index.html", "in/first.csv")

# For each command that writes: its line, the names that it writes or clears, and how many trees.
# It must refuse a user's file under the first name.
COMMANDS = {
    "score": ("score -m VERIFIER -i IN -o OUT --format csv --local", _ANSWERS, 24),
    "score-pan": ("score -m SEGMENTER -i DOCUMENTS -o OUT --local", _SOLUTIONS, 24),
    "nightly": (
        "nightly -m VERIFIER -i IN -o OUT --local --settle 0 --date DATE --tracking-uri STORE",
        (*_BATCHES, *_NIGHTS, *_WORK),
        10,
    ),
    "search": ("search -i ACCOUNTS -o OUT --format csv --local", _MATCHES, 6),
    "embed": ("embed -i ACCOUNTS -o OUT --local", ("vectors.parquet", *_MATCHES[1:]), 4),
    "prepare": ("prepare -i IN -o OUT --local", _CORPUS, 16),
    "calibrate": ("calibrate -m VERIFIER -i IN -o OUT --local", _MODEL, 8),
    "adapt": ("adapt -i IN -o OUT", _MODEL, 4),
    "compare": ("compare -m VERIFIER TEXT TEXT --html PAGE", _PAGES, 6),
    "compare-folder": ("compare -m VERIFIER DOCUMENTS TEXT --html PAGE", _PAGES, 4),
    "group": ("group -m VERIFIER DOCUMENTS --html PAGE", _PAGES, 4),
    "segment": ("segment -m SEGMENTER TEXT --html PAGE", _PAGES, 6),
    "evaluate": ("evaluate -i IN -a ANSWERS --html PAGE", _PAGES, 4),
    "train": (
        "train style-change/random data.train=DOCUMENTS output=OUT overwrite=true"
        " tracking.uri=STORE",
        _RUN,
        6,
    ),
    "sweep": (
        "sweep GRID data.train=DOCUMENTS output=OUT tracking.uri=STORE",
        ("sweep.json", *(f"cells/seed-0/{name}" for name in _RUN)),
        2,
    ),
}
_ON_RAY = ("train", "sweep")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "mlflow.db"


@pytest.mark.parametrize("command", [name for name in COMMANDS if name not in _ON_RAY])
def test_a_users_files_are_the_same_afterwards(command, tetragram, store, raypan, capsys):
    _check_files(command, tetragram, store, capsys)


@pytest.mark.parametrize("command", _ON_RAY)
def test_training_leaves_a_users_files_the_same(command, cluster, tetragram, store, raypan, capsys):
    _check_files(command, tetragram, store, capsys)


def _check_files(command, verifier, store, capsys):
    line, names, count = COMMANDS[command]
    statuses = set()
    for seed in range(count):
        rng, root = seeded_rng("files", command, seed), Path(f"tree-{seed}").absolute()
        out, places = _tree(rng, root)
        places |= {"VERIFIER": verifier, "SEGMENTER": trained.segmenter(), "STORE": store}
        places["OUT"] = out if seed else root / "new"
        places |= {"PAGE": places["OUT"] / "page.html", "DATE": "2026-01-01"}
        words = (word.rpartition("=") for word in line.split())
        arguments = [f"{key}{mark}{places.get(value, value)}" for key, mark, value in words]
        theirs = trees.files_in(root)
        before = trees.contents(theirs)
        if seed % 4 == 0:  # Earlier results of raypan's are there too.
            statuses.add(main(arguments))
            assert trees.contents(theirs) == before, seed
            theirs.append(trees.write(root / "in/more.csv", trees.pairs("more", 2, labelled=True)))
            shutil.copy(places["DOCUMENTS"] / "problem-1.txt", places["DOCUMENTS"] / "copy.txt")
        targets = places["TEXT"], root / "in/first.csv"
        theirs += trees.plant(rng, places["OUT"], names[:1] if seed == 1 else names, targets)
        before = trees.contents(theirs)
        capsys.readouterr()
        statuses.add(status := main(arguments))
        assert trees.contents(theirs) == before, seed
        assert not status or str(root) in capsys.readouterr().err.rpartition("Error: ")[2], seed
    assert statuses == {0, 1}


def _tree(rng, root):
    """The inputs of every command, and an output that may overlap them, through a link too."""
    rows = trees.pairs("a", 70, labelled=True)
    trees.write(root / "in/first.csv", rows[:64])
    trees.write(root / "in" / trees.pick(rng, ("answers.csv", "b.csv", "c/d.jsonl")), rows[64:])
    documents = corpora.write_documents(root / "documents", 24, words=8)
    answers = [{"id": row["id"], "value": 0.7} for row in rows]
    places = {
        "IN": root / "in",
        "DOCUMENTS": documents,
        "TEXT": trees.write(root / "a.txt", "\n\n".join(corpora.prose(n, 0) for n in range(3))),
        "ACCOUNTS": trees.write(root / "p.csv", [{"text": corpora.prose(n, 0)} for n in (1, 2)]),
        "ANSWERS": trees.write(root / "given/answers.jsonl", answers),
        "GRID": trees.write(root / "grid.yaml", "recipe: style-change/random\nseeds: [0]\n"),
    }
    out = root / trees.pick(rng, ("out", "out", "in", "in/out", "documents", "documents/out", "."))
    if rng.random() < 0.3:
        out.mkdir(exist_ok=True)
        (root / "link").symlink_to(out)
        out = root / "link"
    return out, places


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
        texts = list(reference_texts(Source(Uri.of("in"))))
    assert len(texts) == 2 * len(_rows_not_named(given, caplog.text))


def test_train_accounts_for_every_row(cluster, store, raypan):
    given = trees.of_tables(seeded_rng("training", 0), Path("in"), size=20, labelled=True)
    places = "data.train=in", "output=out", f"tracking.uri={store}"
    done = raypan("train", "verification/tetragram", *places, "data.split.method=pairs")
    sets = json.loads(Path("out/model/raypan.json").read_text())["about"]["sets"]
    assert sum(each["labels"] for each in sets.values()) == len(_rows_not_named(given, done.err))
