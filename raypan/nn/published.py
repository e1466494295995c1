"""Reads a published text encoder into a model's files.

A backbone with a plain pooling gets raypan's own layout, which runs on the fast encoders and can be
trained and exported. Any other keeps the layout of sentence-transformers, which then runs it.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from tempfile import TemporaryDirectory
from typing import Any, get_args

import safetensors.torch
import torch
import transformers
from safetensors import SafetensorError
from torch import nn

from raypan.core.model import REMOTE_CODE, WEIGHTS, Files
from raypan.core.predictor import UntrustedCode
from raypan.core.repository import CONFIG, MODULES, Repository
from raypan.nn.encoders import pooling
from raypan.nn.encoders.backbone import Pretrained, positions
from raypan.nn.encoders.pooling import Dense, Mode, PoolingSettings
from raypan.nn.model import to_safetensors
from raypan.utils.environment import variables
from raypan.utils.errors import UserError, first_line

AS_PUBLISHED = "sentence_transformers"  # The folder, among a model's files, of that other layout.

# STAR's repository states neither, and its model card uses these.
_STAR, _STAR_POOLING, _STAR_TOKENIZER = "aida-upm/star", "pooler", "hf://FacebookAI/roberta-large"
# LUAR's code names this backbone, where its configuration has none.
_LUAR_BACKBONE = "sentence-transformers/paraphrase-distilroberta-base-v1"
_TOKEN_STATES = {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}
_FAILURES = (
    *(ImportError, OSError, ValueError, TypeError, KeyError, AttributeError, RuntimeError),
    *(SafetensorError, UnpicklingError),
)

Layers = Sequence[tuple[nn.Linear, bool]]  # Each says whether a tanh follows it.


@dataclass(frozen=True)
class Published:
    files: Files
    max_tokens: int | None
    unknown_token: int | None = None


def read(name: str, repository: Repository, mode: str | None, trust_remote_code: bool) -> Published:
    """Read the encoder that the user calls `name`. `mode` is a pooling, for one that has none."""
    try:
        with quietly(), torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # An unused pooler may be drawn, and must not change the files.
            return _read(name, repository, mode, trust_remote_code)
    except _FAILURES as error:
        raise UserError(f"{name}: cannot be loaded: {first_line(error)}") from None


@contextmanager
def quietly() -> Iterator[None]:
    """Keep the libraries off standard output, and from asking the Hub to convert weights."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with variables({"DISABLE_SAFETENSORS_CONVERSION": "1"}), redirect_stdout(sys.stderr):
        yield


def sentence_transformer(location: str, has_code: bool, **options: Any) -> Any:
    """Load a model with sentence-transformers, in fp32. `has_code` lets its code run."""
    from sentence_transformers import SentenceTransformer

    fp32 = {"dtype": torch.float32}
    return SentenceTransformer(location, trust_remote_code=has_code, model_kwargs=fp32, **options)


def _read(name: str, repository: Repository, mode: str | None, is_trusted: bool) -> Published:
    modules = repository.json(MODULES)
    folder = modules[0]["path"] if modules else ""
    config = repository.json(str(Path(folder, CONFIG)))
    is_luar = not modules and config.get("model_type") == "LUAR"
    if mode and (modules or is_luar):
        raise UserError(f"{name}: has a pooling of its own. Leave out #{mode}")
    if is_luar:
        return _luar(repository, config)
    has_code = _has_code(repository, modules, config, folder)
    if has_code and not is_trusted:
        raise UntrustedCode.of(name)
    if not modules:
        mode = mode or _implied_pooling(name, repository, config)
        if not has_code:
            return _plain(repository, mode)
    kind = repository.json("config_sentence_transformers.json").get("model_type")
    if kind not in (None, "SentenceTransformer"):
        raise ValueError(f"it is a {kind}, and gives no dense vector for a text")
    model = sentence_transformer(
        repository.location, has_code, revision=repository.commit, device="cpu"
    )
    if not modules:
        if mode == "pooler":
            raise ValueError("with code of its own, it takes #mean, #cls or #max")
        model[1].pooling_mode = mode
    if backbone := model.transformers_model:
        if getattr(backbone, "peft_config", None):
            raise ValueError("it is an adapter for another model. Merge the two, and save that")
        _check_tokenizer(model.tokenizer)
        if not has_code and hasattr(model[0], "auto_model"):
            # sentence-transformers draws missing weights at random, and does not say which.
            _whole(type(backbone), repository, config=backbone.config, subfolder=folder)
    converted = None if has_code else _converted(model, repository.commit)
    return converted or _saved(model, REMOTE_CODE if has_code else AS_PUBLISHED)


