import pytest
import torch

from raypan.nn.encoders.backbone import Encoder
from raypan.nn.encoders.longformer import Longformer, as_longformer
from raypan.utils.errors import UserError
from tests.backbones import batch_of, fetched, loaded, sharpened


@pytest.mark.parametrize("kind", ["roberta", "bert"])
@pytest.mark.parametrize("fast", [True, False])
def test_a_converted_encoder_is_unchanged_within_one_window(kind, fast, tmp_path):
    source = sharpened(fetched(kind, tmp_path))
    batch = batch_of([30, 17])
    batch["segments"].zero_()
    expected = loaded(Encoder(source.files(), fast=False), source.weights)(batch)[:, 0]
    converted = as_longformer(source, 1024, 64)
    longformer = loaded(Longformer(converted.files(), fast), converted.weights)
    torch.testing.assert_close(longformer(batch), expected, atol=1e-5, rtol=1e-4)
    assert longformer(batch_of([1024])).isfinite().all()


def test_a_backbone_that_cannot_be_this_longformer_is_refused(tmp_path):
    with pytest.raises(UserError, match="Longformer, RoBERTa or BERT"):
        as_longformer(fetched("modernbert", tmp_path / "other"), 1024, 512)
    with pytest.raises(UserError, match="reads 4096 tokens"):
        as_longformer(fetched("longformer", tmp_path / "short"), 5000, 512)


def test_frozen_layers_keep_no_activations(tmp_path):
    def kept(layers):
        source = fetched("roberta", tmp_path, num_hidden_layers=layers)
        pretrained, sizes = as_longformer(source, 200, 16), []
        encoder = loaded(Longformer(pretrained.files()), pretrained.weights).train()
        encoder.freeze_below(2)
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), id):
            encoder(batch_of([200, 90]))
        return sum(sizes)

    assert kept(5) == kept(2) > kept(1) > 0


def test_dropout_in_cls_s_attention_is_that_of_transformers(tmp_path, monkeypatch):
    """The folded values must scale their bias by what dropout leaves of the weights."""

    def dropout(values, p, training, inplace=False):
        is_attention = values.shape[-1] == 16
        return values * (torch.arange(16) % 3 > 0) / 0.9 if is_attention else values

    monkeypatch.setattr(torch.nn.functional, "dropout", dropout)
    source = fetched("longformer", tmp_path, num_hidden_layers=1, attention_window=8)
    pretrained = sharpened(as_longformer(source, 16, 8))
    fast, slow = (
        loaded(Longformer(pretrained.files(), fast), pretrained.weights) for fast in (True, False)
    )
    batch = batch_of([16, 16])
    torch.testing.assert_close(fast.train()(batch), slow.train()(batch), atol=1e-5, rtol=1e-4)
