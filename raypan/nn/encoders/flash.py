"""FlashAttention over packed tokens: no padding, and with a band and dropout where asked."""

import logging
from functools import cache

import torch
from torch import Tensor

from raypan.nn.encoders.packing import Packing
from raypan.utils.errors import first_line

log = logging.getLogger(__name__)


def fits(query: Tensor) -> bool:
    features = query.shape[2]
    has_kernel = query.dtype == torch.bfloat16 and features % 8 == 0 and features <= 128
    return has_kernel and _runs_on(query.device)


@cache
def _runs_on(device: torch.device) -> bool:
    is_nvidia = device.type == "cuda" and not torch.version.hip
    is_built = is_nvidia and torch.backends.cuda.is_flash_attention_available()
    return is_built and torch.cuda.get_device_capability(device) >= (8, 0) and is_right(device)


@torch.no_grad()
def is_right(device: torch.device) -> bool:
    """Return whether the kernel, which is private to torch, agrees with the plain formula."""
    places, reach = torch.arange(40, device=device), 5
    packing = Packing((places < places.new_tensor([[40], [23]])).long(), together=True)
    sample = torch.randn(3, packing.total, 2, 16, generator=torch.Generator().manual_seed(0))
    query, key, value = sample.to(device, torch.bfloat16)
    is_seen = (packing.positions[:, None] - packing.positions).abs() <= reach
    is_seen &= packing.owners[:, None] == packing.owners
    with torch.autocast(device.type, enabled=False):
        scores = torch.einsum("qhd,khd->hqk", query.float(), key.float()) * 16**-0.5
        scores = scores.masked_fill(~is_seen, -torch.inf)
        expected = (
            torch.einsum("hqk,khd->qhd", scores.softmax(2), value.float()),
            scores.logsumexp(2),
        )
    try:
        found = attend(query, key, value, packing, reach, 0.0)
        torch.testing.assert_close(found, expected, atol=0.05, rtol=0, check_dtype=False)
    except (AssertionError, RuntimeError) as error:
        log.warning(f"Going on without FlashAttention, which failed its check: {first_line(error)}")
        return False
    return True


def attend(
    query: Tensor, key: Tensor, value: Tensor, packing: Packing, reach: int | None, dropout: float
) -> tuple[Tensor, Tensor]:
    """Return the attended values, and the log of each softmax's total, by heads by tokens.

    The totals have no gradient. torch's public `varlen_attn` calls the same kernel, but offers no
    dropout.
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
    """Add one key to each finished softmax: CLS, for the tokens whose band does not reach it.

    `kept` is what dropout leaves of that key's weight, by heads by tokens.
    """
    scores = (query.float() * cls_keys[owners]).sum(2) * query.shape[2] ** -0.5
    share = ((scores - log_totals.T).sigmoid() * is_far[:, None])[..., None]
    weight = share if kept is None else share * kept.T[..., None]
    return torch.addcmul(attended * (1 - share), weight, cls_values[owners]).to(attended.dtype)
