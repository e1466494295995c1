"""This module makes the models and the text that the encoders' benchmarks run on."""

import json
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.measure import Bench
from raypan.core import catalog
from raypan.core.model import WEIGHTS, Runtime
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record, Source
from raypan.nn.batching import Batch, collate
from raypan.nn.model import NeuralModel, to_safetensors
from raypan.storage.uri import Uri
from raypan.tasks.style_change.boundaries import as_pairs
from raypan.tasks.style_change.models.nli import Nli, NliSettings
from raypan.tasks.verification.models.longformer import LongformerSettings, LongformerVerifier
from raypan.utils.hashing import seeded_rng

BASE = "FacebookAI/roberta-base"
SMALL = "google/bert_uncased_L-2_H-128_A-2"
DECODER = "HuggingFaceTB/SmolLM2-135M"


def _corpus(task: str, where: Path, scratch: Path) -> Corpus:
    return (
        catalog.task(task)
        .prepare(Source(Uri.of(where)), CorpusBuilder(Uri.of(scratch)), True)
        .load()
    )


@cache
def boundaries(bench: Bench, split: str) -> Corpus:
    where = bench.pan23 / "medium" / split
    return as_pairs(_corpus("style-change", where, bench.work / f"boundaries-{split}"))


def paragraph_pairs(bench: Bench, count: int) -> list[Record]:
    return boundaries(bench, "validation").sample(count, seeded_rng("benchmark")).read()


def text_pairs(bench: Bench, count: int) -> list[Record]:
    with (bench.corpus / "test" / "pairs.jsonl").open("rb") as lines:
        rows = map(json.loads, islice(lines, count))
        return [Record(row["id"], row["pair"], labels=[n % 2]) for n, row in enumerate(rows)]


def longformer(bench: Bench) -> NeuralModel:
    """Build the paper's Longformer on RoBERTa's weights. The corpus gives the fandoms' names."""
    settings = LongformerSettings(name="longformer", backbone=BASE)
    return LongformerVerifier.untrained(settings, boundaries(bench, "validation"), 0)


def nli(bench: Bench, backbone: str, **more: object) -> NeuralModel:
    """Build an `nli` model that truncates as a CrossEncoder does."""
    given = {"name": "nli", "backbone": backbone, "truncation": "longest-first"} | more
    return Nli.untrained(NliSettings.model_validate(given), boundaries(bench, "validation"), 0)


def deberta(bench: Bench) -> str:
    """Write a checkpoint with DeBERTa-v3's architecture, random weights and RoBERTa's tokenizer."""
    import transformers

    folder, like = bench.work / "deberta", transformers.AutoConfig.from_pretrained(BASE)
    sizes = "vocab_size hidden_size num_hidden_layers num_attention_heads intermediate_size"
    config = transformers.DebertaV2Config(
        **{name: getattr(like, name) for name in sizes.split()},
        pad_token_id=like.pad_token_id,
        relative_attention=True,
        position_buckets=256,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
        type_vocab_size=0,
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(BASE).save_pretrained(folder)
    return str(folder)


def samples(model: NeuralModel, records: list[Record]) -> Batch:
    examples = [model.example(record, seeded_rng("lesson", n)) for n, record in enumerate(records)]
    return collate([{**each, "weights": np.ones(1)} for each in examples], model.device)


def trained(bench: Bench, backbone: str, steps: int, rate: float) -> NeuralModel:
    """Train an `nli` model for some steps of 16 pairs from PAN 2023 medium's training set."""
    model = nli(bench, backbone, max_tokens=128, pooling="mean").on(Runtime(gpu=False))
    corpus, network = boundaries(bench, "train"), model.loaded().train()
    optimiser = torch.optim.AdamW(network.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for step in range(steps):
        batch = samples(model, corpus.sample(16, seeded_rng("step", step)).read())
        model.loss(network(batch), batch, lambda rows: rows).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return Nli(model.settings, {**model.files, WEIGHTS: to_safetensors(network.state_dict())})


def without_fast_paths(model: NeuralModel) -> NeuralModel:
    return model.on(replace(model.runtime, fast=False, compile="never"))
