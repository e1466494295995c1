"""Each fast path against transformers. `together` is the way that a GPU takes, here on the CPU."""

import logging
from functools import cache

import pytest
import torch
import torch._inductor.config
from hypothesis import given, settings
from hypothesis import strategies as st
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn.attention import flex_attention

from raypan.nn.encoders import attention, backbone, flash, flex
from raypan.nn.encoders.backbone import Encoder
from raypan.nn.encoders.compilation import Compiler
from raypan.nn.encoders.longformer import Longformer
from raypan.nn.encoders.packing import Packing
from tests.backbones import batch_of, fetched, loaded, sharpened

pytestmark = pytest.mark.slow

CHANGES = {
    "bert": {},
    "roberta": {},
    "deberta-v2": {"position_buckets": 32},
    "modernbert": {"local_attention": 16, "num_hidden_layers": 3},
    "longformer": {"attention_window": [8, 160, 8], "num_hidden_layers": 3},
}
every_kind = pytest.mark.parametrize("kind", CHANGES)


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    @cache
    def pretrained(kind, **changes):
        return sharpened(fetched(kind, tmp_path_factory.mktemp(kind), **CHANGES[kind] | changes))

    def encoder(kind, fast=True, compiler=None, **changes):
        source = pretrained(kind, **changes)
        architecture = Longformer if kind == "longformer" else Encoder
        made = loaded(architecture(source.files(), fast), source.weights)
        assert (made.path is not None) == fast
        if compiler:
            made.path.compiler = compiler
        return made

    return encoder


def as_flash_would(query, key, value, packing, reach, dropout):
    """What the kernel is to give, from all pairs of tokens. tests/gpu runs the kernel itself."""
    places = torch.arange(packing.total)
    owners = torch.bucketize(places, packing.bounds, right=True)
    near = (places[:, None] - places).abs() <= (reach or packing.total)
    with torch.autocast("cpu", enabled=False):
        scores = torch.einsum("qhd,khd->hqk", query.float(), key.float()) * key.shape[2] ** -0.5
        scores = scores.masked_fill(~near | (owners[:, None] != owners), -torch.inf)
        weights = torch.dropout(scores.softmax(2), dropout, True)
        attended = torch.einsum("hqk,khd->qhd", weights, value.float())
    return attended.to(value.dtype), scores.logsumexp(2).detach()


@pytest.fixture(params=["apart", "together", "flash"])
def every_way(request, monkeypatch):
    monkeypatch.setattr(backbone, "attends_together", lambda device: request.param != "apart")
    monkeypatch.setattr(attention, "_BLOCK_TOGETHER", 200)
    monkeypatch.setattr(flash, "fits", lambda query: request.param == "flash")
    monkeypatch.setattr(flash, "attend", as_flash_would)


def test_a_flash_kernel_that_is_wrong_or_missing_is_not_used(monkeypatch, caplog):
    def one_too_far(query, key, value, packing, reach, dropout):
        return as_flash_would(query, key, value, packing, reach + 1, dropout)

    for kernel, is_right in (flash.attend, False), (one_too_far, False), (as_flash_would, True):
        monkeypatch.setattr(flash, "attend", kernel)
        assert flash.is_right(torch.device("cpu")) == is_right
    assert caplog.text.count("without FlashAttention") == 2


@pytest.fixture
def together(monkeypatch):
    monkeypatch.setattr(backbone, "attends_together", lambda device: True)
    torch.compiler.reset()


def outputs(encoder, lengths, only_cls=False):
    batch, only_cls = batch_of(lengths), only_cls or isinstance(encoder, Longformer)
    states = encoder(batch, only_cls).float()
    return states if only_cls else states[batch["mask"].bool()]


