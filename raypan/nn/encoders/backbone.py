"""A pretrained encoder: fetched once for training, and rebuilt from a model's own files."""

import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pyarrow import fs
from pydantic import Field, model_validator
from safetensors import SafetensorError
from torch import Tensor, nn

from raypan.config.settings import Count, ModelSettings, Name
from raypan.core.model import ORIGIN, Files
from raypan.nn.encoders import decoders, lora, tokens
from raypan.nn.encoders.bert import CHECKPOINTING, Bert
from raypan.nn.encoders.compilation import Compiler
from raypan.nn.encoders.deberta import Deberta
from raypan.nn.encoders.modernbert import ModernBert
from raypan.nn.encoders.packing import Packing
from raypan.storage.uri import Uri
from raypan.utils.environment import variables
from raypan.utils.errors import UserError, first_line

CONFIG = "backbone.json"

_DROPOUT = re.compile(r"(dropout|dropout_prob|pdrop)$")  # How configurations name their rates.


class BackboneSettings(ModelSettings):
    backbone: Name
    """The pretrained encoder: its name on the Hugging Face Hub, or a folder that holds it."""
    revision: Name | None = Field(None, exclude_if=lambda value: value is None)
    """The backbone's branch, tag or commit on the Hub. The default is the branch `main`."""
    layers: Count | None = None
    """How many of the backbone's first layers to keep, to save compute. The default is all."""
    fixed_by_parent: ClassVar[tuple[str, ...]] = (
        *("backbone", "revision", "layers"),
        *("lora_rank", "lora_alpha"),
    )


class TunedBackboneSettings(BackboneSettings):
    """Adds the keys of models that fine-tune a whole backbone. Unset ones are not stored."""

    trained_layers: int | None = Field(None, ge=0, exclude_if=lambda value: value is None)
    """How many of the backbone's last layers to train. The others, which then take a third of the
    time, and the embeddings are frozen. By default everything trains."""
    backbone_dropout: float | None = Field(None, ge=0, lt=1, exclude_if=lambda value: value is None)
    """The dropout rate inside the backbone. The default is the backbone's own. On a CPU, training
    is much faster with 0."""


class AnyBackboneSettings(TunedBackboneSettings):
    """Adds the keys of models that work on a decoder and with LoRA. Unset ones are not stored."""

    backbone: Name
    """A Hugging Face encoder or decoder-only model: its name on the Hub, or a folder."""
    lora_rank: Count | None = Field(None, exclude_if=lambda value: value is None)
    """Freezes the backbone, and trains LoRA adapters of this rank on all its linear layers."""
    lora_alpha: float | None = Field(None, gt=0, exclude_if=lambda value: value is None)
    """LoRA's alpha. By default it is twice the rank."""

    @model_validator(mode="after")
    def _check_alpha(self) -> Self:
        if self.lora_alpha and not self.lora_rank:
            raise ValueError("lora_alpha does nothing without lora_rank")
        return self


@dataclass(frozen=True)
class Pretrained:
    config: Any
    weights: Mapping[str, Tensor]
    tokenizer: bytes
    lora: bytes | None = None
    commit: str | None = None

    def files(self) -> dict[str, bytes]:
        config = self.config.to_dict()
        config.pop("_name_or_path", None)
        # GPT-2 calls its `hidden_size` `n_embd`, DistilBERT calls it `dim`, and so on.
        config |= {name: getattr(self.config, name) for name in self.config.attribute_map}
        files = {CONFIG: json.dumps(config, indent=2).encode(), tokens.FILE: self.tokenizer}
        if self.commit:
            files[ORIGIN] = json.dumps({"commit": self.commit}).encode()
        return files | ({lora.FILE: self.lora} if self.lora else {})


