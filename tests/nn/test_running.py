"""How a neural model is run: its batches, int8, compiling, and what it tokenises."""

import pickle
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from raypan.core.model import Runtime
from raypan.corpus.records import Record
from raypan.nn.batching import usual_batch_tokens
from raypan.nn.encoders import onednn
from raypan.nn.encoders.int8 import Int8Linear
from raypan.nn.encoders.tokens import Tokens
from raypan.tasks.style_change.models.document import Document
from raypan.tasks.style_change.models.nli import Nli
from raypan.tasks.verification.models.longformer import LongformerVerifier
from raypan.tasks.verification.models.siamese import Siamese
from raypan.utils.errors import UserError
from tests import backbones, corpora, networks

MODELS = {
    "nli": (Nli, "roberta", {}),
    "nli on deberta": (Nli, "deberta-v2", {"pooling": "mean"}),
    "document": (Document, "modernbert", {}),
    "longformer": (LongformerVerifier, "roberta", {"window_tokens": 63, "attention_window": 16}),
    "siamese": (Siamese, "bert", {"max_tokens": 48, "windows": 2}),
}
every_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    pairs = corpora.write_pairs(folder / "in", 12, range(4), words=60)
    corpus = corpora.load("verification", pairs, folder / "staged")

    @cache
    def untrained(name):
        kind, backbone, settings = MODELS[name]
        backbone = backbones.tiny(backbone, folder / name, initializer_range=0.1)
        return networks.untrained(kind, corpus, backbone=backbone, **settings)

    return lambda name, **runtime: untrained(name).on(Runtime(gpu=False, **runtime))


def pairs(salt=""):
    texts = [corpora.prose(n, salt, 5 + 9 * n) for n in range(13)]
    return [Record("p", texts[n : n + 2]) for n in range(12)]


def short_of_memory(model, most):
    """The sizes of the batches that the network is given."""
    sizes = []

    def check(network, inputs):
        sizes.append(inputs[0]["ids"].numel())
        if sizes[-1] > most:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model.network.register_forward_pre_hook(check)
    return sizes


def test_out_of_memory_halves_the_batch_and_goes_on(make, caplog):
    model = make("nli", batch_tokens=10**6)
    sizes, expected = short_of_memory(model, 900), networks.scores(make("nli"), pairs())
    np.testing.assert_allclose(networks.scores(model, pairs()), expected, atol=1e-6)
    assert sizes[1] == sizes[0] // 2 > 900 >= model.batch_tokens > 300
    assert "Out of memory" in caplog.text
    sizes.clear()
    networks.scores(model, pairs())
    assert max(sizes) <= 900


def test_out_of_memory_with_one_input_is_a_clear_error(make):
    model = make("longformer")
    short_of_memory(model, 100)
    with pytest.raises(UserError, match="out of memory on cpu with a single input of 128 tokens"):
        networks.scores(model, pairs())


def test_weights_that_do_not_fit_are_a_clear_error(make, monkeypatch):
    full_card = torch.AcceleratorError("CUDA error: out of memory")
    full_card.error_code = 2
    for error in torch.OutOfMemoryError(), full_card:
        model = make("nli")
        monkeypatch.setattr(type(model.build()), "to", Mock(side_effect=error))
        with pytest.raises(UserError, match=r"the weights do not fit on cpu\. Use --device cpu"):
            networks.scores(model, pairs())


@pytest.mark.parametrize(("gibibytes", "tokens"), [(5.8, 4096), (22.4, 16384), (139, 65536)])
def test_the_usual_batch_follows_a_gpu_s_memory(gibibytes, tokens, monkeypatch):
    card = SimpleNamespace(total_memory=int(gibibytes * 2**30))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    assert usual_batch_tokens(torch.device("cuda")) == tokens


@every_model
def test_the_switch_back_to_transformers_gives_the_same_scores(name, make):
    fast, slow = make(name), make(name, fast=False)
    assert fast.network.encoder.path
    assert not slow.network.encoder.path
    np.testing.assert_allclose(*(networks.scores(m, pairs()) for m in (fast, slow)), atol=1e-6)


@every_model
def test_int8_is_near_fp32_and_does_not_depend_on_the_batch(name, make):
    model, exact = make(name, precision="int8"), networks.scores(make(name), pairs())
    found = networks.scores(model, pairs())
    assert 1e-6 < np.abs(found - exact).max() < 0.2 * np.ptp(exact)
    alone = np.concatenate([networks.scores(model, [record]) for record in pairs()])
    np.testing.assert_allclose(found, alone, atol=1e-6)


@every_model
@pytest.mark.skipif(not onednn.is_available(), reason="needs oneDNN on x86-64")
def test_scoring_through_onednn_gives_the_answers_of_transformers(name, make):
    def is_prepacked(model):
        return any(isinstance(each, onednn.PrepackedLinear) for each in model.network.modules())

    ours, theirs = make(name), make(name, fast=False)
    assert is_prepacked(ours)
    assert not is_prepacked(theirs) and not is_prepacked(make(name, precision="bf16"))
    found, expected = (networks.scores(each, pairs()) for each in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_int8_token_keeps_its_precision_beside_a_huge_one():
    torch.manual_seed(0)
    linear, rows = torch.nn.Linear(64, 8), torch.randn(3, 64) * torch.tensor([[1], [1e4], [0]])
    torch.testing.assert_close(Int8Linear(linear)(rows)[::2], linear(rows)[::2], atol=0.02, rtol=0)


def test_int8_chooses_the_cpu_and_refuses_a_gpu():
    runtime = Runtime(precision="int8")
    assert runtime.gpu is False
    with pytest.raises(UserError, match="int8 is for CPUs"):
        replace(runtime, gpu=True)


@every_model
def test_it_compiles_only_for_a_job_that_repays_it(name, make):
    def compiles(device, **runtime):
        model = make(name, **runtime)
        model.device = torch.device(device)
        return model.build().encoder.path.compiler.on

    assert not any(compiles("cuda", workload=workload) for workload in (0, 10**7))
    assert compiles("cuda", workload=10**11)
    assert not compiles("cuda", compile="never", workload=10**11)
    assert not compiles("cpu", workload=10**11)
    assert compiles("cpu", compile="always")


@pytest.mark.parametrize("name", ["nli", "document", "longformer"])
def test_a_text_is_tokenised_once_across_shards(name, make, monkeypatch):
    model, given, of = make(name), [], Tokens.of
    monkeypatch.setattr(Tokens, "of", lambda self, texts: given.extend(texts) or of(self, texts))
    records = pairs(f"once in {name}")
    for shard in records[:5], records[5:], records:
        pickle.loads(pickle.dumps(model.without_weights())).encode(shard)
    assert len(given) == 13
