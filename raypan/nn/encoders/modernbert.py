"""ModernBERT on packed tokens."""

from typing import Any

import torch
from torch import Tensor

from raypan.nn.encoders.attention import Attention
from raypan.nn.encoders.bert import Bert
from raypan.nn.encoders.packing import Packing


class ModernBert(Bert):
    def __call__(self, ids: Tensor, segments: Tensor, packing: Packing, only_cls: bool) -> Tensor:
        backbone, config, compiler = self.backbone, self.backbone.config, self.compiler
        states, kinds = backbone.embeddings(input_ids=ids), {}
        for kind in sorted(set(config.layer_types)):
            reach = config.sliding_window if kind == "sliding_attention" else None
            turn = backbone.rotary_emb(states, packing.positions[None], kind)
            kinds[kind] = Attention(packing, compiler, reach), [each[0, :, None] for each in turn]

        def forward(layer: Any, kind: str, states: Tensor) -> Any:
            attention, turn = kinds[kind]
            query, key, value = compiler(_before_attention, layer, states, *turn)
            attended = attention(query, key, value, config.attention_dropout * layer.training)
            if only_cls and layer is backbone.layers[-1]:
                return _after_attention(layer, attended[packing.starts], states[packing.starts])
            return compiler(_after_attention, layer, attended, states)

        for layer, kind in zip(backbone.layers, config.layer_types, strict=True):
            states = self.run_layer(forward, layer, kind, states)
        return backbone.final_norm(states)


def _before_attention(layer: Any, states: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
    projected = layer.attn.Wqkv(layer.attn_norm(states))
    query, key, value = projected.unflatten(1, (3, -1, layer.attn.head_dim)).unbind(1)
    return _rotated(query, cos, sin), _rotated(key, cos, sin), value


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = heads.chunk(2, 2)
    return (heads * cos + torch.cat([-second, first], 2) * sin).to(heads.dtype)


def _after_attention(layer: Any, attended: Tensor, states: Tensor) -> Tensor:
    states = states + layer.attn.out_drop(layer.attn.Wo(attended))
    return states + layer.mlp(layer.mlp_norm(states))