def fetch(settings: BackboneSettings) -> Pretrained:
    name = settings.backbone
    # Otherwise transformers asks the Hub to convert weights that are not in safetensors.
    with tempfile.TemporaryDirectory() as copy, variables({"DISABLE_SAFETENSORS_CONVERSION": "1"}):
        if "://" in name:
            folder = Uri.of(name).existing()
            fs.copy_files(folder.path, copy, source_filesystem=folder.fs)
        try:
            return _load(copy if "://" in name else name, settings)
        except (ImportError, OSError, ValueError, RuntimeError, SafetensorError) as error:
            cause = first_line(error)
            raise UserError(f"model.backbone={name}: cannot be loaded: {cause}") from None


def _load(name: str, settings: BackboneSettings) -> Pretrained:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    commit = _commit(name, settings.revision)
    source = {"revision": commit, "trust_remote_code": False}  # Or it would ask on the terminal.
    config = transformers.AutoConfig.from_pretrained(name, **source)
    is_decoder, layers = decoders.is_decoder(config), settings.layers
    if is_decoder and isinstance(settings, AnyBackboneSettings):
        config.use_cache = False
    elif config.is_encoder_decoder or type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        hint = ". Only `nli` and `siamese` take decoders" if is_decoder else ""
        raise ValueError(f"it is a {config.model_type} model, and not a text encoder{hint}")
    if layers and layers < config.num_hidden_layers:
        config.num_hidden_layers = layers
        for for_each_layer in ("attention_window", "layer_types"):
            if isinstance(getattr(config, for_each_layer, None), list):
                setattr(config, for_each_layer, getattr(config, for_each_layer)[:layers])
    if config.model_type == "big_bird":
        # Its sparse attention depends on a batch's padding, and ends for good at one short batch.
        config.attention_type = "original_full"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
    except TypeError:  # One that is written in Python tries to open None.
        raise ValueError("it has no tokenizer files") from None
    if not tokenizer.is_fast:
        raise ValueError(
            f"its tokenizer, {type(tokenizer).__name__}, is written in Python, and raypan needs one"
            " that can be saved as tokenizer.json. Choose another backbone"
        )
    if tokenizer.backend_tokenizer.get_vocab_size(with_added_tokens=False) < 16:
        raise ValueError("it has no tokenizer files")
    if is_decoder:
        decoders.end_each_text(tokenizer)
    # In their own type, the weights stay mapped from their file and take no memory.
    encoder, report = transformers.AutoModel.from_pretrained(
        name, **source, config=config, dtype="auto", output_loading_info=True
    )
    weights = _without_pooler(encoder).state_dict()
    if missing := weights.keys() & report["missing_keys"]:
        raise ValueError(f"it lacks {len(missing)} of its weights, such as {min(missing)}")
    adapters = None
    if isinstance(settings, AnyBackboneSettings) and settings.lora_rank:
        adapters = lora.settings_file(settings.lora_rank, settings.lora_alpha)
    definition = tokenizer.backend_tokenizer.to_str().encode()
    return Pretrained(config, weights, definition, adapters, commit)


def _commit(name: str, revision: str | None) -> str | None:
    """It is looked up once, so that all the files are from one commit. A folder has none."""
    from transformers.utils import cached_file

    if not Path(name).is_dir():
        return Path(cached_file(name, "config.json", revision=revision)).parent.name
    if revision:
        raise ValueError("it is a folder, and model.revision is for a model on the Hub")
    return None


def positions(config: Mapping[str, Any]) -> int:
    """Return the longest input. RoBERTa and its kin count from above the padding token's id."""
    kin = ("roberta", "xlm-roberta", "camembert", "longformer", "mpnet")
    skipped = config["pad_token_id"] + 1 if config["model_type"] in kin else 0
    return int(config["max_position_embeddings"] - skipped)


