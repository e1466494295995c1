"""A trained model with its task and calibration, and the folder that stores it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from raypan import __version__, catalog
from raypan.calibration import Calibration
from raypan.corpus.records import Record
from raypan.errors import UserError
from raypan.model import NO_ANSWER, Files, Model, Runtime
from raypan.seeds import digest_of, key_of
from raypan.storage import Uri
from raypan.task import Scores, Task

FORMAT = 1
MANIFEST = "raypan.json"
CARD = "MODEL_CARD.md"


class Manifest(BaseModel):
    task: str
    model: dict[str, Any]
    calibration: Calibration
    files: dict[str, str]  # Each file's checksum.
    about: dict[str, Any]


@dataclass(frozen=True)
class Encoded:
    payload: Any
    reasons: list[str | None]


@dataclass(frozen=True)
class Predictor:
    task: Task
    model: Model
    calibration: Calibration = field(default_factory=Calibration)
    about: Mapping[str, Any] = field(default_factory=dict)  # How it was trained, and how it did.

    @property
    def is_calibrated(self) -> bool:
        return self.calibration != Calibration()

    def encode(self, records: Sequence[Record]) -> Encoded:
        texts = {text for record in records for text in record.texts}
        faults = {text: self.model.screen(text) for text in texts}
        reasons = [reason_for([faults[text] for text in record.texts]) for record in records]
        return Encoded(self.model.encode(records), reasons)

    def predict(self, encoded: Encoded) -> Scores:
        return self.finish(self.model.predict(encoded.payload), encoded.reasons)

    def score(self, records: Sequence[Record]) -> Scores:
        return self.predict(self.encode(records)) if records else Scores(np.empty(0), [])

    def finish(self, raw: np.ndarray, reasons: Sequence[str | None]) -> Scores:
        if any(reasons):
            raw = np.where([reason is not None for reason in reasons], NO_ANSWER, raw)
        return Scores(self.calibration.apply(raw), reasons, self.calibration.threshold)

    def on(self, runtime: Runtime) -> Self:
        return replace(self, model=self.model.on(runtime))

    def without_weights(self) -> Self:
        return replace(self, model=self.model.without_weights())

    def uncalibrated(self) -> Self:
        return replace(self, calibration=Calibration())

    def manifest(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "raypan": __version__,
            "task": self.task.name,
            "model": self.model.settings.model_dump(mode="json"),
            "calibration": self.calibration.model_dump(mode="json"),
            "files": {name: f"{key_of(data):016x}" for name, data in self.model.files.items()},
            "about": self.about,
        }

    def fingerprint(self) -> str:
        """Of everything that decides a score."""
        manifest = self.manifest()
        deciding = {key: manifest[key] for key in ("task", "model", "calibration", "files")}
        return digest_of(json.dumps(deciding, sort_keys=True))

    def files(self) -> Files:
        """The manifest comes last: a folder without it is not a model. It omits the card."""
        from raypan.reports.card import card

        manifest = self.manifest()
        text = json.dumps(manifest, indent=2, allow_nan=False)
        return {**self.model.files, CARD: card(manifest), MANIFEST: f"{text}\n".encode()}

    def save(self, folder: Uri) -> None:
        (folder / MANIFEST).remove()
        for name, content in self.files().items():
            (folder / name).write(content)

    @classmethod
    def from_files(cls, files: Files) -> Self:
        manifest = Manifest.model_validate(json.loads(files[MANIFEST]))
        task = catalog.task(manifest.task)
        kind = catalog.model(task.name, str(manifest.model.get("name")))
        own = {name: files[name] for name in manifest.files if name in files}
        model = kind(kind.Settings.model_validate(manifest.model), own)
        return cls(task, model, manifest.calibration, manifest.about)

    @classmethod
    def load(cls, folder: Uri) -> Self:
        file = folder.existing() / MANIFEST
        if not file.exists():
            inner = (folder / "model" / MANIFEST).exists()
            hint = f" Did you mean {folder / 'model'}?" if inner else ""
            raise UserError(f"{folder}: not a model folder: it has no {MANIFEST}.{hint}")
        manifest = file.read_json()
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise UserError(f"{file}: not in model format {FORMAT}; it may need a newer raypan")
        files = {MANIFEST: file.read()}
        try:
            for name, checksum in Manifest.model_validate(manifest).files.items():
                if name.startswith("/") or ".." in name.split("/"):
                    raise UserError(f"{file}: damaged: {name} is outside the model folder")
                files[name] = (folder / name).existing().read()
                if f"{key_of(files[name]):016x}" != checksum:
                    raise UserError(f"{folder / name}: damaged: it does not match its checksum")
            return cls.from_files(files)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            raise UserError(f"{file}: damaged: {key}: {problem['msg']}") from None


def reason_for(faults: Sequence[str | None]) -> str | None:
    return next((f"text {n} {fault}" for n, fault in enumerate(faults, 1) if fault), None)
