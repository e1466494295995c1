"""A published text encoder, used as it is. `-m hf://OWNER/NAME` makes it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from raypan.config.settings import Count, ModelSettings
from raypan.core.model import REMOTE_CODE, Embedder, Files, Model
from raypan.core.scores import sigmoid
from raypan.nn import published
from raypan.nn.batching import Example
from raypan.nn.encoders import pooling
from raypan.nn.portable import Portable
from raypan.tasks.verification.models.siamese import Siamese, SiameseSettings
from raypan.tasks.verification.stylometry.embedding import double_products, unit
from raypan.text.scripts import count_letters
from raypan.utils.errors import UserError
from raypan.utils.notices import Notice, TextCode

# Nothing says what a cosine is worth until a calibration does, so all scores lie from 0.4 to 0.6.
_SCALE = 0.25
_MOST_UNKNOWN = 0.1  # Of a text's tokens.
_SCREENED = 2000  # Characters.


class EncoderSettings(ModelSettings):
    backbone: str
    """Its name on the Hugging Face Hub, or its folder's name."""
    revision: str | None = None
    """Its commit on the Hub."""
    max_tokens: Count | None = None
    """How many of a text's first tokens it reads."""
    unknown_token: int | None = None
    """The id that its tokenizer gives to what it cannot spell."""


class PublishedEncoder(Embedder):
    """Scores a pair by the cosine of the encoder's own vectors."""

    Settings = EncoderSettings
    made_by = "-m hf://OWNER/NAME"
    is_guarded = is_published = wants_gpu = True

    @classmethod
    def class_for(cls, files: Files) -> type[Model]:
        return ConvertedEncoder if pooling.FILE in files else SentenceTransformerEncoder

    def screen(self, text: str) -> Notice | None:
        return None if text.strip() else TextCode.EMPTY()

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return sigmoid(_SCALE * (double_products(vectors, pairs) - 0.5))


class ConvertedEncoder(PublishedEncoder):
    """An encoder whose files are laid out as those of `siamese`, whose network runs it."""

    def _as_siamese(self, **more: Any) -> Siamese:
        own = self.settings.model_dump(include={"backbone", "revision", "max_tokens"})
        return Siamese(SiameseSettings(name="siamese", **own, **more), self.files, self.runtime)

    @cached_property
    def _siamese(self) -> Siamese:
        return self._as_siamese(windows=1)

    def screen(self, text: str) -> Notice | None:
        """Refuse a script that the tokenizer lacks, in which all texts would look alike."""
        letters = count_letters(text[:_SCREENED])
        if 2 * letters["Latin"] < letters.total():
            (ids,) = self._siamese.tokens.of([text[:_SCREENED]])
            if np.count_nonzero(ids == self.settings.unknown_token) > _MOST_UNKNOWN * len(ids):
                return TextCode.UNKNOWN_SCRIPT()
        return super().screen(text)

    def encode_texts(self, texts: Sequence[str]) -> list[list[Example]]:
        tokens, prompt = self._siamese.tokens, self._siamese.pooling.prompt
        room = self.settings.max_tokens - len(tokens.before) - len(tokens.after)
        return [[tokens.single(tokens.beginning(prompt + text, room))] for text in texts]

    def embed(self, encoded: list[list[Example]]) -> np.ndarray:
        return self._siamese.embed(encoded)

    def as_parent_of(self, name: str) -> Model | None:
        return self._as_siamese() if name == "siamese" else None

    def portable(self) -> Portable:
        return Portable.of(self._siamese, self.settings.max_tokens)


class SentenceTransformerEncoder(PublishedEncoder):
    """An encoder with code or parts of its own, which sentence-transformers runs."""

    libraries = ("sentence-transformers",)

    @cached_property
    def _has_code(self) -> bool:
        """Return whether it has code, in which case it was loaded with the user's consent."""
        return any(name.startswith(f"{REMOTE_CODE}/") for name in self.files)

    @cached_property
    def _network(self) -> Any:
        if self.runtime.precision == "int8":
            raise UserError(f"--precision int8: {self.settings.backbone} cannot run in it")
        on_gpu = torch.cuda.is_available() if self.runtime.gpu is None else self.runtime.gpu
        with TemporaryDirectory(prefix="raypan-") as scratch, published.quietly():
            for name, content in self.files.items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(content)
            folder = Path(scratch, REMOTE_CODE if self._has_code else published.AS_PUBLISHED)
            network = published.sentence_transformer(
                str(folder), self._has_code, device="cuda" if on_gpu else "cpu"
            )
        prompt = network.prompts.get(network.default_prompt_name)
        if network.transformers_model and not (prompt or network.tokenizer.chat_template):
            network.tokenizer.split_special_tokens = True
        return network

    def embed(self, encoded: Sequence[str]) -> np.ndarray:
        network = self._network
        half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(self.runtime.precision)
        with torch.autocast(network.device.type, half, enabled=half is not None):
            vectors = network.encode(list(encoded), show_progress_bar=False)
        return unit(vectors.astype(np.float32))

    def without_weights(self) -> "SentenceTransformerEncoder":
        return type(self)(self.settings, {}, self.runtime)

    def as_parent_of(self, name: str) -> Model | None:
        raise UserError(
            f"{self.settings.backbone} has code or parts that only sentence-transformers runs, so"
            " raypan can use it as it is, but cannot train it"
        )


MODEL = PublishedEncoder
