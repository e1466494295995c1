"""Every command that writes, with inputs for it."""

from tests import corpora, published, trained, trees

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
    "nightly-search": (
        "nightly -m VERIFIER --known KNOWN -i POSTS -o OUT --local --settle 0 --date DATE"
        " --tracking-uri STORE",
        ("_current.parquet", "_nightly/state/00000001-mine/a.rows", "_nightly/vectors/a", *_NIGHTS),
        3,
    ),
    "export": (
        "export -m ENCODER -o OUT --format sentence-transformers",
        (
            *("raypan-export.json", "README.md", "config.json", "1_Pooling/config.json"),
            *(".exporting", ".mine"),
        ),
        4,
    ),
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
ON_RAY = ("train", "sweep")


def tree(rng, root):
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
        "KNOWN": trees.write(root / "k.csv", [{"text": corpora.prose(n, 1)} for n in (1, 2)]),
        "POSTS": trees.write(root / "posts/a.csv", [{"text": corpora.prose(1, 2)}]).parent,
        "ANSWERS": trees.write(root / "given/answers.jsonl", answers),
        "GRID": trees.write(root / "grid.yaml", "recipe: style-change/random\nseeds: [0]\n"),
    }
    out = root / trees.pick(rng, ("out", "out", "in", "in/out", "documents", "documents/out", "."))
    if rng.random() < 0.3:
        out.mkdir(exist_ok=True)
        (root / "link").symlink_to(out)
        out = root / "link"
    return out, places


def arguments(command, places, out, verifier, store):
    places = places | {"VERIFIER": verifier, "SEGMENTER": trained.segmenter(), "STORE": store}
    places |= {"OUT": out, "PAGE": out / "page.html", "DATE": "2026-01-01"}
    places |= {"ENCODER": published.usual_folder()} if command == "export" else {}
    words = (word.rpartition("=") for word in COMMANDS[command][0].split())
    return [f"{key}{mark}{places.get(value, value)}" for key, mark, value in words]
