"""Decoders, LoRA, gradient checkpointing, and first weights that go straight to a file."""

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.core.model import WEIGHTS, Runtime
from raypan.corpus.records import Record
from raypan.nn import tensor_files
from raypan.storage.stored_file import checksum
from raypan.storage.uri import Uri
from raypan.tasks.style_change.models.document import Document
from raypan.tasks.style_change.models.nli import Nli
from raypan.tasks.verification.models.longformer import LongformerVerifier
from raypan.tasks.verification.models.siamese import Siamese
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import backbones, corpora, networks

pytestmark = pytest.mark.slow

TASKS = {Nli: "style-change", Document: "style-change"}


@pytest.fixture
def make(tmp_path):
    def make(kind, backbone, **settings):
        task = TASKS.get(kind, "verification")
        if task == "verification":
            data = corpora.write_pairs(tmp_path / "data", 24, range(8), words=60)
        else:
            data = corpora.write_documents(tmp_path / "data", 6)
        corpus = corpora.load(task, data, tmp_path / "staged")
        folder = backbones.tiny(backbone, tmp_path / backbone)
        return networks.untrained(kind, corpus, backbone=folder, **settings), corpus

    return make


@pytest.mark.parametrize("lora", [{}, {"lora_rank": 4}], ids=["whole", "lora"])
@pytest.mark.parametrize(
    ("kind", "backbone"), [(Nli, "llama"), (Nli, "gpt2"), (Siamese, "llama"), (Nli, "roberta")]
)
def test_it_learns_and_scores_the_same_from_its_folder(kind, backbone, lora, make, tmp_path):
    model, corpus = make(kind, backbone, max_tokens=48, **lora)
    trained, losses = networks.trained(model, corpus, 30, rate=5e-3)
    assert np.mean(losses[-5:]) < np.mean(losses[:5])
    records = corpus.read()[:4]
    loaded = networks.reloaded(TASKS.get(kind, "verification"), trained, tmp_path / "model").model
    np.testing.assert_array_equal(*(networks.scores(each, records) for each in (trained, loaded)))
    networks.assert_scores_stand_alone(loaded, records)


@pytest.mark.parametrize("backbone", ["llama", "roberta", "deberta-v2", "modernbert"])
def test_lora_changes_only_its_adapters_and_merges_them_for_scoring(backbone, make):
    model, corpus = make(Nli, backbone, max_tokens=48, lora_rank=2)
    trained = networks.trained(model, corpus, 5, rate=2e-2)[0]
    before, after = (safetensors.torch.load(each.files[WEIGHTS]) for each in (model, trained))
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert any("lora_B" in name for name in changed)
    assert all(".lora_" in name or name.startswith("head.") for name in changed)
    batch = networks.batch_of(model, corpus.read(model.epoch_samples(corpus, seeded_rng(0))[:4]))
    assert not any("lora" in name for name in trained.network.state_dict())
    with torch.no_grad():
        torch.testing.assert_close(trained.network(batch), trained.loaded().eval()(batch))


def test_a_decoder_reads_to_the_end_and_takes_its_own_tokens_for_text(make):
    model = make(Nli, "llama")[0]
    (example,) = model.encode([Record(None, ["one </s> two", "three"])])
    end = model.tokens.after[0]
    assert (example["ids"][-1], np.count_nonzero(example["ids"] == end)) == (end, 2)
    records = [Record(None, ["the same start", last]) for last in ("and one", "and two")]
    assert np.ptp(networks.scores(model, records)) > 0


@pytest.mark.parametrize("kind", [Nli, Siamese, Document])
def test_a_backbone_may_have_its_own_names_for_its_sizes(kind, make):
    model, corpus = make(kind, "distilbert")
    values = networks.scores(model.on(Runtime(gpu=False, workload=4)), corpus.read()[:4])
    assert np.ptp(values) > 0


def test_the_other_models_refuse_a_decoder(make):
    with pytest.raises(UserError, match="Only `nli` and `siamese` take decoders"):
        make(Document, "llama")


def test_without_lora_a_models_stored_settings_have_no_new_keys(make):
    assert not [key for key in make(Nli, "bert")[0].settings.model_dump() if "lora" in key]


@pytest.mark.parametrize(
    ("kind", "backbone", "own"),
    [
        *((Nli, each, {}) for each in ("roberta", "deberta-v2", "modernbert", "llama")),
        (Nli, "llama", {"lora_rank": 2}),
        (LongformerVerifier, "roberta", {"attention_window": 16, "trained_layers": None}),
    ],
)
def test_gradient_checkpointing_keeps_less_and_gives_the_same_gradients(kind, backbone, own, make):
    model, corpus = make(kind, backbone, **own)
    batch = networks.batch_of(model, corpus.read(model.epoch_samples(corpus, seeded_rng(0))[:4]))

    def run(checkpoints):
        network, kept = model.loaded().train(), []
        if checkpoints:
            model.checkpoint_gradients(network)
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
            loss = networks.loss_of(model, network, batch)
        loss.backward()
        return [each.grad for each in network.parameters()], len(kept)

    (expected, many), (found, few) = run(False), run(True)
    torch.testing.assert_close(found, expected)
    assert few < 0.8 * many


def test_first_weights_in_a_file_are_those_in_memory(make, tmp_path):
    model, corpus = make(Nli, "roberta", lora_rank=2)
    stored = Nli.untrained(model.settings, corpus, 0, Uri.of(tmp_path / "first")).files[WEIGHTS]
    assert bytes(stored) == model.files[WEIGHTS]
    assert stored.checksum == checksum(model.files[WEIGHTS])


SHAPES = st.lists(st.integers(0, 4), max_size=3)
DTYPES = st.sampled_from([torch.float32, torch.bfloat16, torch.int64, torch.bool])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.dictionaries(st.text("aé./0", min_size=1), st.tuples(SHAPES, DTYPES), max_size=4))
def test_tensor_files_agree_with_the_safetensors_library(tmp_path_factory, layout):
    tensors = {name: (9 * torch.rand(shape)).to(dtype) for name, (shape, dtype) in layout.items()}
    written = tensor_files.write(Uri.of(tmp_path_factory.mktemp("tensors") / "file"), tensors)
    torch.testing.assert_close(safetensors.torch.load(bytes(written)), tensors, rtol=0, atol=0)
    file = tensor_files.TensorFile(safetensors.torch.save(tensors))
    for name, each in tensors.items():
        if (size := each.numel()) > 1:
            assert torch.equal(file.read(name, 1, size), each.flatten()[1:])