def _has_code(repository: Repository, modules: Any, config: Any, folder: str) -> bool:
    """Return whether it names classes of its own. The libraries' classes would compute others."""
    tokenizer = repository.json(str(Path(folder, "tokenizer_config.json")))
    dense = (each["path"] for each in modules if each["type"].endswith(".Dense"))
    activations = (repository.json(f"{each}/{CONFIG}").get("activation_function") for each in dense)
    return (
        bool(config.get("auto_map") or tokenizer.get("auto_map"))
        or any(not each["type"].startswith("sentence_transformers.") for each in modules)
        or any(each and not each.startswith("torch.") for each in activations)
    )


def _implied_pooling(name: str, repository: Repository, config: Mapping[str, Any]) -> str:
    """Return the pooling of a plain transformers model, where it takes no guess."""
    if repository.commit and repository.location.lower() == _STAR:
        return _STAR_POOLING
    if any(each.endswith("ForMaskedLM") for each in config.get("architectures") or ()):
        return "mean"  # It was trained with no pooling, so none is wrong.
    raise UserError(
        f"{name}: has no {MODULES}, so it does not say how its tokens become one vector.",
        "Add #mean, #cls, #max or #pooler (for pooler_output) to its name, as its model card says",
    )


def _plain(repository: Repository, mode: Any) -> Published:
    source = {"revision": repository.commit, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(repository.location, **source)
    if not _is_text_encoder(config):
        raise ValueError(
            f"it is a {config.model_type} model, and not a text encoder."
            " Save it with sentence-transformers first"
        )
    is_star = repository.commit and repository.location.lower() == _STAR
    tokenizer = _tokenizer(Repository.on_hub(_STAR_TOKENIZER) if is_star else repository, config)
    backbone = _whole(transformers.AutoModel, repository, mode == "pooler", config=config)
    layers: Layers = []
    if mode == "pooler":
        pooler = getattr(backbone, "pooler", None)
        if pooler is None or not isinstance(getattr(pooler, "activation", None), nn.Tanh):
            raise ValueError(f"a {config.model_type} model has no pooler like BERT's")
        mode, layers = "cls", [(pooler.dense, True)]
    return _own_layout(backbone, tokenizer, mode, layers, "", repository.commit)


def _luar(repository: Repository, config: Mapping[str, Any]) -> Published:
    """Read LUAR for episodes of one text, for which its code is a mean and one linear layer.

    Its attention and its maximum run over an episode's texts, and so change nothing.
    """
    if own := config.get("backbone_config"):
        inner = transformers.AutoConfig.for_model(**{"model_type": "roberta"} | own)
    else:
        inner = transformers.AutoConfig.from_pretrained(_LUAR_BACKBONE, trust_remote_code=False)
    if file := repository.file("model.safetensors"):
        weights = safetensors.torch.load_file(file)
    elif file := repository.file("pytorch_model.bin"):
        weights = torch.load(file, "cpu", weights_only=True)
    else:
        raise ValueError("it has no model.safetensors")
    backbone = transformers.AutoModel.from_config(
        inner, dtype=torch.float32, trust_remote_code=False
    )
    linear = nn.Linear(inner.hidden_size, config["embedding_size"])
    report = nn.ModuleDict({"transformer": backbone, "linear": linear}).load_state_dict(
        weights, strict=False
    )
    keys = report.missing_keys + report.unexpected_keys
    if odd := [key for key in keys if ".pooler." not in key and not key.endswith("_ids")]:
        raise ValueError(f"its weights are not those of the published LUAR: see {min(odd)}")
    tokenizer = _tokenizer(repository, inner)
    return _own_layout(backbone, tokenizer, "mean", [(linear, False)], "", repository.commit)


def _converted(model: Any, commit: str | None) -> Published | None:
    """Return a sentence-transformers model in raypan's layout, if that gives the same vectors."""
    from sentence_transformers.sentence_transformer import modules

    parts = list(model)
    if type(parts[-1]) is modules.Normalize:
        parts.pop()
    kinds = [modules.Transformer, modules.Pooling, *[modules.Dense] * (len(parts) - 2)]
    if list(map(type, parts)) != kinds:
        return None
    first, pool, *dense = parts
    prompt = model.prompts.get(model.default_prompt_name) or ""
    tokenizer, special = first.tokenizer, first.tokenizer.all_special_tokens
    is_plain = (
        _is_text_encoder(first.config)
        and first.config.model_type != "big_bird"
        and first.modality_config == _TOKEN_STATES
        and not (first.processing_kwargs or model.truncate_dim)
        and tokenizer.is_fast
        and tokenizer.truncation_side == "right"
        and pool.pooling_mode in get_args(Mode)
        and (pool.include_prompt or not prompt)
        and not any(token in prompt for token in special)
        and all(map(_is_plain_dense, dense))
    )
    if not is_plain:
        return None
    layers = [(each.linear, type(each.activation_function) is nn.Tanh) for each in dense]
    return _own_layout(first.auto_model, tokenizer, pool.pooling_mode, layers, prompt, commit)


def _is_plain_dense(layer: Any) -> bool:
    names = {layer.module_input_name, layer.module_output_name}
    is_known = type(layer.activation_function) in (nn.Tanh, nn.Identity)
    return is_known and not layer.use_residual and names == {"sentence_embedding"}


def _is_text_encoder(config: Any) -> bool:
    is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    has_positions = getattr(config, "max_position_embeddings", 0) > 0
    return is_masked and has_positions and not config.is_encoder_decoder


def _own_layout(
    backbone: Any, tokenizer: Any, mode: Mode, layers: Layers, prompt: str, commit: str | None
) -> Published:
    weights = {
        f"encoder.backbone.{name}": tensor.float()
        for name, tensor in backbone.state_dict().items()
        if not name.startswith("pooler.")
    }
    dense = []
    for number, (linear, has_tanh) in enumerate(layers):
        own = linear.state_dict(prefix=f"pooling.dense.{number}.")
        weights |= {name: tensor.float() for name, tensor in own.items()}
        has_bias = linear.bias is not None
        dense.append(Dense(width=linear.out_features, has_bias=has_bias, has_tanh=has_tanh))
    settings = PoolingSettings(mode=mode, dense=tuple(dense), prompt=prompt)
    definition = tokenizer.backend_tokenizer.to_str().encode()
    files = Pretrained(backbone.config, {}, definition, commit=commit).files()
    files |= {pooling.FILE: settings.model_dump_json().encode(), WEIGHTS: to_safetensors(weights)}
    longest = min(tokenizer.model_max_length, positions(backbone.config.to_dict()))
    return Published(files, longest, tokenizer.unk_token_id)


def _saved(model: Any, prefix: str) -> Published:
    """Save it anew, which gathers its code and turns pickled weights into safetensors."""
    with TemporaryDirectory(prefix="raypan-") as folder:
        model.save(str(Path(folder, prefix)), create_model_card=False)
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    longest = model.max_seq_length
    return Published(files, longest if longest and longest < 2**31 else None)


def _whole(kind: Any, repository: Repository, has_pooler: bool = False, **options: Any) -> Any:
    """Load a backbone, and refuse one that lacks weights."""
    backbone, report = kind.from_pretrained(
        repository.location,
        revision=repository.commit,
        trust_remote_code=False,
        output_loading_info=True,
        **options,
    )
    missing = [key for key in report["missing_keys"] if has_pooler or not key.startswith("pooler.")]
    if missing:
        raise ValueError(f"it lacks {len(missing)} of its weights, such as {min(missing)}")
    return backbone


def _tokenizer(repository: Repository, config: Any) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        repository.location, revision=repository.commit, config=config, trust_remote_code=False
    )
    if not tokenizer.is_fast:
        raise ValueError("its tokenizer is written in Python. Save it with sentence-transformers")
    _check_tokenizer(tokenizer)
    return tokenizer


def _check_tokenizer(tokenizer: Any) -> None:
    """Without its files, transformers makes a tokenizer that has only the special tokens."""
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ValueError("it has no tokenizer files")
