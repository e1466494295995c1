"""Fused attention over packed tokens, which skips the blocks that no query sees."""

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention

from raypan.nn.encoders.packing import Packing

BLOCK = 128


def block_mask(packing: Packing, reach: int | None, sees_cls: bool) -> BlockMask:
    """Return a mask in which a query sees the keys from `low` to below `high`, and `also`.

    torch's own builder would ask about every pair of tokens. The bounds never fall from one query
    to the next, so a block's first and last query tell all.
    """
    total, device = packing.total, packing.starts.device
    start, high = packing.starts[packing.owners].int(), packing.ends[packing.owners].int()
    low = start
    if reach is not None:
        own = torch.arange(total, dtype=torch.int32, device=device)
        low, high = start.maximum(own - reach), high.minimum(own + reach + 1)
    also = (start if sees_cls else low).clone()

    def sees(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return ((key >= low[query]) & (key < high[query])) | (key == also[query])

    first = torch.arange(0, total, BLOCK, device=device)
    last = (first + BLOCK - 1).clamp(max=total - 1)
    some = (first < high[last, None]) & (last >= low[first, None])
    some |= also[first, None] // BLOCK == first // BLOCK
    whole = (first >= low[last, None]) & (first + BLOCK <= high[first, None])
    whole &= (first + BLOCK <= total)[:, None]
    return BlockMask.from_kv_blocks(
        *_listed(some & ~whole),
        *_listed(whole),
        BLOCK_SIZE=BLOCK,
        mask_mod=sees,
        seq_lengths=(total, total),
        compute_q_blocks=torch.is_grad_enabled(),
    )


def attend(query: Tensor, key: Tensor, value: Tensor, mask: BlockMask) -> Tensor:
    return flex_attention(query, key, value, block_mask=mask)


def _listed(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, how many blocks are set, and the blocks' numbers with those first."""
    marks = blocks[None, None].int()
    return marks.sum(3).int(), marks.argsort(dim=3, descending=True, stable=True).int()
