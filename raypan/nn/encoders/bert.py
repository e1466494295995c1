"""BERT and RoBERTa on packed tokens, and the parts of a layer that their descendants kept."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from raypan.nn.encoders.attention import Attention
from raypan.nn.encoders.compilation import Compiler
from raypan.nn.encoders.packing import Packing

# torch's check would compare a weight's shape from before ZeRO-3 released it with that after.
CHECKPOINTING: dict[str, Any] = {"use_reentrant": False, "determinism_check": "none"}


class Bert:
    """Runs transformers' modules in its own order, so the checkpoint stays the ordinary one."""

    def __init__(self, backbone: Any, compiler: Compiler) -> None:
        self.backbone, self.compiler, self.checkpoints_gradients = backbone, compiler, False

    @staticmethod
    def supports(config: Any) -> bool:
        return not getattr(config, "is_decoder", False)

    def __call__(self, ids: Tensor, segments: Tensor, packing: Packing, only_cls: bool) -> Tensor:
        """Return a state for each packed token, or for each input's first."""
        states, attention = self.embedded(ids, segments, packing), Attention(packing, self.compiler)

        def forward(layer: Any, states: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
            own = layer.attention.self
            query, key, value = self.projected((own.query, own.key, own.value), inputs)
            attended = attention(query, key, value, own.dropout.p * own.training)
            return self.finished(layer, attended, states, packing, only_cls)

        inputs = rounded(states)
        for layer in self.backbone.encoder.layer:
            states, inputs = self.run_layer(forward, layer, states, inputs)
        return states

    def run_layer(self, forward: Callable[..., Any], *arguments: Any) -> Any:
        if self.checkpoints_gradients and torch.is_grad_enabled():
            return checkpoint(forward, *arguments, **CHECKPOINTING)
        return forward(*arguments)

    def embedded(self, ids: Tensor, segments: Tensor, packing: Packing) -> Tensor:
        embeddings = self.backbone.embeddings
        # RoBERTa and its kin count positions from above the padding token's id.
        positions = packing.positions + (getattr(embeddings, "padding_idx", -1) + 1)
        given = {"input_ids": ids, "token_type_ids": segments, "position_ids": positions}
        return embeddings(**{name: each[None] for name, each in given.items()})[0]

    def projected(self, projections: Sequence[nn.Module], states: Tensor) -> list[Tensor]:
        heads = self.backbone.config.num_attention_heads
        return [
            each.unflatten(1, (heads, -1)) for each in self.compiler(_each, projections, states)
        ]

    def finished(
        self, layer: Any, attended: Tensor, states: Tensor, packing: Packing, only_cls: bool
    ) -> tuple[Tensor, Tensor]:
        if only_cls and layer is self.backbone.encoder.layer[-1]:
            return after_attention(layer, attended[packing.starts], states[packing.starts])
        return self.compiler(after_attention, layer, attended, states)


def after_attention(layer: Any, attended: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
    """Return the layer's states, and the same as the next layer's projections will read them."""
    states = _added(layer.attention.output, attended, states)
    states = _added(layer.output, _widened(layer.intermediate, states), states)
    return states, rounded(states)


def rounded(states: Tensor) -> Tensor:
    """Round states for scoring once, where autocast would round them anew for each product.

    In training they stay as they are, because gradients are better added in fp32.
    """
    kind = states.device.type
    is_rounded = torch.is_autocast_enabled(kind) and not states.requires_grad
    return states.to(torch.get_autocast_dtype(kind)) if is_rounded else states


def _widened(intermediate: Any, states: Tensor) -> Tensor:
    dense, activation = intermediate.dense, intermediate.intermediate_act_fn
    is_gelu = type(activation).__name__ == "GELUActivation"
    # Only a network that is loaded for scoring has bf16 weights, and those are never sharded.
    if is_gelu and states.is_cuda and dense.weight.dtype == torch.bfloat16:
        # cuBLAS applies GELU's tanh form as it writes the product: within 5e-4 of the exact one.
        return torch._addmm_activation(dense.bias, states.bfloat16(), dense.weight.T, use_gelu=True)
    wide = dense(states)
    # On a CPU, fresh memory for the widest tensor costs more than its GELU.
    return torch.ops.aten.gelu_(wide) if is_gelu and not wide.requires_grad else activation(wide)


def _added(output: Any, inner: Tensor, states: Tensor) -> Tensor:
    change = output.dropout(output.dense(inner))
    in_place = not change.requires_grad and change.dtype == states.dtype
    return output.LayerNorm(change.add_(states) if in_place else change + states)


def _each(projections: Sequence[nn.Module], states: Tensor) -> list[Tensor]:
    return [project(states) for project in projections]
