"""Writes a network for another library, and runs what it wrote there."""

import json
import logging
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from copy import deepcopy
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
import transformers
from tokenizers import Tokenizer, normalizers
from torch import nn

from raypan.nn.encoders import tokens
from raypan.nn.model import to_safetensors
from raypan.nn.portable import Portable, Whole
from raypan.nn.published import sentence_transformer
from raypan.utils.errors import UserError

ONNX_FILE = "model.onnx"

Inputs = Sequence[Any]  # Texts, or pairs of texts.

_MODULES = "sentence_transformers.models"  # Every release of the library reads these names.
_POOLING_KEYS = {"cls": "cls_token", "mean": "mean_tokens", "max": "max_tokens"}
# Where each architecture's classifier has the two linear layers around its tanh.
_CLASSIFIERS = {
    "bert": ("bert.pooler.dense", "classifier"),
    "deberta-v2": ("pooler.dense", "classifier"),
    **dict.fromkeys(
        ("roberta", "xlm-roberta", "camembert"), ("classifier.dense", "classifier.out_proj")
    ),
}


class Format(NamedTuple):
    write: Callable[[Portable, Path], None]
    run: Callable[[Portable, Path, Inputs], np.ndarray]  # Gives unit vectors, or logits.


def _write_sentence_transformers(parts: Portable, folder: Path) -> None:
    if not parts.is_embedder:
        raise UserError(
            "this model reads two texts together, and sentence-transformers' format is for those"
            " that embed each alone. Use --format transformers or onnx"
        )
    _write_model(_with_pooler(parts.backbone), folder)
    _write_tokenizer(parts, deepcopy(parts.tokenizer), folder)
    chosen = {
        f"pooling_mode_{key}": mode == parts.pooling.mode for mode, key in _POOLING_KEYS.items()
    }
    width = {"word_embedding_dimension": parts.backbone.config.hidden_size}
    _write_json(folder / "1_Pooling/config.json", width | chosen)
    paths = ["", "1_Pooling"]
    for linear, layer in zip(parts.top.dense, parts.pooling.dense, strict=True):
        paths.append(f"{len(paths)}_Dense")
        activation = nn.Tanh if layer.has_tanh else nn.Identity
        config = {
            "in_features": linear.in_features,
            "out_features": linear.out_features,
            "bias": layer.has_bias,
            "activation_function": f"{activation.__module__}.{activation.__name__}",
        }
        _write_json(folder / paths[-1] / "config.json", config)
        weights = to_safetensors(linear.state_dict(prefix="linear."))
        (folder / paths[-1] / "model.safetensors").write_bytes(weights)
    paths.append(f"{len(paths)}_Normalize")
    kinds = [path.partition("_")[2] or "Transformer" for path in paths]
    modules = [
        {"idx": number, "name": str(number), "path": path, "type": f"{_MODULES}.{kind}"}
        for number, (path, kind) in enumerate(zip(paths, kinds, strict=True))
    ]
    _write_json(folder / "modules.json", modules)
    _write_json(folder / "sentence_bert_config.json", {"max_seq_length": parts.max_tokens})
    own: dict[str, Any] = {"similarity_fn_name": "cosine"}
    if prompt := parts.pooling.prompt:
        own |= {"prompts": {"text": prompt}, "default_prompt_name": "text"}
    _write_json(folder / "config_sentence_transformers.json", own)


def _run_sentence_transformers(parts: Portable, folder: Path, inputs: Inputs) -> np.ndarray:
    model = sentence_transformer(str(folder), has_code=False, device="cpu")
    return np.asarray(model.encode(list(inputs), show_progress_bar=False))


def _write_transformers(parts: Portable, folder: Path) -> None:
    if parts.pooling.dense:
        raise UserError(
            "this model has layers after its pooling, for which transformers has no place."
            " Use --format sentence-transformers or onnx"
        )
    model = _with_pooler(parts.backbone) if parts.is_embedder else _classifier(parts)
    _write_model(model, folder)
    _write_tokenizer(parts, _with_prompt(parts), folder)


def _run_transformers(parts: Portable, folder: Path, inputs: Inputs) -> np.ndarray:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(list(inputs), padding=True, truncation=True, return_tensors="pt")
    with torch.no_grad():
        if parts.is_embedder:
            states = transformers.AutoModel.from_pretrained(folder)(**batch).last_hidden_state
            return np.asarray(parts.top(states, batch["attention_mask"]))
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        return np.asarray(model(**batch).logits)