def with_gradients(encoder, lengths, only_cls=False, bf16=False):
    encoder.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        output = outputs(encoder, lengths, only_cls)
    (output * torch.arange(output.numel()).view_as(output).sin()).sum(1).mean().backward()
    gradients = {
        name: torch.zeros_like(each) if each.grad is None else each.grad
        for name, each in encoder.named_parameters()
    }
    return {"output": output.detach(), **gradients}


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@every_kind
@pytest.mark.parametrize(
    "lengths", [[1], [3, 2], [16, 16], [37, 1, 16, 5], [129, 301, 130]], ids=str
)
def test_outputs_and_gradients_are_those_of_transformers(kind, lengths, make, every_way):
    ours, theirs = make(kind), make(kind, fast=False)
    for only_cls in {True, kind == "longformer"}:
        expected = with_gradients(theirs, lengths, only_cls)
        assert_same(with_gradients(ours, lengths, only_cls), expected)
        with torch.no_grad():
            assert_same(outputs(ours, lengths, only_cls), expected["output"])


def test_the_longformer_at_the_paper_s_length_and_window(make, every_way):
    ours, theirs = (make("longformer", fast, attention_window=512) for fast in (True, False))
    assert_same(with_gradients(ours, [1024, 700]), with_gradients(theirs, [1024, 700]))


@every_kind
def test_bf16_is_no_further_from_fp32_than_in_transformers(kind, make, every_way):
    lengths = [150, 97, *range(1, 60, 2)]
    exact = with_gradients(make(kind, fast=False), lengths)

    def errors(found):
        squares = {name: (found[name].float() - exact[name]).square().sum() for name in exact}
        return torch.stack([squares.pop("output"), sum(squares.values())]).sqrt()

    ours = errors(with_gradients(make(kind), lengths, bf16=True))
    assert (ours > 0).all()
    assert (ours <= errors(with_gradients(make(kind, fast=False).bfloat16(), lengths))).all()
    # Under autocast the two round in the same places, and chance decides, above all in gradients.
    mixed = errors(with_gradients(make(kind, fast=False), lengths, bf16=True))
    # A CPU that trains also rounds the attention scores, as transformers' eager attention does.
    assert (ours <= torch.tensor([1.1, 1.4]) * mixed).all()


@every_kind
def test_attention_has_dropout_that_follows_the_seed(kind, make, every_way):
    encoder = make(kind).train()
    for name, module in encoder.named_modules():
        if isinstance(module, torch.nn.Dropout) and not name.endswith("self.dropout"):
            module.p = 0

    def drawn(seed):
        torch.manual_seed(seed)
        return outputs(encoder, [90, 7])

    assert torch.equal(drawn(0), drawn(0))
    assert not torch.allclose(drawn(0), drawn(1), atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "changes"), [("big_bird", {}), ("deberta-v2", {"conv_kernel_size": 3})]
)
def test_another_architecture_runs_in_transformers(kind, changes, tmp_path):
    pretrained = fetched(kind, tmp_path, **changes)
    encoder, batch = loaded(Encoder(pretrained.files()), pretrained.weights), batch_of([9, 4])
    assert encoder.path is None
    assert torch.equal(encoder(batch, only_cls=True), encoder.by_transformers(batch)[:, 0])


@torch.no_grad()
def test_deberta_projects_its_positions_once_for_each_set_of_weights(make):
    ours, theirs, calls = make("deberta-v2"), make("deberta-v2", fast=False), []
    ours.backbone.encoder.rel_embeddings.register_forward_hook(lambda *_: calls.append(1))
    with torch.autocast("cpu", torch.bfloat16):
        outputs(ours, [9])
    for _ in range(2):
        for lengths in [9, 4], [70]:
            assert_same(outputs(ours, lengths), outputs(theirs, lengths))
        weights = {name: each * 1.1 for name, each in theirs.state_dict().items()}
        ours.load_state_dict(weights), theirs.load_state_dict(weights)
    assert len(calls) == 3


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(1, 700) | st.sampled_from([128, 256]), min_size=1, max_size=4),
    st.sampled_from([None, 2, 64, 128, 256]),
    st.booleans(),
)
def test_the_block_mask_is_the_one_that_torch_would_build(lengths, reach, sees_cls):
    packing = Packing(batch_of(lengths)["mask"], True)
    owners, positions, total = packing.owners, packing.positions, packing.total

    def sees(batch, head, query, key):
        near = (query - key).abs() <= (reach or total)
        return (owners[query] == owners[key]) & (near | (sees_cls & (positions[key] == 0)))

    ours, places = flex.block_mask(packing, reach, sees_cls), torch.arange(total)
    everything = 0, 0, places[:, None], places
    assert torch.equal(ours.mask_mod(*everything), sees(*everything))
    theirs = flex_attention.create_block_mask(sees, None, None, total, total, "cpu")
    assert torch.equal(ours.to_dense(), theirs.to_dense())
    assert (ours.full_kv_num_blocks <= theirs.full_kv_num_blocks).all()
    for row, count in enumerate(ours.full_kv_num_blocks[0, 0]):
        full = theirs.full_kv_indices[0, 0, row, : theirs.full_kv_num_blocks[0, 0, row]]
        assert torch.isin(ours.full_kv_indices[0, 0, row, :count], full).all()


