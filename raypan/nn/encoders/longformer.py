"""A Longformer with one global token, CLS, of which only CLS's last state is wanted."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from raypan.nn.encoders.attention import Attention
from raypan.nn.encoders.backbone import Encoder, Pretrained, positions
from raypan.nn.encoders.bert import Bert, after_attention, rounded
from raypan.nn.encoders.compilation import Compiler
from raypan.nn.encoders.packing import Packing
from raypan.utils.errors import UserError

_POSITIONS = "embeddings.position_embeddings.weight"
_PROJECTION = re.compile(r"(?<=attention\.self\.)(query|key|value)(?=\.)")
_KEPT = """vocab_size hidden_size num_hidden_layers num_attention_heads intermediate_size hidden_act
hidden_dropout_prob attention_probs_dropout_prob type_vocab_size layer_norm_eps pad_token_id"""


def as_longformer(source: Pretrained, length: int, window: int) -> Pretrained:
    """Make a Longformer of a RoBERTa or BERT, with tiled positions and global projections."""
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


class _Band(Bert):
    def __init__(self, backbone: Any, compiler: Compiler) -> None:
        super().__init__(backbone, compiler)
        for layer in backbone.encoder.layer:
            layer.attention.self.key_global = _FoldedKeys(layer.attention.self.key_global)

    def __call__(self, ids: Tensor, segments: Tensor, packing: Packing, only_cls: bool) -> Tensor:
        *layers, last = self.backbone.encoder.layer
        reaches = {layer.attention.self.one_sided_attn_window_size for layer in layers}
        bands = {each: Attention(packing, self.compiler, each, sees_cls=True) for each in reaches}
        states = self.embedded(ids, torch.zeros_like(ids), packing)

        def forward(layer: Any, states: Tensor, inputs: Tensor) -> Any:
            own = layer.attention.self
            query, key, value = self.projected((own.query, own.key, own.value), inputs)
            band = bands[own.one_sided_attn_window_size]
            attended = band(query, key, value, own.dropout * own.training)
            put = attended.index_copy if attended.requires_grad else attended.index_copy_
            attended = put(0, packing.starts, _from_cls(own, inputs, packing))
            return self.compiler(after_attention, layer, attended, states)

        inputs = rounded(states)
        for layer in layers:
            states, inputs = self.run_layer(forward, layer, states, inputs)
        attended = _from_cls(last.attention.self, inputs, packing)
        return after_attention(last, attended, states[packing.starts])[0]


class Longformer(Encoder):
    paths: ClassVar[Mapping[str, type[Bert]]] = {"longformer": _Band}

    def forward(self, batch: Mapping[str, Tensor], only_cls: bool = True) -> Tensor:
        assert only_cls
        return super().forward(batch, only_cls)

    def by_transformers(self, batch: Mapping[str, Tensor]) -> Tensor:
        is_global = torch.zeros_like(batch["mask"])
        is_global[:, 0] = 1
        masks = {"attention_mask": batch["mask"], "global_attention_mask": is_global}
        return self.backbone(batch["ids"], **masks).last_hidden_state


class _FoldedKeys(nn.Module):
    """Takes a query back through the key weights, so that it can meet the states themselves. The
    bias would add the same to every score. It is a module because ZeRO-3 gathers for modules."""

    def __init__(self, keys: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = keys.weight, keys.bias

    def forward(self, query: Tensor, together: bool) -> Tensor:
        weight = self.weight.unflatten(0, query.shape[1:])
        groups = [query] if together else query.split(1)  # Alone, it rounds alike in any batch.
        return torch.cat([torch.einsum("bhd,hdw->bhw", each, weight) for each in groups])


def _from_cls(attention: Any, states: Tensor, packing: Packing) -> Tensor:
    """CLS's attention to all tokens, with no token's global key or value ever computed."""
    heads = attention.num_heads, attention.head_dim
    query = attention.query_global(states[packing.starts]).unflatten(1, heads)
    probes = attention.key_global(query * attention.head_dim**-0.5, packing.together)
    groups, mixed, totals = packing.groups(states), [], []
    for group, probe in zip(groups, probes.chunk(len(groups)), strict=True):
        group = group.to(probe.dtype)
        scores = (probe @ group.mT).float()
        if packing.real is not None:
            scores = scores.masked_fill(~packing.real[:, None], -torch.inf)
        weights = nn.functional.dropout(scores.softmax(2), attention.dropout, attention.training)
        totals.append(weights.sum(2, keepdim=True))
        mixed.append((weights / totals[-1].clamp(min=1e-12)) @ group)
    # After dropout the weights do not sum to 1, and the values' bias must follow their total.
    values = attention.value_global(torch.cat(mixed)).unflatten(2, heads).diagonal(0, 1, 2).mT
    return (values * torch.cat(totals)).flatten(1).to(values.dtype)