def _write_onnx(parts: Portable, folder: Path) -> None:
    tokenizer = _with_prompt(parts)
    _write_tokenizer(parts, tokenizer, folder)
    parts.backbone.config.save_pretrained(folder)
    example = _feed(parts, tokenizer, ["A first text, which is the longer.", "And another."])
    axes = {0: "batch", 1: "tokens"}
    # The exporter's log and warnings are about its own parts. Its result is checked afterwards.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()):
        try:
            program = torch.onnx.export(
                Whole(parts).eval(),
                tuple(map(torch.from_numpy, example.values())),
                input_names=parts.inputs,
                output_names=["sentence_embedding" if parts.is_embedder else "logits"],
                dynamic_shapes=[axes] * len(example),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError:
            kind = parts.backbone.config.model_type
            raise UserError(f"torch cannot write a {kind} backbone as ONNX") from None
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.save(folder / ONNX_FILE)


def _run_onnx(parts: Portable, folder: Path, inputs: Inputs) -> np.ndarray:
    import onnxruntime

    session = onnxruntime.InferenceSession(folder / ONNX_FILE, providers=["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(str(folder / tokens.FILE))
    return np.asarray(session.run(None, _feed(parts, tokenizer, inputs))[0])


def _feed(parts: Portable, tokenizer: Tokenizer, inputs: Inputs) -> dict[str, np.ndarray]:
    encoded = tokenizer.encode_batch(list(inputs))
    columns = zip(*((e.ids, e.attention_mask, e.type_ids) for e in encoded), strict=True)
    return {
        name: np.array(each, np.int64) for name, each in zip(parts.inputs, columns, strict=False)
    }


def _with_pooler(backbone: Any) -> Any:
    """Return the backbone with the identity for a pooler, or loading it would draw one."""
    model = transformers.AutoModel.from_config(backbone.config, trust_remote_code=False)
    model.load_state_dict(backbone.state_dict(), strict=False)
    for module in (getattr(model, "pooler", None) or nn.Identity()).modules():
        if isinstance(module, nn.Linear):
            nn.init.eye_(module.weight)
            nn.init.zeros_(module.bias)
    return model


def _classifier(parts: Portable) -> Any:
    config = deepcopy(parts.backbone.config)
    if parts.pooling.mode != "cls" or config.model_type not in _CLASSIFIERS:
        raise UserError(
            f"transformers has no {config.model_type} classifier with this model's head, which"
            f" reads the {parts.pooling.mode} state. Use --format onnx"
        )
    config.update({"id2label": {0: "change"}, "label2id": {"change": 0}})
    if config.model_type == "deberta-v2":
        config.update({"pooler_hidden_act": "tanh", "pooler_hidden_size": config.hidden_size})
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    model.base_model.load_state_dict(parts.backbone.state_dict(), strict=False)
    ours = (each for each in parts.top if isinstance(each, nn.Linear))
    for name, linear in zip(_CLASSIFIERS[config.model_type], ours, strict=True):
        model.get_submodule(name).load_state_dict(linear.state_dict())
    return model


def _with_prompt(parts: Portable) -> Tokenizer:
    """Return a tokenizer that puts the prompt before each text, for a format that has none."""
    tokenizer = deepcopy(parts.tokenizer)
    if prompt := parts.pooling.prompt:
        own = [tokenizer.normalizer] if tokenizer.normalizer else []
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend(prompt), *own])
    return tokenizer


def _write_model(model: Any, folder: Path) -> None:
    """Write what `save_pretrained` would, which imports DeepSpeed wherever that is installed."""
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    safetensors.torch.save_model(model, str(folder / "model.safetensors"), {"format": "pt"})


def _write_tokenizer(parts: Portable, tokenizer: Tokenizer, folder: Path) -> None:
    """Write it for the generic class, since an architecture's own would drop the normalizer."""
    padding = getattr(parts.backbone.config, "pad_token_id", None)
    padding = tokenizer.encode("a").ids[-1] if padding is None else padding
    tokenizer.enable_padding(pad_id=padding, pad_token=tokenizer.id_to_token(padding))
    tokenizer.enable_truncation(parts.max_tokens)
    tokenizer.save(str(folder / tokens.FILE))
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": parts.max_tokens,
        "model_input_names": parts.inputs,
        "pad_token": tokenizer.id_to_token(padding),
        "split_special_tokens": True,
    }
    _write_json(folder / "tokenizer_config.json", config)


def _write_json(file: Path, value: Any) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(value, indent=2))


FORMATS = {
    "sentence-transformers": Format(_write_sentence_transformers, _run_sentence_transformers),
    "transformers": Format(_write_transformers, _run_transformers),
    "onnx": Format(_write_onnx, _run_onnx),
}