class Encoder(nn.Module):
    """Builds the backbone's architecture, with weights still to be loaded."""

    paths: ClassVar[Mapping[str, type[Bert]]] = {
        **dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert"), Bert),
        "deberta-v2": Deberta,
        "modernbert": ModernBert,
    }

    def __init__(
        self, files: Files, fast: bool = True, compiled: bool = False, dropout: float | None = None
    ) -> None:
        from transformers import AutoConfig, AutoModel
        from transformers.initialization import no_init_weights

        super().__init__()
        config = AutoConfig.for_model(**json.loads(files[CONFIG]))
        if dropout is not None:
            config.update({name: dropout for name in config.to_dict() if _DROPOUT.search(name)})
        with no_init_weights():
            built = AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)
        self.backbone = _without_pooler(built)
        if getattr(config, "relative_attention", False) and config.model_type == "deberta-v2":
            layers = self.backbone.encoder
            layers.get_rel_embedding = partial(_relative_embeddings, layers)
        if lora.FILE in files:
            lora.add_adapters(self.backbone, files[lora.FILE])
        self.is_decoder = decoders.is_decoder(config)
        self._packs = fast and config.model_type in decoders.SHARING_ROWS
        self.width: int = config.hidden_size
        # BigBird has embeddings for segments, but its own tokenizer never gives any.
        kinds = 0 if config.model_type == "big_bird" else getattr(config, "type_vocab_size", 0)
        self._has_segments = kinds > 1
        path = self.paths.get(config.model_type)
        self.path: Bert | None = None
        if fast and path and path.supports(config):
            self.path = path(self.backbone, Compiler(compiled))

    def freeze_below(self, trained_layers: int) -> None:
        """Freeze the embeddings, and all but that many of the last layers."""
        depth, modules = self.backbone.config.num_hidden_layers, list(self.backbone.modules())
        lists = (each for each in modules if isinstance(each, nn.ModuleList))
        layers = next((each for each in lists if len(each) == depth), None)
        if layers is None:
            raise UserError("model.trained_layers: this backbone's layers share their weights")
        frozen = [each for each in modules if isinstance(each, nn.Embedding)]
        frozen += [self.backbone.embeddings] if hasattr(self.backbone, "embeddings") else []
        for module in *frozen, *layers[: max(depth - trained_layers, 0)]:
            module.requires_grad_(False)

    def checkpoint_gradients(self) -> None:
        if self.path:
            self.path.checkpoints_gradients = True
        else:
            self.backbone.gradient_checkpointing_enable(CHECKPOINTING)

    def forward(self, batch: Mapping[str, Tensor], only_cls: bool = False) -> Tensor:
        """Return a state for each token, or for each input its first (in a decoder, its last)."""
        if self.is_decoder:
            states = decoders.states(self.backbone, batch["ids"], batch["mask"], self._packs)
            last = (batch["mask"].sum(1) - 1)[:, None, None]
            return states.take_along_dim(last, 1)[:, 0] if only_cls else states
        if self.path is None:
            states = self.by_transformers(batch)
            return states[:, 0] if only_cls else states
        if hasattr(next(self.parameters()), "ds_id"):
            self.path.compiler.on = False  # ZeRO-3 gathers weights in hooks, which do not compile.
        packing = Packing(batch["mask"], attends_together(batch["mask"].device))
        ids = packing.pack(batch["ids"])
        segments = packing.pack(batch["segments"]) if self._has_segments else torch.zeros_like(ids)
        states = self.path(ids, segments, packing, only_cls)
        return states if only_cls else packing.unpack(states)

    def by_transformers(self, batch: Mapping[str, Tensor]) -> Tensor:
        segments = {"token_type_ids": batch["segments"]} if self._has_segments else {}
        output = self.backbone(input_ids=batch["ids"], attention_mask=batch["mask"], **segments)
        states: Tensor = output.last_hidden_state
        return states


def attends_together(device: torch.device) -> bool:
    return device.type != "cpu"


def mean_state(states: Tensor, mask: Tensor) -> Tensor:
    return (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def _relative_embeddings(layers: Any) -> Tensor:
    """DeBERTa reads this table without calling its module, where ZeRO-3 would have gathered it."""
    table = layers.rel_embeddings
    rows = table(torch.arange(table.num_embeddings, device=next(table.parameters()).device))
    return layers.LayerNorm(rows) if "layer_norm" in layers.norm_rel_ebd else rows


def _without_pooler(encoder: Any) -> Any:
    if getattr(encoder, "pooler", None) is not None:
        encoder.pooler = None
    return encoder
