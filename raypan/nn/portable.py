"""A trained network taken apart into what other libraries can hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

from tokenizers import Regex, Tokenizer, normalizers
from torch import Tensor, nn

from raypan.core.model import Runtime
from raypan.nn.encoders import lora, tokens
from raypan.nn.encoders.backbone import mean_state
from raypan.nn.encoders.pooling import Pooling, PoolingSettings
from raypan.nn.transformer import TransformerModel
from raypan.text.characters import INVISIBLE
from raypan.utils.errors import UserError

PLAIN = Runtime(gpu=False, precision="fp32", fast=False, compile="never")


@dataclass(frozen=True)
class Portable:
    """A transformers backbone with its tokenizer, and a pooling or a classifier for pairs."""

    backbone: Any
    tokenizer: Tokenizer
    max_tokens: int
    pooling: PoolingSettings
    top: Any  # A `Pooling`, or the classifier's `Head`.
    stays_behind: Sequence[str]  # What raypan does for this model, and the export does not.

    @classmethod
    def of(
        cls,
        model: TransformerModel,
        max_tokens: int,
        stays_behind: Sequence[str] = (),
        cleans: bool = False,
    ) -> Self:
        """Take apart a network of an `encoder` and its `pooling`, with perhaps a `head` on top.

        With `cleans`, the tokenizer does what `clean` does to a text.
        """
        network: Any = model.on(PLAIN).loaded().eval().requires_grad_(False)
        if lora.FILE in model.files:
            lora.merge_adapters(network.encoder)
        tokenizer = Tokenizer.from_str(model.files[tokens.FILE].decode())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if cleans:
            own = [tokenizer.normalizer] if tokenizer.normalizer else []
            tokenizer.normalizer = normalizers.Sequence([cleaner(), *own])
        if isinstance(network.pooling, Pooling):
            pooling, top = network.pooling.settings, network.pooling
        elif network.encoder.is_decoder:
            raise UserError("a classifier on a decoder-only backbone cannot be exported")
        else:
            pooling, top = PoolingSettings(mode=network.pooling), network.head
        return cls(network.encoder.backbone, tokenizer, max_tokens, pooling, top, stays_behind)

    @property
    def is_embedder(self) -> bool:
        return isinstance(self.top, Pooling)

    @property
    def inputs(self) -> list[str]:
        """Return the names of the network's inputs, as transformers has them."""
        config = self.backbone.config
        kinds = 0 if config.model_type == "big_bird" else getattr(config, "type_vocab_size", 0)
        segments = ["token_type_ids"] if kinds > 1 and not self.is_embedder else []
        return ["input_ids", "attention_mask", *segments]


class Whole(nn.Module):
    """Maps token ids to a unit vector for each text, or to a logit for each pair."""

    def __init__(self, parts: Portable) -> None:
        super().__init__()
        self.backbone, self.top, self.mode = parts.backbone, parts.top, parts.pooling.mode

    def forward(self, ids: Tensor, mask: Tensor, segments: Tensor | None = None) -> Tensor:
        given = {} if segments is None else {"token_type_ids": segments}
        states = self.backbone(input_ids=ids, attention_mask=mask, **given).last_hidden_state
        if isinstance(self.top, Pooling):
            return self.top(states, mask)
        return self.top(states[:, 0] if self.mode == "cls" else mean_state(states, mask))


@runtime_checkable
class Exportable(Protocol):
    """A model that `raypan export` can write."""

    def portable(self) -> Portable: ...


def cleaner() -> normalizers.Normalizer:
    """Return a normalizer that gives what `text.folding.clean` gives."""

    def replace(pattern: str, plain: str) -> normalizers.Normalizer:
        return normalizers.Replace(Regex(pattern), plain)

    steps = [
        replace("\u00b4", "'"),
        normalizers.NFKD(),
        replace(r"[\p{Quotation_Mark}\u02b9-\u02bd\u02ee\u2032\u2035`]", "'"),
        replace(r"[\u2014\u2015\u2e3a\u2e3b]", "--"),
        replace(r"\p{Dash}", "-"),
        replace(rf"[{INVISIBLE}_*\x00-\x08\x0e-\x1b\x7f]", ""),
        replace(r"[\s\x1c-\x1f]+", " "),
        normalizers.Strip(),
        normalizers.NFC(),
        replace("''+", "'"),
        replace(r"\.(?: ?\.)+", "..."),
        replace(r"(?<![ -])- (?![ -])", "-"),
        replace(r" -[ -]*|-[ -]+", " -- "),
        normalizers.Strip(),
    ]
    return normalizers.Sequence(steps)
