"""Writes `format-1/`. Run it with the release installed, in an empty folder: never with later code.

The texts come from `tests.corpora`, which makes them up.
"""

import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests import backbones, corpora

RAYPAN = [sys.executable, "-m", "raypan"]
SIAMESE = [
    *("verification/siamese", "model.backbone=backbone", "model.max_tokens=32", "model.windows=2"),
    *("data.train=train.jsonl", "data.validation=validation", "train.max_steps=4"),
    *("train.batch_size=4", "train.learning_rate=1e-3", "train.checkpoint_every=2"),
    *("train.keep_checkpoints=9", "train.workers=1", "train.threads=1"),
]


def raypan(*arguments):
    return subprocess.run([*RAYPAN, *arguments], check=True, stdout=subprocess.PIPE).stdout


def write_inputs():
    corpora.write_authored(Path("train.jsonl"), range(16), pieces=2, words=120)
    corpora.write_pairs(Path("validation"), 70, range(20, 28), pieces=2, words=120)
    pairs = corpora.read_jsonl(
        corpora.write_pairs(Path("test"), 8, range(30, 36), 2, 120) / "pairs.jsonl"
    )
    Path("inbox").mkdir()
    with open("inbox/monday.csv", "w", newline="") as file:
        rows = [[each["id"], *each["pair"]] for each in pairs[:5]]
        csv.writer(file, lineterminator="\n").writerows([["id", "text1", "text2"], *rows])
    for name, text in zip(("a.txt", "b.txt"), pairs[0]["pair"], strict=True):
        Path(name).write_text(text)
    small = {"hidden_size": 8, "num_hidden_layers": 1, "intermediate_size": 16}
    backbones.tiny("bert", Path("backbone"), max_position_embeddings=32, **small)


def train_models():
    data = "data.train=train.jsonl", "data.validation=validation"
    raypan("train", "verification/stylometric", *data, "output=runs/stylometric")
    members = "model.members=[runs/stylometric/model,verification/tetragram]"
    data = "data.train=validation", "data.validation=validation", "model.holdout=0.5"
    raypan("train", "verification/fusion", members, *data, "output=runs/fusion")
    with subprocess.Popen([*RAYPAN, "train", *SIAMESE, "output=runs/siamese"]) as job:
        while job.poll() is None and not Path("runs/siamese/unfinished.json").exists():
            time.sleep(0.05)
        Path("unfinished").mkdir()
        shutil.copy("runs/siamese/unfinished.json", "unfinished")
    (second,) = Path("runs/siamese/checkpoints").glob("step-00000002-*")
    shutil.copytree(second, Path("unfinished/checkpoints", second.name))
    for name in "stylometric", "fusion", "siamese":
        shutil.copytree(f"runs/{name}/model", f"models/{name}")


def use_models():
    model, expected = ("-m", "models/stylometric"), {"siamese settings": SIAMESE, "scores": {}}
    raypan("prepare", "-i", "test", "-o", "prepared", "--local")
    for form in "pan", "csv", "parquet":
        raypan("score", *model, "-i", "test", "-o", f"answers/{form}", "--format", form, "--local")
    night = "--date", "2026-01-05", "--settle", "0", "--local"
    raypan("nightly", *model, "-i", "inbox", "-o", "nightly", *night)
    for name in "stylometric", "fusion", "siamese":
        raypan("score", "-m", f"models/{name}", "-i", "test", "-o", f"runs/of-{name}", "--local")
        answers = corpora.read_jsonl(f"runs/of-{name}/answers.jsonl")
        expected["scores"][name] = [each["value"] for each in answers]
    expected["compare"] = json.loads(raypan("compare", *model, "a.txt", "b.txt", "--json"))
    evaluated = raypan("evaluate", "-i", "test", "-a", "answers/pan", "--json")
    expected["evaluate"] = json.loads(evaluated)
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    write_inputs()
    train_models()
    use_models()
