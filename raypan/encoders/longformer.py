"""A Longformer with one global token, CLS, of which only CLS's last state is wanted."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from raypan.encoders.backbone import Encoder, Pretrained, positions
from raypan.errors import UserError
from raypan.model import Files

_POSITIONS = "embeddings.position_embeddings.weight"
_PROJECTION = re.compile(r"(?<=attention\.self\.)(query|key|value)(?=\.)")
_KEPT = """vocab_size hidden_size num_hidden_layers num_attention_heads intermediate_size hidden_act
hidden_dropout_prob attention_probs_dropout_prob type_vocab_size layer_norm_eps pad_token_id"""
_QUERIES_IN_A_BLOCK = 128


def as_longformer(source: Pretrained, length: int, window: int) -> Pretrained:
    """A RoBERTa or BERT gets its positions tiled, and a global twin of each projection."""
    from transformers import LongformerConfig

    old = source.config.to_dict()
    if old["model_type"] == "longformer":
        if length > positions(old):
            raise UserError(
                f"the backbone reads {positions(old)} tokens, and the input has {length}"
            )
        source.config.attention_window = [window] * old["num_hidden_layers"]
        return source
    if old["model_type"] not in ("roberta", "xlm-roberta", "bert"):
        raise UserError(
            f"model.backbone must be a Longformer, RoBERTa or BERT: {old['model_type']}"
        )
    table = source.weights[_POSITIONS]
    learned = table[len(table) - positions(old) :]
    padded = -(-length // window) * window  # transformers pads to a multiple of the window.
    unused = torch.zeros(old["pad_token_id"] + 1, table.shape[1])
    weights = dict(source.weights)
    weights[_POSITIONS] = torch.cat([unused, learned[torch.arange(padded) % len(learned)]])
    for name, weight in source.weights.items():
        weights.setdefault(_PROJECTION.sub(r"\1_global", name), weight.clone())
    config = LongformerConfig(
        **{key: old[key] for key in _KEPT.split()},
        max_position_embeddings=len(weights[_POSITIONS]),
        attention_window=[window] * old["num_hidden_layers"],
    )
    return replace(source, config=config, weights=weights)


class Longformer(Encoder):
    def __init__(self, files: Files, fast: bool = True) -> None:
        super().__init__(files)
        self.fast = fast

    def freeze_below(self, trained_layers: int) -> None:
        layers = self.backbone.encoder.layer
        for part in self.backbone.embeddings, *layers[: max(len(layers) - trained_layers, 0)]:
            part.requires_grad_(False)

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        ids, mask = batch["ids"], batch["mask"]
        if not self.fast:
            is_global = torch.zeros_like(mask)
            is_global[:, 0] = 1
            output = self.backbone(ids, attention_mask=mask, global_attention_mask=is_global)
            return output.last_hidden_state[:, 0]
        states, real = self.backbone.embeddings(input_ids=ids), mask.bool()
        layers = self.backbone.encoder.layer
        for layer in layers:
            attended = _from_cls(layer.attention.self, states, real)
            if layer is layers[-1]:
                states = states[:, :1]
            else:
                attended = torch.cat([attended, _in_band(layer.attention.self, states, real)], 1)
            states = layer.attention.output(attended, states)
            states = layer.output(layer.intermediate(states), states)
        return states[:, 0]


def _heads(attention: Any, projected: Tensor) -> Tensor:
    return projected.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)


def _attend(attention: Any, query: Tensor, key: Tensor, value: Tensor, seen: Tensor) -> Tensor:
    dropout = attention.dropout if attention.training else 0.0
    attended = scaled_dot_product_attention(query, key, value, seen[:, None], dropout)
    return attended.transpose(1, 2).flatten(2)


def _from_cls(attention: Any, states: Tensor, real: Tensor) -> Tensor:
    query = _heads(attention, attention.query_global(states[:, :1]))
    key = _heads(attention, attention.key_global(states))
    value = _heads(attention, attention.value_global(states))
    return _attend(attention, query, key, value, real[:, None])


def _in_band(attention: Any, states: Tensor, real: Tensor) -> Tensor:
    """For every token but CLS: attention to its window and to CLS, a block of queries at a time."""
    projections = attention.query, attention.key, attention.value
    query, key, value = (_heads(attention, project(states)) for project in projections)
    reach, length = attention.one_sided_attn_window_size, states.shape[1]
    places, blocks = torch.arange(length, device=states.device), []
    for start in range(1, length, _QUERIES_IN_A_BLOCK):
        rows = slice(start, start + _QUERIES_IN_A_BLOCK)
        columns = torch.cat([places[:1], places[max(start - reach, 1) : rows.stop + reach]])
        near = ((places[rows, None] - columns).abs() <= reach) | (columns == 0)
        keys, values = key.index_select(2, columns), value.index_select(2, columns)
        seen = near & real[:, None, columns]
        blocks.append(_attend(attention, query[:, :, rows], keys, values, seen))
    return torch.cat(blocks, 1)
