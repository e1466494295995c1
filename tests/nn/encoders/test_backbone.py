import json

import pytest
import torch
import transformers

from raypan.nn.encoders.backbone import BackboneSettings, Encoder, fetch, positions
from raypan.utils.errors import UserError
from tests import backbones


def fetched(backbone, **settings):
    return fetch(BackboneSettings(name="any", backbone=str(backbone), **settings))


def rebuilt(pretrained):
    encoder = Encoder(pretrained.files()).eval()
    encoder.backbone.load_state_dict(pretrained.weights)
    return encoder


def batch(length):
    ids = torch.randint(10, 100, (1, length), generator=torch.Generator().manual_seed(0))
    return {"ids": ids, "mask": torch.ones_like(ids), "segments": torch.zeros_like(ids)}


@pytest.mark.parametrize("kind", backbones.KINDS)
def test_an_encoder_rebuilt_from_its_files_is_the_checkpoint(kind, tmp_path):
    pretrained = fetched(backbones.tiny(kind, tmp_path))
    theirs = transformers.AutoModel.from_pretrained(tmp_path)
    expected = theirs(batch(40)["ids"]).last_hidden_state
    torch.testing.assert_close(rebuilt(pretrained)(batch(40)), expected)
    assert not any(str(tmp_path).encode() in file for file in pretrained.files().values())


@pytest.mark.parametrize("kind", backbones.KINDS)
def test_only_bert_reads_segments(kind, tmp_path):
    encoder, second = rebuilt(fetched(backbones.tiny(kind, tmp_path))), batch(9)
    second["segments"] += 1
    assert torch.equal(encoder(second), encoder(batch(9))) == (kind != "bert")


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_positions_is_the_longest_input(kind, tmp_path):
    pretrained = fetched(backbones.tiny(kind, tmp_path))
    assert positions(pretrained.config.to_dict()) == 512
    assert rebuilt(pretrained)(batch(512)).shape == (1, 512, 32)


@pytest.mark.parametrize("kind", ["bert", "longformer", "modernbert"])
def test_layers_keeps_the_first_layers(kind, tmp_path):
    whole, cut = fetched(backbones.tiny(kind, tmp_path)), fetched(tmp_path, layers=1)
    assert set(cut.weights) == {name for name in whole.weights if ".1." not in name}
    assert all(torch.equal(each, whole.weights[name]) for name, each in cut.weights.items())
    assert rebuilt(cut)(batch(9)).isfinite().all()


def test_a_backbone_may_be_a_uri(tmp_path):
    local = fetched(backbones.tiny("bert", tmp_path))
    assert fetched(tmp_path.as_uri()).files() == local.files()


def test_a_folder_that_is_no_encoder_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"model\.backbone=.*cannot be loaded"):
        fetched(tmp_path)
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="not a text encoder"):
        fetched(tmp_path)


@pytest.mark.parametrize("pattern", ["tokenizer*", "*.safetensors"])
def test_a_checkpoint_that_lacks_files_is_refused(pattern, tmp_path):
    backbones.tiny("bert", tmp_path)
    for file in tmp_path.glob(pattern):
        file.unlink()
    with pytest.raises(UserError, match="cannot be loaded"):
        fetched(tmp_path)


@pytest.mark.parametrize("kind", ["EsmTokenizer", "BertJapaneseTokenizer", "FlaubertTokenizer"])
def test_a_tokenizer_in_python_is_refused_with_or_without_its_files(kind, tmp_path):
    backbones.tiny("bert", tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": kind}))
    with pytest.raises(UserError, match="cannot be loaded"):
        fetched(tmp_path)
    (tmp_path / "vocab.txt").write_text("\n".join(f"piece{number}" for number in range(99)))
    cause = "cannot be loaded" if kind == "FlaubertTokenizer" else f"{kind}, is written in Python"
    with pytest.raises(UserError, match=cause):
        fetched(tmp_path)


def test_damaged_weights_are_refused(tmp_path):
    backbones.tiny("bert", tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="cannot be loaded"):
        fetched(tmp_path)


def test_weights_of_another_architecture_are_refused(tmp_path):
    backbones.tiny("bert", tmp_path / "bert")
    backbones.tiny("modernbert", tmp_path / "other")
    (tmp_path / "other/model.safetensors").replace(tmp_path / "bert/model.safetensors")
    with pytest.raises(UserError, match="cannot be loaded"):
        fetched(tmp_path / "bert")


@pytest.mark.parametrize("kind", backbones.KINDS)
def test_only_the_last_layers_train_and_dropout_can_be_switched_off(kind, tmp_path):
    pretrained = fetched(backbones.tiny(kind, tmp_path))
    encoder = Encoder(pretrained.files(), dropout=0).train()
    encoder.backbone.load_state_dict(pretrained.weights)
    assert torch.equal(encoder(batch(9)), encoder(batch(9)))
    encoder.freeze_below(1)
    trained = [name for name, each in encoder.named_parameters() if each.requires_grad]
    last = f".{pretrained.config.num_hidden_layers - 1}."
    assert any(last in name for name in trained)
    assert not any(".0." in name or "embeddings" in name for name in trained)
