"""`python -m scripts.train_default_model CORPUS` trains the default model again, in its place."""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from raypan.cli import main
from raypan.core.catalog import DEFAULT_MODEL
from raypan.core.predictor import Predictor
from raypan.utils.storage.uri import Uri

parser = ArgumentParser("python -m scripts.train_default_model")
parser.add_argument("corpus", type=Path, help="a folder with train, validation and test")
corpus = parser.parse_args().corpus

with TemporaryDirectory(prefix="raypan-") as scratch:
    data = [f"data.{name}={corpus / name}" for name in ("train", "validation", "test")]
    places = f"output={scratch}/run", f"tracking.uri=sqlite:///{scratch}/mlflow.db"
    if status := main(["train", "verification/stylometric", *data, *places]):
        raise SystemExit(status)
    trained = Predictor.load(Uri.of(f"{scratch}/run/model"))

about = {key: value for key, value in trained.about.items() if key not in ("run", "settings")}
replace(trained, about=about).save(Uri.of(DEFAULT_MODEL))
print(f"Default model: {DEFAULT_MODEL}")
