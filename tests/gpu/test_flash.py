"""What FlashAttention's dropout does, read from values that are rows of the identity."""

import os

import pytest
import torch

from raypan.nn.encoders import flash
from raypan.nn.encoders.attention import Attention
from raypan.nn.encoders.compilation import Compiler
from raypan.nn.encoders.packing import Packing
from tests.backbones import batch_of
from tests.gpu import DEVICE

pytestmark = pytest.mark.skipif(os.environ[DEVICE] != "gpu", reason="the kernel needs a GPU")

LENGTHS, HEADS, FEATURES, DROPOUT = [64, 40, 64, 9], 12, 64, 0.25


@pytest.mark.parametrize(("reach", "sees_cls"), [(None, False), (8, False), (8, True)])
def test_dropout_zeroes_its_share_of_the_weights_in_both_passes(reach, sees_cls):
    torch.manual_seed(0)
    packing = Packing(batch_of(LENGTHS)["mask"].cuda(), True)
    query, key = torch.randn(2, packing.total, HEADS, FEATURES).cuda().bfloat16()
    if not flash.fits(query):
        pytest.skip("this GPU has no FlashAttention")
    value = torch.eye(FEATURES).to(query)[packing.positions, None].repeat(1, HEADS, 1)
    attention = Attention(packing, Compiler(), reach, sees_cls)
    whole = attention(query, key, value, 0.0).float().view_as(value)
    dropped = attention(query, key, value.requires_grad_(not sees_cls), DROPOUT).view_as(value)
    kept = dropped > 0
    torch.testing.assert_close(dropped.float(), whole * kept / (1 - DROPOUT), rtol=0.03, atol=1e-4)
    for keys in slice(None), 0:
        share = kept[..., keys][whole[..., keys] > 0].float().mean()
        assert share.item() == pytest.approx(1 - DROPOUT, abs=0.08)
    if not sees_cls:
        dropped.sum().backward()
        totals = torch.stack([each.float().sum(0) for each in dropped.split(LENGTHS)])
        expected = totals[packing.owners, :, packing.positions]
        torch.testing.assert_close(value.grad[..., 0].float(), expected, rtol=0.03, atol=1e-3)
