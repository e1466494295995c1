"""A trained model with its task and calibration, and the folder that stores it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from raypan import __version__
from raypan.core import catalog, guards
from raypan.core.calibration import Calibration
from raypan.core.data_profile import DataProfile
from raypan.core.guards import Inspection, reason_for
from raypan.core.metadata import ModelMetadata
from raypan.core.model import REMOTE_CODE, WEIGHTS, Files, Model, Runtime
from raypan.core.scores import NO_ANSWER, Scores
from raypan.core.segmenter import DocumentScores, Segmenter
from raypan.core.task import Task
from raypan.corpus.records import Record
from raypan.storage import stored_file
from raypan.storage.output_folder import Layout, OutputFolder, checksums, matching
from raypan.storage.stored_file import StoredFile
from raypan.storage.uri import Uri, json_bytes
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.notices import AnswerCode, Notice
from raypan.utils.pipeline import chunks
from raypan.utils.rendering import render

FORMAT = 1
MANIFEST = "raypan.json"
CARD = "MODEL_CARD.md"
LAYOUT = Layout(journal=".saving", records=[MANIFEST], alone="the model")

_TEXTS_AT_ONCE = 64


class UntrustedCode(UserError):
    """A model comes with code, and the user has not allowed it to run."""

    @classmethod
    def of(cls, model: object) -> Self:
        return cls(
            f"{model}: comes with its own Python code, which would run with all your rights.",
            "Read that code, and if you trust it, give --trust-remote-code"
            " (in Python, trust_remote_code=True)",
        )


class Manifest(BaseModel):
    task: str
    model: dict[str, Any]
    calibration: Calibration
    files: dict[str, str]  # Each file's checksum.
    about: ModelMetadata


@dataclass(frozen=True)
class Encoded:
    payload: Any
    reasons: list[str | None]
    doubts: np.ndarray | None = None
    sizes: Sequence[int] | int = 1  # How many labels each record has.


@dataclass(frozen=True)
class EncodedTexts:
    """Single texts that are ready to be embedded."""

    inspections: Sequence[Inspection]
    payload: Any  # The model's input for those that can be judged, or None.


@dataclass(frozen=True)
class Embeddings:
    """All that scoring a pair takes of each of some texts."""

    refusals: Sequence[Notice | str | None]
    signs: np.ndarray  # Each text's `Inspection.signs`.
    sketches: Sequence[np.ndarray] | None  # None if the texts are known to share no passages.
    vectors: np.ndarray  # A row for each text that is not refused.
    texts: Sequence[str] = ()  # Only a model that reads two texts together needs them.

    @classmethod
    def of(cls, inspections: Sequence[Inspection], batches: Sequence[np.ndarray]) -> Self:
        """Join some texts' inspections with the batches of their vectors."""
        batches = [each for each in batches if len(each)]
        return cls(
            [each.refusal for each in inspections],
            np.array([each.signs for each in inspections]),
            [each.sketch for each in inspections],
            np.concatenate(batches) if batches else np.empty((0, 0), np.float32),
            [each.text for each in inspections],
        )

    def vectors_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the vectors of these texts, none of which is refused."""
        places = (np.cumsum([each is None for each in self.refusals]) - 1)[rows]
        is_all = np.array_equal(places, np.arange(len(self.vectors)))
        return self.vectors if is_all else self.vectors[places]


@dataclass(frozen=True)
class Predictor:
    """A trained model with its task and its calibration."""

    task: Task
    model: Model
    calibration: Calibration = field(default_factory=Calibration)
    metadata: ModelMetadata = field(default_factory=ModelMetadata)

    @property
    def is_calibrated(self) -> bool:
        return self.calibration != Calibration()

    @property
    def only_ranks(self) -> bool:
        """Return whether it is a published encoder whose scores nothing has turned into odds."""
        return self.model.is_published and not self.is_calibrated

    @property
    def is_guarded(self) -> bool:
        """Return whether its texts are repaired and inspected, and its odds held back."""
        return self.task.is_guarded(self.model, self.is_calibrated)

    @property
    def warnings(self) -> list[Notice]:
        """Return the warnings about the model itself."""
        found = []
        if self.metadata.status != "ok":
            found.append(AnswerCode.TRAINING_FAILED(status=self.metadata.status))
        if not self.is_calibrated:
            found.append(AnswerCode.ONLY_RANKS() if self.only_ranks else AnswerCode.UNCALIBRATED())
        return found

    @property
    def prior(self) -> float:
        """Return the share of yes among the labels that it was calibrated on."""
        is_fitted = self.calibration not in (Calibration(), self.model.own_calibration())
        sets = self.metadata.sets if is_fitted else {}
        names = (name for name in ("recalibration", "calibration", "validation") if name in sets)
        return next((sets[name].positive for name in names), 0.5)

    def inspect(self, text: str, is_repaired: bool = False) -> Inspection:
        """Repair a text unless that was done, and find whether the model can judge it."""
        if not self.is_guarded:
            return Inspection(text, guards.screen(self.model, text))
        repaired = text if is_repaired else self.model.repair(text)
        return guards.inspect(self.model, self.metadata, repaired)

    def encode_texts(self, texts: Sequence[str | Inspection]) -> EncodedTexts:
        """Do the part of `embed` that needs no weights, so that another process can do it."""
        inspections = self._inspections(texts)
        usable = [each.text for each in inspections if not each.refusal]
        embedder = self.model.embedder()
        payload = embedder.encode_texts(usable) if embedder and usable else None
        return EncodedTexts(inspections, payload)

    def embed(self, texts: Sequence[str | Inspection] | EncodedTexts) -> Embeddings:
        """Embed each text once, for `score_pairs`. A text that is inspected already stays as is."""
        batches: Iterable[EncodedTexts]
        if isinstance(texts, EncodedTexts):
            inspections, batches = texts.inspections, [texts]
        else:
            inspections = self._inspections(texts)
            batches = map(self.encode_texts, chunks(inspections, _TEXTS_AT_ONCE))
        embedder = self.model.embedder()
        payloads = (each.payload for each in batches if each.payload is not None)
        return Embeddings.of(inspections, list(map(embedder.embed, payloads)) if embedder else [])

    def score_pairs(self, texts: Embeddings, pairs: np.ndarray, has_band: bool = True) -> Scores:
        """Score each pair of row numbers. A pair's result depends on its two texts alone."""
        sketches = texts.sketches if self.is_guarded else None
        reasons = guards.reasons_for(texts.refusals, sketches, pairs)
        raw, is_judged = np.full(len(pairs), NO_ANSWER), ~reasons.astype(bool)
        if is_judged.any():
            raw[is_judged] = self._compare(texts, pairs[is_judged])
        return self.finish(raw, reasons.tolist(), guards.doubts_for(texts.signs, pairs), has_band)

    def _inspections(self, texts: Sequence[str | Inspection]) -> Sequence[Inspection]:
        return [self.inspect(each) if isinstance(each, str) else each for each in texts]

    def _compare(self, texts: Embeddings, pairs: np.ndarray) -> np.ndarray:
        if embedder := self.model.embedder():
            is_used = np.bincount(pairs.ravel()) > 0
            vectors = texts.vectors_of(np.flatnonzero(is_used))
            return embedder.compare(vectors, (is_used.cumsum() - 1)[pairs])
        records = [Record(None, [texts.texts[row] for row in pair]) for pair in pairs.tolist()]
        encoded = map(self.model.encode, chunks(records, _TEXTS_AT_ONCE))
        return np.concatenate(list(map(self.model.predict, encoded)))

    def encode(self, records: Sequence[Record]) -> Encoded:
        """Inspect the records' texts, and encode those records that the model can judge."""
        rows: dict[str, int] = {}
        places = [[rows.setdefault(text, len(rows)) for text in each.texts] for each in records]
        found, doubts = list(map(self.inspect, rows)), None
        if self.is_guarded:
            pairs, sketches = np.array(places), [each.sketch for each in found]
            reasons = guards.reasons_for([each.refusal for each in found], sketches, pairs).tolist()
            doubts = guards.doubts_for([each.signs for each in found], pairs)
        else:
            reasons = [reason_for([found[n].refusal for n in own]) for own in places]
        others = self.task.screen(self.model, self.metadata.profile, records)
        reasons = [reason or other for reason, other in zip(reasons, others, strict=True)]
        judged = [
            replace(record, texts=[found[n].text for n in own])
            for record, own, reason in zip(records, places, reasons, strict=True)
            if reason is None
        ]
        sizes = [len(own) - 1 for own in places]
        return Encoded(self.model.encode(judged) if judged else None, reasons, doubts, sizes)

    def predict(self, encoded: Encoded, has_band: bool = True) -> Scores:
        if isinstance(self.model, Segmenter):
            return self._with_findings(self.model, encoded)
        is_judged = np.array([reason is None for reason in encoded.reasons])
        raw = self.model.predict(encoded.payload) if is_judged.any() else np.empty(0)
        if not is_judged.all():
            has_value = np.repeat(is_judged, encoded.sizes)
            judged, raw = raw, np.full(len(has_value), NO_ANSWER)
            raw[has_value] = judged
        return self.finish(raw, encoded.reasons, encoded.doubts, has_band)

    def _with_findings(self, model: Segmenter, encoded: Encoded) -> DocumentScores:
        found = [model.find(each.texts) for each in encoded.payload]
        values = self.calibration.apply(np.concatenate([each.values for each in found]))
        reasons = [each.reason for each in found]
        return DocumentScores(values, reasons, self.calibration.threshold, findings=found)

    def score(self, records: Sequence[Record]) -> Scores:
        return self.predict(self.encode(records)) if records else Scores(np.empty(0), [])

    def finish(
        self,
        raw: np.ndarray,
        reasons: Sequence[str | None],
        doubts: np.ndarray | None = None,
        has_band: bool = True,
    ) -> Scores:
        """Turn the model's probabilities, before any band, into its answers."""
        calibration = self.calibration.model_copy(update=None if has_band else {"band": None})
        return self.task.finish(self.model, calibration, self.prior, raw, reasons, doubts)

    def on(self, runtime: Runtime) -> Self:
        return replace(self, model=self.model.on(runtime))

    def without_weights(self) -> Self:
        return replace(self, model=self.model.without_weights())

    def uncalibrated(self) -> Self:
        """Return the predictor without its calibration, and without the doubts that rest on it."""
        metadata = self.metadata.replace(profile=DataProfile())
        return replace(self, calibration=Calibration(), metadata=metadata)

    def manifest(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "raypan": __version__,
            "task": self.task.name,
            "model": self.model.settings.model_dump(mode="json"),
            "calibration": self.calibration.model_dump(mode="json"),
            "files": checksums(self.model.files),
            "about": self.metadata.stored(),
        }

    def fingerprint(self) -> str:
        """Return a hash of the model and its calibration."""
        manifest = self.manifest()
        deciding = {key: manifest[key] for key in ("task", "model", "calibration", "files")}
        return digest_of(json.dumps(deciding, sort_keys=True))

    def card(self) -> str:
        """Render the model card. All that it says comes from the manifest."""
        return render(
            "core/card.md", **self.manifest() | {"about": self.metadata, "task": self.task}
        )

    def files(self) -> Files:
        """Return the model folder's files.

        The manifest, which does not list the card, comes last: a folder without it is not a model.
        """
        card, manifest = self.card().encode(), json_bytes(self.manifest())
        return {**self.model.files, CARD: card, MANIFEST: manifest}

    def save(self, folder: Uri) -> None:
        """Write the model into a new folder, or finish one that an earlier call began."""
        files, output = self.files(), OutputFolder(folder, LAYOUT)
        vouched = checksums({name: files[name] for name in files if name != CARD})
        if matching(folder, vouched) != vouched:
            output.replace(files)
        output.close()

    @classmethod
    def from_files(cls, files: Files) -> Self:
        manifest = Manifest.model_validate(json.loads(files[MANIFEST]))
        task = catalog.task(manifest.task)
        kind = catalog.model(task.name, str(manifest.model.get("name")))
        own = {name: files[name] for name in manifest.files if name in files}
        model = kind.class_for(own)(kind.Settings.model_validate(manifest.model), own)
        return cls(task, model, manifest.calibration, manifest.about)

    @classmethod
    def load(cls, folder: Uri, stored: bool = False, trust_remote_code: bool = False) -> Self:
        """Load a model folder, and check its files.

        With `stored`, the weights are left where they are, to be copied on. Code in the folder, or
        in a member's, needs `trust_remote_code` each time: nothing that is stored can grant that.
        """
        file = folder.existing() / MANIFEST
        if not file.exists():
            inner = (folder / "model" / MANIFEST).exists()
            hint = f" Did you mean {folder / 'model'}?" if inner else ""
            raise UserError(f"{folder}: not a model folder: it has no {MANIFEST}.{hint}")
        manifest = file.read_json()
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise UserError(f"{file}: not in model format {FORMAT}; it may need a newer raypan")
        files: dict[str, Any] = {MANIFEST: file.read()}
        try:
            for name, checksum in Manifest.model_validate(manifest).files.items():
                if name.startswith("/") or ".." in name.split("/"):
                    raise UserError(f"{file}: damaged: {name} is outside the model folder")
                if REMOTE_CODE in name.split("/") and not trust_remote_code:
                    raise UntrustedCode.of(folder)
                own = (folder / name).existing()
                files[name] = StoredFile.at(own) if stored and name == WEIGHTS else own.read()
                if stored_file.checksum(files[name]) != checksum:
                    raise UserError(f"{folder / name}: damaged: it does not match its checksum")
            return cls.from_files(files)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            raise UserError(f"{file}: damaged: {key}: {problem['msg']}") from None
