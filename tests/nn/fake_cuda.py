"""`python -m tests.nn.fake_cuda FOLDER`: each network's forward pass and loss on fake CUDA tensors.

They have shapes, types and a device but no numbers, and torch refuses to mix them with the CPU's.
It runs in a process of its own, because it makes torch believe in a GPU.
"""

import ctypes
import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from raypan.core import catalog
from raypan.core.model import Runtime
from raypan.nn.batching import concatenated
from raypan.nn.encoders import flash
from raypan.nn.model import NeuralModel
from raypan.utils.hashing import seeded_rng
from tests import backbones, corpora, networks

CASES = {
    "verification/charcnn": [(None, {"filters": 8, "window_characters": 40})],
    "verification/evidence": [(None, {"shortest": 100, "episodes": 40})],
    "verification/longformer": [("roberta", {"attention_window": 16})],
    "verification/ngram-net": [(None, {"vocabulary": 500})],
    "verification/siamese": [("bert", {}), ("llama", {"lora_rank": 2})],
    "style-change/nli": [(each, {}) for each in ("roberta", "deberta-v2", "modernbert", "llama")],
    "style-change/document": [("modernbert", {})],
}


GUARD = """#include <c10/core/impl/DeviceGuardImplInterface.h>
C10_REGISTER_GUARD_IMPL(CUDA, c10::impl::NoOpDeviceGuardImpl<c10::DeviceType::CUDA>);
"""


def register_device_guard(folder):
    """Autograd asks a device for its stream, and a CPU build of torch has nobody to answer."""
    (source := folder / "guard.cpp").write_text(GUARD)
    root, library = Path(torch.__file__).parent, folder / "guard.so"
    flags = "-std=c++20", "-shared", "-fPIC", f"-I{root / 'include'}", f"-L{root / 'lib'}"
    subprocess.run(["c++", source, *flags, "-lc10", "-o", library], check=True)
    ctypes.CDLL(library)


def neural_models():
    names = ((task, name) for task in catalog.TASKS for name in catalog.models(task))
    return {
        "/".join(each)
        for each in names
        if issubclass(catalog.model(*each).trainable(), NeuralModel)
    }


def loss_on_cuda(model, batch, dtype, is_training):
    """A network reads back only the inputs' lengths, and their count of paragraphs or n-grams."""
    network = model.on(Runtime(gpu=False)).build().train(is_training)
    lengths = batch["mask"].flatten(0, -2).sum(1).tolist() if "mask" in batch else None
    units = int(batch["units"].max()) if "units" in batch else None
    count = int(batch["sizes"].sum()) if "sizes" in batch else units
    # Of an episode it reads the sizes, and with a reference the edges of the blocks.
    sizes = [
        (shape, edges)[:: 1 if shape[0] else 2]
        for shape, edges in zip(
            *(batch[n].tolist() for n in ("shape", "edges") if n in batch), strict=True
        )
    ]
    read = (each for own in sizes for each in own)
    with (
        FakeTensorMode(),
        patch.object(FakeTensor, "tolist", lambda self: next(read, lengths)),
        patch.object(FakeTensor, "__int__", lambda self: count),
    ):
        for module in network.modules():
            for name, each in [*module.named_parameters(recurse=False)]:
                setattr(module, name, torch.nn.Parameter(on_cuda(each), each.requires_grad))
            for name, each in [*module.named_buffers(recurse=False)]:
                setattr(module, name, on_cuda(each))
        with torch.autocast("cuda", dtype), torch.set_grad_enabled(is_training):
            batch = {name: on_cuda(each) for name, each in batch.items()}
            outputs = network(batch)
        if not model.has_additive_loss:  # As gradient caching joins its micro-batches.
            outputs = concatenated(outputs.split(2))
        return model.loss(outputs, batch, lambda rows: rows)


def on_cuda(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")


def losses(folder):
    data = {
        "verification": corpora.write_pairs(folder / "pairs", 16, range(8), words=60),
        "verification/evidence": corpora.write_authored(folder / "texts.jsonl", range(10), 2, 60),
        "style-change": corpora.write_documents(folder / "documents", 4),
    }
    for recipe, cases in CASES.items():
        task, name = recipe.split("/")
        corpus = corpora.load(task, data.get(recipe, data[task]), folder / name)
        for kind, own in cases:
            own = own | ({"backbone": backbones.tiny(kind, folder / kind)} if kind else {})
            model = networks.untrained(catalog.model(task, name).trainable(), corpus, **own)
            samples = corpus.read(model.epoch_samples(corpus, seeded_rng(0)))
            alone = [each for each in samples if str(each.id).startswith("home/")]
            samples = samples[:3] + alone[:1]
            batch = networks.batch_of(model, samples)
            for dtype, is_training in (torch.bfloat16, True), (torch.float16, False):
                with (
                    patch.object(flash, "_runs_on", return_value=True),
                    patch("torch.cuda.is_bf16_supported", return_value=True),
                    patch("torch.cuda.amp.common.amp_definitely_not_available", return_value=False),
                ):
                    loss = loss_on_cuda(model, batch, dtype, is_training)
                yield recipe, [loss.device.type, str(loss.dtype), list(loss.shape)]


if __name__ == "__main__":
    register_device_guard(Path(sys.argv[1]))
    print(json.dumps(list(losses(Path(sys.argv[1])))))
