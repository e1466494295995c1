"""`python -m scripts.train_default_model DATA` trains the default model again, in its place.

DATA has `gutenberg`, `authors` and `genres`. A run that was stopped goes on from its checkpoint.
"""

import json
import shutil
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

from raypan import cli
from raypan.core.catalog import DEFAULT_MODEL
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
from scripts import default_corpus

SETTINGS = (
    "model.pretrained=false",
    "model.replay=15",
    "data.pairs=2000",  # They are only audited. The episodes draw their own.
    "train.learning_rate=8e-3",
    "train.warmup=0.03",
    "train.max_steps=4500",
    "train.threads=1",
    "train.log_every=100",
)


def main() -> None:
    parser = ArgumentParser("python -m scripts.train_default_model")
    parser.add_argument("data", type=Path)
    parser.add_argument("settings", nargs="*", help="more settings, as for raypan train")
    parser.add_argument("--work", type=Path, default=Path("runs/default-model"))
    parser.add_argument(
        "--without",
        nargs="+",
        default=[],
        help="corpora to leave out; the model then stays in --work",
    )
    arguments = parser.parse_args()
    work, books = arguments.work.resolve(), arguments.data.resolve() / "gutenberg"

    table = work / "open-corpora" / "texts.jsonl"
    table.parent.mkdir(parents=True, exist_ok=True)
    with table.open("w") as file:
        for row in default_corpus.texts(arguments.data, arguments.without):
            print(json.dumps(row), file=file)

    data = (
        f"data.train={table}",
        *(f"data.{name}={books / name}" for name in ("validation", "test")),
    )
    places = f"output={work}/run", f"tracking.uri=sqlite:///{work}/mlflow.db"
    if status := cli.main(
        ["train", "verification/evidence", *data, *places, *SETTINGS, *arguments.settings]
    ):
        raise SystemExit(status)

    if not arguments.without:
        trained = Predictor.load(Uri.of(work / "run" / "model"))
        metadata = trained.metadata.replace(run=None, settings=None)
        shutil.rmtree(DEFAULT_MODEL)
        replace(trained, metadata=metadata).save(Uri.of(DEFAULT_MODEL))
        print(f"Default model: {DEFAULT_MODEL}")


if __name__ == "__main__":
    main()
