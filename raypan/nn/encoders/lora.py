"""LoRA through peft: a backbone stays frozen, and each linear layer learns a low-rank change."""

import json
from typing import Any

from torch import nn

FILE = "lora.json"


def settings_file(rank: int, alpha: float | None) -> bytes:
    return json.dumps({"r": rank, "lora_alpha": alpha or 2 * rank}).encode()


def add_adapters(backbone: Any, settings: bytes) -> None:
    import peft

    given = json.loads(settings)
    linear = "all-linear"
    config = peft.LoraConfig(r=given["r"], lora_alpha=given["lora_alpha"], target_modules=linear)
    peft.inject_adapter_in_model(config, backbone)


def pretrained_name(name: str) -> str | None:
    """Return a weight's name before the backbone got adapters, or None for an adapter's own."""
    return None if ".lora_" in name else name.replace(".base_layer.", ".")


def merge_adapters(module: nn.Module) -> None:
    """Merge the adapters into plain layers, so that they cost no time in scoring."""
    from peft.tuners.lora import LoraLayer

    for name, child in module.named_children():
        if isinstance(child, LoraLayer):
            child.merge()
            setattr(module, name, child.get_base_layer())
        else:
            merge_adapters(child)
