"""This Longformer prepares its text for real, and then waits in place of running a network."""

import time
from pathlib import Path

import numpy as np

from raypan.core import catalog
from raypan.core.predictor import Predictor
from raypan.corpus.corpus import Corpus
from raypan.nn.batching import Example
from raypan.storage.uri import Uri
from raypan.tasks.verification.models.longformer import LongformerSettings, LongformerVerifier

_NAME = "fixed-time"


class FixedTimeSettings(LongformerSettings):
    seconds_a_pair: float = 0
    calls: str = ""
    """A file that gets a line for each call: when it began, and when it ended."""


class FixedTime(LongformerVerifier):
    Settings = FixedTimeSettings

    def predict(self, encoded: list[Example]) -> np.ndarray:
        began = time.time()
        time.sleep(len(encoded) * self.settings.seconds_a_pair)
        with open(self.settings.calls, "a") as calls:
            print(began, time.time(), file=calls)
        return np.full(len(encoded), 0.75)


def install(site: Path) -> Path:
    """Offer the model as a package does, in a folder for PYTHONPATH."""
    (info := site / "simulated-1.dist-info").mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Name: simulated\nVersion: 1\n")
    entry = f"verification/{_NAME} = {__name__}:FixedTime"
    (info / "entry_points.txt").write_text(f"[{catalog.ENTRY_POINTS}]\n{entry}\n")
    return site


def save(folder: Path, backbone: str, corpus: Corpus, seconds_a_pair: float, calls: Path) -> Path:
    settings = FixedTimeSettings(
        name=_NAME, backbone=backbone, seconds_a_pair=seconds_a_pair, calls=str(calls)
    )
    model = FixedTime(settings, FixedTime.start(settings, corpus)[0])
    Predictor(catalog.task("verification"), model).save(Uri.of(folder))
    return folder
