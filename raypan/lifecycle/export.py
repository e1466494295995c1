"""The job that writes a model for another library, once that library gives raypan's outputs."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from raypan import __version__
from raypan.core.predictor import Predictor
from raypan.core.scores import logit
from raypan.corpus.records import Record
from raypan.nn.export import FORMATS
from raypan.nn.portable import PLAIN, Exportable, Portable
from raypan.nn.published import quietly
from raypan.storage.lock import locked
from raypan.storage.output_folder import (
    Checksums,
    Layout,
    OutputFolder,
    checksums,
    matching,
    present,
)
from raypan.storage.stored_file import Content, StoredFile
from raypan.storage.uri import Uri, json_bytes
from raypan.tracking.loader import load_model
from raypan.utils.errors import UserError
from raypan.utils.redaction import masked
from raypan.utils.rendering import render

MANIFEST = "raypan-export.json"

_ONNX_LIBRARIES = "onnx", "onnxscript", "onnxruntime"
_TOLERANCE = 1e-3
# Of different lengths, so that they are padded, and short enough for any window.
_PROBES = "We’re “late”, again", "No.", "It was - so"  # noqa: RUF001


def _earlier_export(folder: Uri) -> Checksums:
    listed = (folder / MANIFEST).json_object().get("files")
    return (
        matching(folder, listed) | present(folder, [MANIFEST]) if isinstance(listed, dict) else {}
    )


LAYOUT = Layout(".exporting", [MANIFEST], _earlier_export, alone="the export")


def export(
    model: str,
    out: Uri,
    form: str,
    tracking_uri: str | None = None,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Export a model, in place of any earlier export, and return the folder's manifest."""
    if form == "onnx" and not all(map(find_spec, _ONNX_LIBRARIES)):
        raise UserError("--format onnx needs more libraries: pip install 'raypan[export]'")
    output = OutputFolder(out, LAYOUT)
    output.check()
    predictor, version = load_model(model, tracking_uri, trust_remote_code)
    with TemporaryDirectory(prefix="raypan-") as scratch, quietly():
        parts = _portable(predictor, model, form)
        FORMATS[form].write(parts, Path(scratch))
        manifest = {
            "raypan": __version__,
            "format": form,
            "model": masked(version),
            "fingerprint": predictor.fingerprint(),
            "largest_difference": _difference(predictor, parts, form, Path(scratch)),
            "stays_behind": [*parts.stays_behind, *_stays_behind(predictor)],
        }
        written = Uri.of(scratch)
        files: dict[str, Content] = {
            name: StoredFile.at(written / name) for name in written.files(recursive=True)
        }
        files["README.md"] = render("lifecycle/export.md", **manifest, parts=parts).encode()
        manifest["files"] = checksums(files)
        with locked(out):
            output.replace(files | {MANIFEST: json_bytes(manifest)})
            output.close()
    return manifest


def _portable(predictor: Predictor, name: str, form: str) -> Portable:
    model = predictor.model
    if isinstance(model, Exportable):
        return model.portable()
    if model.is_published:
        raise UserError(
            f"{name}: has code or parts that only sentence-transformers runs, so it cannot be"
            f" exported. Use {predictor.metadata.published} itself"
        )
    raise UserError(
        f"{name}: the {model.settings.name} model is more than a transformer with a pooling or a"
        f" classifier, so {form} cannot hold it.",
        "Only siamese, nli and published encoders can be exported."
        " To serve any model, use `raypan register`, or raypan.load in Python",
    )


def _difference(predictor: Predictor, parts: Portable, form: str, folder: Path) -> float:
    """Run the written model in its library, and refuse it unless it gives raypan's outputs."""
    model = predictor.model.on(PLAIN)
    inputs: Sequence[Any] = _PROBES
    if embedder := model.embedder():
        ours = embedder.embed(embedder.encode_texts(inputs))
    else:
        inputs = [("No.", "So"), ("It", "a"), ("I was", "in it")]
        ours = logit(model.predict(model.encode([Record(None, pair) for pair in inputs])))[:, None]
    difference = float(np.abs(FORMATS[form].run(parts, folder, inputs) - ours).max())
    if not difference <= _TOLERANCE:
        raise UserError(
            f"nothing was exported: in {form}, the model's outputs would differ from raypan's by"
            f" {difference:.2g}"
        )
    return difference


def _stays_behind(predictor: Predictor) -> list[str]:
    found = []
    if predictor.is_guarded:
        found += [
            "the text repairs, such as of HTML, mail quotes and wrong encodings",
            "the guards, which refuse unusable texts and shared passages, and doubt unusual texts",
        ]
    if predictor.model.embedder():
        return [*found, "the calibration: it gives vectors, and their cosine is no probability"]
    fitted = predictor.calibration
    return [
        *found,
        f"the calibration: raypan's probability is sigmoid({fitted.slope:.6g} * logit"
        f" + {fitted.intercept:.6g}), and above {fitted.threshold:.6g} it is a change",
    ]
