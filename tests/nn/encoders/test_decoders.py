"""A decoder's inputs share rows, and none sees another."""

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.nn.encoders import decoders
from tests import backbones

pytestmark = pytest.mark.slow

WIDTHS = {"hidden_size": 32, "intermediate_size": 32, "head_dim": 16, "vocab_size": 100}
COUNTS = {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
TOKENS = {"pad_token_id": None, "bos_token_id": 0, "eos_token_id": 1}


def decoder(kind):
    """Its weights are large, so that a token from another input would show."""
    torch.manual_seed(0)
    own = {"initializer_range": 0.2, "sliding_window": 6}
    config = transformers.AutoConfig.for_model(kind, **WIDTHS | COUNTS | TOKENS | own)
    return transformers.AutoModel.from_config(config).eval()


def assert_as_if_alone(backbone, lengths):
    batch = backbones.batch_of(lengths)
    found = decoders.states(backbone, batch["ids"], batch["mask"], packs=True)
    together = torch.cat([row[:size] for row, size in zip(found, lengths, strict=True)])
    inputs = (row[None, :size] for row, size in zip(batch["ids"], lengths, strict=True))
    alone = torch.cat([backbone(input_ids=ids).last_hidden_state[0] for ids in inputs])
    torch.testing.assert_close(together, alone, rtol=1e-4, atol=1e-4)
    return together, alone


@pytest.mark.parametrize("kind", decoders.SHARING_ROWS)
def test_inputs_that_share_a_row_have_their_own_states_and_gradients(kind):
    backbone, shapes = decoder(kind), []
    backbone.get_input_embeddings().register_forward_pre_hook(
        lambda _, x: shapes.append(x[0].shape)
    )
    both = assert_as_if_alone(backbone, [3, 20, 1, 9, 8, 1, 11, 2])
    assert shapes[0] == (3, 20)
    weights = list(backbone.parameters())
    gradients = (torch.autograd.grad(each.sin().mean(), weights) for each in both)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=8))
def test_any_lengths_give_the_states_of_each_input_alone(lengths):
    with torch.no_grad():
        assert_as_if_alone(decoder("llama"), lengths)