@pytest.mark.parametrize(
    ("kind", "graphs"), [("roberta", 3), ("modernbert", 4), ("deberta-v2", 2), ("longformer", 3)]
)
@torch.no_grad()
def test_a_few_compiled_parts_serve_all_layers_and_shapes(kind, graphs, make, together):
    counter = CompileCounterWithBackend("eager")
    ours, theirs = make(kind, compiler=Compiler(True, counter)), make(kind, fast=False)
    for lengths in [32], [129, 301, 130], [128, 128], [200], [3, 2], [500, 1, 77, 9]:
        assert_same(outputs(ours, lengths), outputs(theirs, lengths))
    assert ours.path.compiler.on
    assert counter.frame_count == graphs


@pytest.mark.parametrize("kind", ["modernbert", "longformer"])
def test_the_gradients_through_flex_attention(kind, make, together, monkeypatch):
    # torch has no fused backward pass for the CPU, but its reference one runs here.
    monkeypatch.setattr(flex_attention, "_validate_device", lambda *tensors: None)
    monkeypatch.setattr(attention, "attend", None)
    ours, lengths = make(kind, compiler=Compiler(True, "eager")), [129, 201, 3]
    assert_same(with_gradients(ours, lengths), with_gradients(make(kind, fast=False), lengths))


@torch.no_grad()
def test_the_longformer_with_the_fused_kernel(make, together, monkeypatch):
    monkeypatch.setattr(attention, "attend", None)
    # To save time, the other parts are not compiled, and the compiler is not probed.
    monkeypatch.setattr(Compiler, "__call__", lambda self, part, *arguments: part(*arguments))
    monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", True)
    monkeypatch.setattr("torch._inductor.config.cpp_cache_precompile_headers", False)
    ours, theirs = (make("longformer", fast, attention_window=512) for fast in (True, False))
    ours.path.compiler.on = True
    for lengths in [1024, 701, 3], [129, 130]:
        assert_same(outputs(ours, lengths), outputs(theirs, lengths))
    assert ours.path.compiler.on


@torch.no_grad()
def test_a_machine_without_a_compiler_still_scores(make, together, caplog):
    ours, lengths = make("bert", compiler=Compiler(True)), [200, 9]
    broken = {"cpp.cxx": ("no-such-compiler",), "fx_graph_cache": False}
    with torch._inductor.config.patch(broken), caplog.at_level(logging.WARNING):
        assert_same(outputs(ours, lengths), outputs(make("bert", fast=False), lengths))
    assert caplog.text.count("Going on without compiling") == 1


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (32, 32), (5, 33), (70, 70)])
def test_bf16_attention_on_a_cpu_has_the_gradients_of_fp32(queries, keys):
    torch.manual_seed(0)
    given = [torch.randn(1, length, 2, 8).bfloat16() for length in (queries, keys, keys)]
    results = []
    for dtype in torch.bfloat16, torch.float32:
        inputs = [each.to(dtype).detach().requires_grad_() for each in given]
        attended = attention.attend(*inputs, None, 0)
        found = attended, *torch.autograd.grad(attended.sin().sum(), inputs)
        results.append([each.float() for each in found])
    torch.testing.assert_close(*results, atol=0.04, rtol=0.04)
