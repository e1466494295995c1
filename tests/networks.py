"""Neural models in plain PyTorch, with no training job around them."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from raypan.core import catalog
from raypan.core.model import WEIGHTS, Runtime
from raypan.core.predictor import Predictor
from raypan.nn.batching import collate, padded
from raypan.nn.encoders import compilation
from raypan.nn.model import to_safetensors
from raypan.storage.uri import Uri
from raypan.utils.hashing import seeded_rng

CPU = Runtime(gpu=False)


def untrained(kind, corpus, seed=0, **settings):
    name = kind.__module__.rpartition(".")[2]
    return kind.untrained(kind.Settings(name=name, **settings), corpus, seed).on(CPU)


def batch_of(model, records, seed=0):
    examples = [model.example(record, seeded_rng(seed, n)) for n, record in enumerate(records)]
    weights = padded([np.ones(len(example["labels"]), np.float32) for example in examples])
    return collate(examples, model.device) | {"weights": torch.from_numpy(weights)}


def loss_of(model, network, batch):
    return model.loss(network(batch), batch, lambda rows: rows) / batch["weights"].sum()


def trained(model, corpus, steps, size=8, rate=3e-3):
    """The model after some steps of AdamW, and each step's loss."""
    torch.manual_seed(0)
    network, losses = model.loaded().train(), []
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0)
    for step in range(steps):
        records = corpus.read(model.epoch_samples(corpus, seeded_rng("lessons", step))[:size])
        loss = loss_of(model, network, batch_of(model, records, step))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    files = {**model.files, WEIGHTS: to_safetensors(network.state_dict())}
    return type(model)(model.settings, files, model.runtime), losses


def scores(model, records, **runtime):
    model = model.on(Runtime(gpu=False, **runtime)) if runtime else model
    return model.predict(model.encode(records))


def reloaded(task, model, folder):
    Predictor(catalog.task(task), model).save(Uri.of(folder))
    return Predictor.load(Uri.of(folder)).on(CPU)


def assert_scores_stand_alone(model, records):
    """Whatever the batches and the order, and nearly so in bf16."""
    alone = [scores(model, [record]) for record in records]
    expected = np.concatenate(alone)
    assert np.ptp(expected) > 1e-4
    for budget in 1, 300, 10**6:
        np.testing.assert_allclose(scores(model, records, batch_tokens=budget), expected, atol=2e-6)
    np.testing.assert_allclose(scores(model, records[::-1]), np.concatenate(alone[::-1]), atol=2e-6)
    rounded = scores(model, records, precision="bf16")
    assert rounded.dtype == np.float64
    assert 0 < np.abs(rounded - expected).max() < 0.03


def assert_can_be_sharded(model, batches):
    """What ZeRO-3 needs: the same calls for any batch, and each parameter used by its owner."""
    network = model.loaded().train()
    names = {module: name for name, module in network.named_modules()}
    owners = {id(each): module for module in names for each in module.parameters(recurse=False)}
    running, calls, strays = [None], [], set()

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor):
                used = {owners[id(x)] for x in tree_leaves((args, kwargs)) if id(x) in owners}
                strays.update(names[owner] for owner in used - {running[-1]})
            return result

    def enter(module, inputs):
        running.append(module)
        calls[-1].append(names[module])

    def leave(module, inputs, outputs):
        running.pop()

    with ExitStack() as hooks, Watch():
        for module in names:
            hooks.enter_context(module.register_forward_pre_hook(enter))
            hooks.enter_context(module.register_forward_hook(leave))
        for batch in batches:
            calls.append([])
            assert loss_of(model, network, batch).isfinite()
    assert not strays
    assert all(order == calls[0] for order in calls[1:])


def while_compiling(work, *arguments):
    """The work's result, and the parts that ran compiled. They are traced, but get no kernels."""
    compiled, ran = compilation._compiled, set()

    def traced(part, backend):
        def run(*given):
            result = compiled(part, "aot_eager")(*given)
            ran.add(part.__name__)
            return result

        return run

    with patch.object(compilation, "_compiled", traced):
        return work(*arguments), ran
