"""Writes `format-2.tar.xz`. Run it with commit a90a3a6 installed, in an empty folder.

Never run it with later code. The ledger records the folder, which was /tmp/example.
The texts come from `tests.corpora`, which makes them up.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from tests import corpora

RAYPAN = [sys.executable, "-m", "raypan"]
NET = [
    *("verification/ngram-net", "model.vocabulary=400", "model.dimensions=8", "model.hidden=16"),
    *("model.keyword_dimensions=16", "data.train=train.jsonl", "data.validation=validation"),
    *("data.pairs=64", "train.batch_size=8", "train.max_steps=4", "train.validate_every=2"),
    *("train.checkpoint_every=2", "train.keep_checkpoints=9", "train.workers=1", "train.threads=1"),
]
SEARCH = "nightly", "-m", "net", "--known", "known", "-i", "inbox", "--top", "3", "--settle", "0"
STORED = (
    "train.jsonl validation test reference.jsonl mixed.txt known inbox tuesday.jsonl net"
    " unfinished last-weights.safetensors registered segmenter leads expected.json"
)


def raypan(*arguments):
    return subprocess.run([*RAYPAN, *arguments], check=True, stdout=subprocess.PIPE).stdout


def write_accounts(file, prefix, writers, piece):
    texts = {f"{prefix}-{n}": corpora.prose(n, piece, 120) for n in writers}
    rows = [{"id": f"{name}/{piece}", "author": name, "text": texts[name]} for name in texts]
    corpora.write_jsonl(Path(file), rows)


def write_inputs():
    corpora.write_authored(Path("train.jsonl"), range(16), pieces=2, words=120)
    corpora.write_pairs(Path("validation"), 70, range(20, 28), pieces=2, words=120)
    corpora.write_pairs(Path("test"), 8, range(30, 36), pieces=2, words=120)
    reference = [{"text": corpora.prose(writer, 0, 400)} for writer in range(40, 60)]
    corpora.write_jsonl(Path("reference.jsonl"), reference)
    paragraphs = [corpora.prose(writer, n, 100) for writer in (60, 61) for n in range(4)]
    Path("mixed.txt").write_text("\n".join(paragraphs))
    write_accounts("known/accounts.jsonl", "known", range(70, 94), 0)
    write_accounts("inbox/monday.jsonl", "new", range(70, 74), 1)
    write_accounts("tuesday.jsonl", "new", range(73, 76), 2)


def train_net():
    """Train an `ngram-net`, and keep the run as it stood at its second step."""
    with subprocess.Popen([*RAYPAN, "train", *NET, "output=run"]) as job:
        while job.poll() is None and not Path("run/unfinished.json").exists():
            time.sleep(0.05)
        Path("unfinished").mkdir()
        shutil.copy("run/unfinished.json", "unfinished")
    (second,) = Path("run/checkpoints").glob("step-00000002-*")
    shutil.copytree(second, Path("unfinished/checkpoints", second.name))
    (last,) = Path("run/checkpoints").glob("step-00000004-*")
    shutil.copy(last / "weights-0000.safetensors", "last-weights.safetensors")
    shutil.copytree("run/model", "net")
    # The copy of raypan's code is large, and is imported only where raypan is not installed.
    (logged,) = Path().rglob("MLmodel")
    shutil.copytree(logged.parent, "registered", ignore=shutil.ignore_patterns("raypan.zip"))


def results():
    """Store an adapted `intrinsic` and one night's search, and return what the release gives."""
    import pyarrow.dataset

    import raypan as package

    pairs = [each["pair"] for each in corpora.read_jsonl("test/pairs.jsonl")]
    net = package.load("net")
    raypan("adapt", "-m", "intrinsic", "-i", "reference.jsonl", "-o", "segmenter")
    raypan(*SEARCH, "-o", "leads", "--date", "2026-01-05", "--local")
    shutil.copytree("leads", "later")
    shutil.copy("tuesday.jsonl", "inbox")
    raypan(*SEARCH, "-o", "later", "--date", "2026-01-06", "--local")
    Path("inbox/tuesday.jsonl").unlink()
    matches = pyarrow.dataset.dataset("later", partitioning="hive").to_table()
    return {
        "scores": net.score(pairs),
        "vectors": net.embed(pairs[0]).tolist(),
        "segment": json.loads(raypan("segment", "-m", "segmenter", "mixed.txt", "--json")),
        "matches": matches.to_pylist(),
    }


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    write_inputs()
    train_net()
    Path("expected.json").write_text(json.dumps(results(), indent=1) + "\n")
    with tarfile.open(Path(__file__).with_name("format-2.tar.xz"), "w:xz") as archive:
        for name in STORED.split():
            archive.add(name, filter=anonymous)
