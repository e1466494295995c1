"""This module runs transformers and sentence-transformers with their best ordinary settings."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.encoders_inputs import without_fast_paths
from benchmarks.speed.measure import seconds
from raypan.corpus.records import Record
from raypan.nn.batching import Example, collate
from raypan.nn.model import NeuralModel

Scorer = Callable[[int], np.ndarray]  # From a batch size to each pair's probability.


def _dtype(model: NeuralModel) -> torch.dtype:
    return torch.bfloat16 if model.runtime.precision == "bf16" else torch.float32


def plain_transformers(model: NeuralModel, examples: Sequence[Example]) -> Scorer:
    """Run the model's heads on transformers' own encoder, with tokenised input sorted by length."""
    network = without_fast_paths(model).network
    network.encoder.to(_dtype(model))
    order = np.argsort([-len(example["ids"]) for example in examples], kind="stable")

    @torch.inference_mode()
    def score(size: int) -> np.ndarray:
        groups = (order[start : start + size] for start in range(0, len(order), size))
        logits = [network(collate([examples[n] for n in each], model.device)) for each in groups]
        return torch.cat(logits)[:, 0].sigmoid().cpu().numpy()[np.argsort(order)]

    return score


def cross_encoder(model: NeuralModel, records: Sequence[Record], folder: Path) -> Scorer:
    """Score from text with a CrossEncoder, whose classifier has the layers of an `nli` head."""
    import transformers
    from sentence_transformers import CrossEncoder

    name, head = model.settings.backbone, model.network.head
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=1, dtype=torch.float32
    )
    classifier.classifier.dense.load_state_dict(head[0].state_dict())
    classifier.classifier.out_proj.load_state_dict(head[-1].state_dict())
    classifier.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    options = {"device": str(model.device), "model_kwargs": {"dtype": _dtype(model)}}
    encoder = CrossEncoder(str(folder), max_length=512, **options)
    pairs = [tuple(record.texts) for record in records]
    return lambda size: encoder.predict(pairs, batch_size=size, show_progress_bar=False)


def best_size(work: Callable[[int], object], sizes: Sequence[int], warm_up: bool) -> int:
    """Return the batch size at which the same work takes least time."""
    times = {}
    for size in sizes:
        with suppress(torch.OutOfMemoryError):
            times[size] = min(seconds(partial(work, size)) for _ in range(1 + warm_up))
    return min(times, key=times.__getitem__)
