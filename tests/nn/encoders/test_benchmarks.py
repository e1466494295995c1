"""The benchmarks' code at a tiny size, with the CPU in the GPU's place."""

from dataclasses import replace

import pytest

from benchmarks.speed import encoders, encoders_inputs
from benchmarks.speed.measure import Bench
from raypan.core.model import Runtime
from raypan.nn.encoders import backbone
from tests import backbones, corpora

pytestmark = pytest.mark.slow

COMPARED = ["longformer", "longformer-training", "deberta", "roberta"]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    corpora.write_pairs(folder / "corpus/test", 4, range(4), words=60)
    for split in "train", "validation":
        corpora.write_documents(folder / "pan23/medium" / split, 8)
    backbones.tiny("roberta", folder / "roberta", initializer_range=0.1)
    return Bench(folder / "corpus", folder / "pan23", folder, 2)


@pytest.fixture(autouse=True)
def tiny(bench, monkeypatch):
    for name in "BASE", "SMALL":
        monkeypatch.setattr(encoders_inputs, name, str(bench.work / "roberta"))
    monkeypatch.setattr(encoders, "TRAINING_STEPS", 2)


@pytest.mark.parametrize("name", COMPARED)
def test_both_rows_are_measured_where_there_is_a_gpu(name, bench, monkeypatch):
    sizes = dict.fromkeys(["text_batches", "sample_batches", "paragraph_batches"], (3,))
    stand_in = replace(encoders.GPU, runtime=Runtime(gpu=False, precision="bf16"), **sizes)
    monkeypatch.setattr(encoders, "GPU", stand_in)
    monkeypatch.setattr(encoders, "has_gpu", lambda: True)
    monkeypatch.setattr(backbone, "attends_together", lambda device: True)
    on_gpu, on_cpu = encoders.BENCHMARKS[name](bench)
    assert on_gpu.target
    for row in on_gpu, on_cpu:
        assert len(row.ratios) == 2
        assert "answers within" in row.detail


@pytest.mark.parametrize("name", COMPARED)
def test_without_a_gpu_its_row_is_not_measured(name, bench, monkeypatch):
    monkeypatch.setattr(encoders, "has_gpu", lambda: False)
    assert "not measured" in next(encoders.BENCHMARKS[name](bench)).cells()


def test_a_peer_with_other_answers_stops_the_benchmark(bench, monkeypatch):
    monkeypatch.setattr(encoders.peers, "plain_transformers", lambda *_: lambda size: 0.0)
    with pytest.raises(AssertionError, match="the answers differ"):
        encoders.longformer_scoring(bench, encoders.CPU)


def test_a_decoders_step_is_compared_with_one_on_padded_inputs(bench, monkeypatch):
    monkeypatch.setattr(encoders_inputs, "DECODER", backbones.tiny("llama", bench.work / "llama"))
    found, detail = encoders.decoder_training(bench, encoders.CPU)
    assert len(found) == 2
    assert "answers within" in detail


def test_int8_reports_its_cost_in_accuracy(bench):
    speed, accuracy = encoders.int8(bench)
    assert speed.ratios
    assert "macro F1" in accuracy.detail
