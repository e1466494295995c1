"""FlashAttention over packed tokens: no padding, and with a band and dropout where asked."""

from functools import cache

import torch
from torch import Tensor

from raypan.nn.encoders.packing import Packing


def fits(query: Tensor) -> bool:
    features = query.shape[2]
    has_kernel = query.dtype == torch.bfloat16 and features % 8 == 0 and features <= 128
    return has_kernel and _runs_on(query.device)


@cache
def _runs_on(device: torch.device) -> bool:
    is_nvidia = device.type == "cuda" and not torch.version.hip
    is_built = is_nvidia and torch.backends.cuda.is_flash_attention_available()
    return is_built and torch.cuda.get_device_capability(device) >= (8, 0)


def attend(
    query: Tensor, key: Tensor, value: Tensor, packing: Packing, reach: int | None, dropout: float
) -> tuple[Tensor, Tensor]:
    """The result, and by heads by tokens the log of each softmax's total, which has no gradient.

    torch's public `varlen_attn` calls the same kernel, but offers no dropout.
    """
    attended, log_totals, *_ = torch.ops.aten._flash_attention_forward(
        *(query, key, value, packing.bounds, packing.bounds, packing.width, packing.width),
        dropout_p=dropout,
        is_causal=False,
        return_debug_mask=False,
        window_size_left=reach,
        window_size_right=reach,
    )
    return attended, log_totals


def with_cls(
    attended: Tensor,
    log_totals: Tensor,
    query: Tensor,
    cls_keys: Tensor,
    cls_values: Tensor,
    owners: Tensor,
    is_far: Tensor,
    kept: Tensor | None,
) -> Tensor:
    """Adds one key to each finished softmax: CLS, for the tokens whose band does not reach it.

    `kept` is what dropout leaves of that key's weight, by heads by tokens.
    """
    scores = (query.float() * cls_keys[owners]).sum(2) * query.shape[2] ** -0.5
    share = ((scores - log_totals.T).sigmoid() * is_far[:, None])[..., None]
    weight = share if kept is None else share * kept.T[..., None]
    return torch.addcmul(attended * (1 - share), weight, cls_values[owners]).to(attended.dtype)
