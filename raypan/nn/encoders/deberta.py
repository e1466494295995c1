"""DeBERTa-v3 on packed tokens, with its position projections kept from one batch to the next."""

from typing import Any

import torch
from torch import Tensor

from raypan.nn.encoders.attention import attend
from raypan.nn.encoders.bert import Bert, rounded
from raypan.nn.encoders.packing import Packing

Tables = list[tuple[Tensor, Tensor]]  # For each layer, the relative positions as keys and queries.


class Deberta(Bert):
    _kept: tuple[object, Tables] | None = None

    @staticmethod
    def supports(config: Any) -> bool:
        return bool(
            getattr(config, "relative_attention", False)
            and getattr(config, "share_att_key", False)
            and getattr(config, "position_buckets", 0) > 0
            and not getattr(config, "conv_kernel_size", 0)
            and {"c2p", "p2c"} <= set(config.pos_att_type or ())
        )

    def __call__(self, ids: Tensor, segments: Tensor, packing: Packing, only_cls: bool) -> Tensor:
        states, width = self.embedded(ids, segments, packing), packing.width
        distances = torch.arange(1 - width, width + 1, device=ids.device)
        ahead, behind = self._rows(-distances), self._rows(distances)

        def forward(layer: Any, states: Tensor, inputs: Tensor, *tables: Tensor) -> Any:
            own, attended = layer.attention.self, []
            as_keys, as_queries = tables[0][ahead], tables[1][behind]
            projected = self.projected((own.query_proj, own.key_proj, own.value_proj), inputs)
            for query, key, value in zip(*map(packing.groups, projected), strict=True):
                near = slice(width - query.shape[1], width + query.shape[1])
                bias = _by_offset(query, as_keys[near]) + _by_offset(key, as_queries[near]).mT
                if packing.real is not None:
                    bias.masked_fill_(~packing.real[:, None, None], -torch.inf)
                dropout = own.dropout.p * own.training
                attended.append(attend(query, key, value, bias, dropout, _scale(own)))
            return self.finished(layer, packing.joined(attended), states, packing, only_cls)

        inputs = rounded(states)
        for layer, tables in zip(self.backbone.encoder.layer, self._tables(ids), strict=True):
            states, inputs = self.run_layer(forward, layer, states, inputs, *tables)
        return states

    def _rows(self, distances: Tensor) -> Tensor:
        from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

        encoder = self.backbone.encoder
        span = encoder.position_buckets
        buckets = make_log_bucket_position(distances, span, encoder.max_relative_positions)
        return (buckets.long() + span).clamp(0, 2 * span - 1)

    def _tables(self, ids: Tensor) -> Tables:
        encoder = self.backbone.encoder
        if encoder.training or torch.is_grad_enabled():
            self._kept = None  # An optimiser may change weights without raising their versions.
            return self._project()
        versions = [each._version for each in encoder.parameters()]
        state = versions, ids.device, torch.is_autocast_enabled(ids.device.type)
        if self._kept is None or self._kept[0] != state:
            self._kept = state, self._project()
        return self._kept[1]

    def _project(self) -> Tables:
        embeddings, tables = self.backbone.encoder.get_rel_embedding(), []
        for layer in self.backbone.encoder.layer:
            own = layer.attention.self
            rows, heads = own.pos_dropout(embeddings), (own.num_attention_heads, -1)
            keys, queries = (
                project(rows).unflatten(1, heads) * _scale(own)
                for project in (own.key_proj, own.query_proj)
            )
            tables.append((keys, queries))
        return tables


def _scale(attention: Any) -> float:
    return float((3 * attention.attention_head_size) ** -0.5)


def _by_offset(tokens: Tensor, table: Tensor) -> Tensor:
    """At [i, j], token i times the table's row for the offset j - i. Offsets start at 1 - length.

    Read with rows that are one shorter, the products shift by one in each row: no gathering.
    """
    length = tokens.shape[1]
    products = torch.einsum("bihd,mhd->bhim", tokens, table).flatten(2)
    return products[..., length - 1 : -1].unflatten(2, (length, -1))[..., :length]
