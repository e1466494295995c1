"""Each fast encoder against transformers, with the kernels that a GPU really runs."""

import os

import pytest
import torch

from raypan.nn.encoders.backbone import Encoder
from raypan.nn.encoders.longformer import Longformer
from tests.backbones import batch_of, fetched, loaded, sharpened
from tests.gpu import DEVICE

WHERE = "cuda" if os.environ[DEVICE] == "gpu" else "cpu"
CHANGES = {
    "bert": {},
    "roberta": {},
    "deberta-v2": {"position_buckets": 32},
    "modernbert": {"local_attention": 16, "num_hidden_layers": 3},
    "longformer": {"attention_window": [8, 160, 8], "num_hidden_layers": 3},
}
BATCHES = [129, 301, 130], [150, 97, *range(1, 60, 2)], [256, 256]
# BERT's compiled parts are RoBERTa's.
every_path = pytest.mark.parametrize(
    ("kind", "mode"),
    [(kind, "eager") for kind in CHANGES] + [(kind, "compiled") for kind in list(CHANGES)[1:]],
)


@pytest.fixture
def make(kind, tmp_path):
    source = sharpened(fetched(kind, tmp_path, **CHANGES[kind]))
    architecture = Longformer if kind == "longformer" else Encoder
    torch.backends.cuda.enable_cudnn_sdp(False)  # As a model does when it takes a GPU.

    def encoder(mode):
        made = architecture(source.files(), mode != "transformers", mode == "compiled")
        return loaded(made, source.weights).to(WHERE)

    return encoder


def outputs(encoder, lengths, bf16=False):
    batch = {name: each.to(WHERE) for name, each in batch_of(lengths).items()}
    with torch.autocast(WHERE, torch.bfloat16, enabled=bf16):
        states = encoder(batch).float()
    return states if isinstance(encoder, Longformer) else states[batch["mask"].bool()]


def gradients(encoder, lengths, bf16=False):
    encoder.zero_grad()
    output = outputs(encoder, lengths, bf16)
    (output * torch.arange(output.numel()).view_as(output).to(WHERE).sin()).sum(1).mean().backward()
    found = (torch.zeros_like(p) if p.grad is None else p.grad for p in encoder.parameters())
    return output.detach(), torch.cat([each.float().flatten() for each in found])


def error(found, exact):
    return float((found - exact).norm() / exact.norm())


@every_path
def test_in_fp32_outputs_and_gradients_are_those_of_transformers(mode, make):
    ours, theirs = make(mode), make("transformers")
    for lengths in BATCHES:
        expected = gradients(theirs, lengths)
        torch.testing.assert_close(gradients(ours, lengths), expected, atol=1e-4, rtol=0)
        with torch.no_grad():
            torch.testing.assert_close(outputs(ours, lengths), expected[0], atol=1e-4, rtol=0)
    assert ours.path.compiler.on == (mode == "compiled")


@every_path
def test_in_bf16_they_are_no_further_from_fp32_than_in_transformers(mode, make):
    ours, scorer, exact = make(mode), make(mode), make("transformers")
    theirs = make("transformers").bfloat16()
    for module in scorer.modules():
        if type(module) is torch.nn.Linear:
            module.bfloat16()  # As in a network that is loaded for scoring.

    def over_batches(encoder, bf16=False):
        found = [gradients(encoder, lengths, bf16) for lengths in BATCHES]
        return [torch.cat(each) for each in zip(*found, strict=True)]

    expected = over_batches(exact)
    allowed = list(map(error, over_batches(theirs), expected))
    learning = list(map(error, over_batches(ours, bf16=True), expected))
    with torch.no_grad():
        scoring = error(torch.cat([outputs(scorer, each, True) for each in BATCHES]), expected[0])
    assert 0 < learning[0] <= allowed[0]
    assert 0 < learning[1] <= 1.2 * allowed[1]  # Chance has a larger part in the gradients.
    assert 0 < scoring <= allowed[0]
    assert ours.path.compiler.on == scorer.path.compiler.on == (mode == "compiled")


@every_path
def test_gradient_checkpointing_changes_no_gradient_with_dropout_on(mode, make):
    plain, saving = make(mode).train(), make(mode).train()
    saving.checkpoint_gradients()

    def drawn(encoder, lengths):
        torch.manual_seed(0)
        return gradients(encoder, lengths, bf16=True)[1]

    for lengths in BATCHES:
        assert error(drawn(saving, lengths), drawn(plain, lengths)) < 0.01
    assert saving.path.compiler.on == (mode == "compiled")


@pytest.mark.parametrize("kind", ["bert", "deberta-v2", "modernbert"])
def test_a_pass_without_gradients_draws_the_same_dropout(make):
    """Gradient caching under ZeRO-3 rests on this."""
    encoder, found = make("eager").train(), []
    for is_learning in True, False:
        torch.manual_seed(0)
        with torch.set_grad_enabled(is_learning):
            found.append(outputs(encoder, [200, 7], bf16=True).detach())
    assert error(*found) < 0.02


@pytest.mark.parametrize("kind", CHANGES)
@pytest.mark.parametrize("learns", [True, False], ids=["learning", "frozen"])
def test_attention_has_dropout_that_follows_the_seed(learns, make):
    encoder = make("eager").train().requires_grad_(learns)
    for name, module in encoder.named_modules():
        if isinstance(module, torch.nn.Dropout) and not name.endswith("self.dropout"):
            module.p = 0

    def drawn(seed):
        torch.manual_seed(seed)
        return outputs(encoder, [200, 7], bf16=True)

    assert torch.equal(drawn(0), drawn(0))
    assert not torch.allclose(drawn(0), drawn(1), atol=1e-2)
