"""A vector of length 1 for each text, without the work that only scoring a pair needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raypan.core import guards
from raypan.core.guards import Inspection
from raypan.core.model import Embedder
from raypan.core.predictor import EncodedTexts, Predictor
from raypan.text.traits import refuse_table
from raypan.utils.errors import UserError

TEXTS_AT_ONCE = 128
NO_FEATURES = "has nothing that the model counts"

_ANY_TEXT = "Any text will do, since all the vectors of a model have one length."


class TextVectors(NamedTuple):
    """Some texts' vectors. One that the model cannot use has a row of NaN, and a reason."""

    rows: np.ndarray
    reasons: list[str | None]  # Each is worded to follow the text's name.


def embedder_of(predictor: Predictor) -> Embedder:
    """Return the model's embedder, or refuse a model that has none."""
    model = predictor.model
    if embedder := model.embedder():
        return embedder
    raise UserError(
        f"a {model.settings.name} model reads whole {predictor.task.unit},"
        " and gives no vector for a text."
        " Use a verifier that embeds each text alone, such as the default one or ngram-net"
    )


def text_vectors(predictor: Predictor, texts: Sequence[str]) -> TextVectors:
    """Embed the texts in this process, a batch at a time."""
    model, rows, reasons = embedder_of(predictor), None, list[str | None]()
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        found = [screened(predictor, text) for text in texts[start : start + TEXTS_AT_ONCE]]
        reasons += (each.refusal.words if each.refusal else None for each in found)
        if usable := [start + place for place, each in enumerate(found) if not each.refusal]:
            vectors = unit_vectors(predictor, predictor.encode_texts(found))
            if rows is None:
                rows = np.empty((len(texts), vectors.shape[1]), np.float32)
            rows[usable] = vectors
            for place in np.flatnonzero(np.isnan(vectors[:, 0])).tolist():
                reasons[usable[place]] = NO_FEATURES
    if rows is None:
        width = model.vectors(model.embed(model.encode_texts([_ANY_TEXT]))).shape[1]
        rows = np.empty((len(texts), width), np.float32)
    rows[np.array([reason is not None for reason in reasons], bool)] = np.nan
    return TextVectors(rows, reasons)


def screened(predictor: Predictor, text: str) -> Inspection:
    """Repair a text and find whether the model can use it, which is all that its vector needs."""
    if not predictor.is_guarded:
        return predictor.inspect(text)
    text = predictor.model.repair(text)
    return Inspection(text, guards.screen(predictor.model, text) or refuse_table(text))


def unit_vectors(
    predictor: Predictor, encoded: EncodedTexts, is_search: bool = False
) -> np.ndarray:
    """Return a row for each text that is not refused. One of length 0 becomes NaN."""
    model = embedder_of(predictor)
    found = model.embed_vectors(encoded.payload)
    found = np.asarray(model.search_vectors(found) if is_search else found, np.float32)
    lengths = np.sqrt(np.vecdot(found, found))
    if not np.isfinite(lengths).all():
        raise UserError("the model gives vectors that are not finite: its training diverged")
    return np.asarray(found / np.where(lengths > 0, lengths, np.nan)[:, None])
