import pytest
import torch

from raypan.encoders.backbone import BackboneSettings, Encoder, fetch
from raypan.encoders.longformer import Longformer, as_longformer
from raypan.errors import UserError
from tests import backbones


def fetched(kind, folder):
    return fetch(BackboneSettings(name="any", backbone=backbones.tiny(kind, folder)))


def loaded(encoder, weights):
    encoder.backbone.load_state_dict(weights)
    return encoder.eval()


def batch_of(lengths):
    torch.manual_seed(0)
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
    ids = torch.randint(10, 100, mask.shape) * mask
    return {"ids": ids, "mask": mask, "segments": torch.zeros_like(ids)}


def sharpened(weights):
    """Fresh weights attend almost evenly, which would hide a wrong band."""
    torch.manual_seed(0)
    return {
        name: each + 0.3 * torch.randn_like(each) if "attention.self" in name else each
        for name, each in weights.items()
    }


@pytest.mark.parametrize(
    ("window", "lengths"),
    [(8, [2]), (8, [3, 2]), (8, [37, 16, 5]), (4, [9]), (32, [301, 129, 130]), (512, [1024, 700])],
)
def test_the_fast_path_has_the_outputs_and_gradients_of_transformers(window, lengths, tmp_path):
    pretrained = as_longformer(fetched("longformer", tmp_path), 1024, window)
    weights, results = sharpened(pretrained.weights), []
    for fast in True, False:
        encoder = loaded(Longformer(pretrained.files(), fast), weights)
        output = encoder(batch_of(lengths))
        (output * torch.linspace(-1, 1, 32)).mean().backward()
        gradients = {
            name: torch.zeros_like(each) if each.grad is None else each.grad
            for name, each in encoder.named_parameters()
        }
        results.append({"output": output, **gradients})
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["roberta", "bert"])
@pytest.mark.parametrize("fast", [True, False])
def test_a_converted_encoder_is_unchanged_within_one_window(kind, fast, tmp_path):
    source = fetched(kind, tmp_path)
    source.weights.update(sharpened(source.weights))
    batch = batch_of([30, 17])
    expected = loaded(Encoder(source.files()), source.weights)(batch)[:, 0]
    converted = as_longformer(source, 1024, 64)
    longformer = loaded(Longformer(converted.files(), fast), converted.weights)
    torch.testing.assert_close(longformer(batch), expected, atol=1e-5, rtol=1e-4)
    assert longformer(batch_of([1024])).isfinite().all()


def test_a_backbone_that_cannot_be_this_longformer_is_refused(tmp_path):
    with pytest.raises(UserError, match="Longformer, RoBERTa or BERT"):
        as_longformer(fetched("modernbert", tmp_path / "other"), 1024, 512)
    with pytest.raises(UserError, match="reads 4096 tokens"):
        as_longformer(fetched("longformer", tmp_path / "short"), 5000, 512)
