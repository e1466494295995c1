"""These benchmarks time the fast encoders beside transformers and sentence-transformers."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.speed import encoders_inputs as inputs
from benchmarks.speed import encoders_peers as peers
from benchmarks.speed.measure import Bench, Row, in_turn, ratios, seconds
from raypan.config.settings import Train
from raypan.core.model import Runtime
from raypan.corpus.records import Record
from raypan.nn.batching import Example, collate
from raypan.nn.encoders import tokens
from raypan.nn.model import NeuralModel
from raypan.tasks.style_change.task import macro_f1
from raypan.training.engine import adamw
from raypan.utils.environment import variables


@dataclass(frozen=True)
class Setup:
    """A setup says how many pairs a device times, and which batch sizes a peer may choose."""

    name: str
    runtime: Runtime
    tolerance: float  # Between our probabilities and a peer's.
    texts: int
    text_batches: Sequence[int]
    samples: int
    sample_batches: Sequence[int]
    paragraphs: int
    paragraph_batches: Sequence[int]


GPU = Setup(
    "GPU",
    Runtime(gpu=True, precision="bf16", compile="always"),
    tolerance=0.03,
    texts=512,
    text_batches=(8, 16, 32, 64),
    samples=256,
    sample_batches=(16, 32, 64),
    paragraphs=8192,
    paragraph_batches=(64, 128, 256, 512),
)
CPU = Setup(
    "CPU, fp32",
    Runtime(gpu=False, precision="fp32", compile="never"),
    tolerance=1e-5,
    texts=2,
    text_batches=(1, 2),
    samples=1,
    sample_batches=(1,),
    paragraphs=20,
    paragraph_batches=(2, 5),
)
TRAINING_STEPS = 300
Result = tuple[Sequence[float], str]  # A row's ratios and detail.


def has_gpu() -> bool:
    return torch.cuda.is_available()


def on_each_device(
    measure: Callable[[Bench, Setup], Result],
    work: str,
    peer: str,
    targets: tuple[str, str],
    bench: Bench,
) -> Iterator[Row]:
    for setup, target in zip((GPU, CPU), targets, strict=True):
        row = Row(f"{work}, {setup.name}", peer, target)
        if setup is GPU and not has_gpu():
            yield replace(row, detail="needs a GPU")
        elif setup is GPU or not bench.gpu_only:
            found, detail = measure(bench, setup)
            yield replace(row, ratios=found, detail=detail)


def gap(ours: np.ndarray, theirs: np.ndarray, setup: Setup) -> str:
    largest = np.abs(ours - theirs).max()
    if not largest <= setup.tolerance:
        raise AssertionError(f"the answers differ by {largest:.2g}")
    return f"answers within {largest:.0e}"


def rate(count: int, times: Sequence[float]) -> str:
    each = count / median(times)
    return f"{each:,.0f}" if each >= 100 else f"{each:.3g}"


def assert_compiled(network: torch.nn.Module, runtime: Runtime) -> None:
    if runtime.compile == "always" and not network.encoder.path.compiler.on:
        raise AssertionError("the encoder was to be compiled, and torch could not do it")


def scoring(
    bench: Bench,
    setup: Setup,
    model: NeuralModel,
    records: list[Record],
    sizes: Sequence[int],
    cross_encoder: bool = False,
) -> Result:
    model = model.on(setup.runtime)
    encoded, loading = model.encode(records), seconds(lambda: model.network)
    ours = partial(model.predict, encoded)
    answers = []
    first = seconds(lambda: answers.extend(ours()))
    assert_compiled(model.network, setup.runtime)
    rivals = {"transformers": peers.plain_transformers(model, encoded)}
    if cross_encoder:
        rivals["CrossEncoder"] = peers.cross_encoder(model, records, bench.work / "cross-encoder")
    best = {
        name: peers.best_size(each, sizes, bool(setup.runtime.gpu)) for name, each in rivals.items()
    }
    theirs: dict[str, np.ndarray] = {}

    def rival(name: str) -> None:
        theirs[name] = rivals[name](best[name])

    own, *others = in_turn(bench.runs, ours, *(partial(rival, name) for name in rivals))
    found = ratios(others[0], own)
    if cross_encoder:  # It starts from text, so our tokenising counts against it.
        from_text = [each + tokenising(model, records) for each in own]
        found = np.minimum(found, ratios(others[1], from_text)).tolist()
    rates = [
        f"{name} {rate(len(records), times)} at batch {best[name]}"
        for name, times in zip(rivals, others, strict=True)
    ]
    detail = [
        f"{rate(len(records), own)} pairs/s",
        *rates,
        gap(np.array(answers), np.array(list(theirs.values())), setup),
        f"loads in {loading:.1f} s",
    ]
    if setup.runtime.precision == "bf16":
        detail.append(bf16_error(model, encoded[:16]))
    if setup.runtime.compile == "always":
        eager = model.on(replace(model.runtime, compile="never"))
        times = in_turn(1 + bench.runs, partial(eager.predict, encoded))[0][1:]
        detail.append(f"compiles in {first - median(own):.0f} s")
        detail.append(f"{rate(len(records), times)} pairs/s not compiled")
    return found, "; ".join(detail)


@torch.no_grad()
def bf16_error(model: NeuralModel, examples: list[Example]) -> str:
    """Measure bf16's error in CLS's state, since an untrained head's answers would hide it."""
    batch, plain = collate(examples, model.device), inputs.without_fast_paths(model).network.encoder
    exact = plain(batch, only_cls=True)
    with torch.autocast(model.device.type, torch.bfloat16):
        states = model.network.encoder(batch, only_cls=True)
    ours, theirs = (
        float((each.float() - exact).norm() / exact.norm())
        for each in (states, plain.bfloat16()(batch, only_cls=True))
    )
    found = f"states {ours:.2%} from fp32, and those of transformers {theirs:.2%}"
    if not ours <= theirs:
        raise AssertionError(found)
    return found


def tokenising(model: NeuralModel, records: list[Record]) -> float:
    tokens.shared.cache_clear()
    fresh = model.without_weights()
    fresh.encode([Record(None, ["Loads the", "tokenizer."])])
    return seconds(partial(fresh.encode, records))


def longformer_scoring(bench: Bench, setup: Setup) -> Result:
    records = inputs.text_pairs(bench, setup.texts)
    return scoring(bench, setup, inputs.longformer(bench), records, setup.text_batches)


def deberta(bench: Bench, setup: Setup) -> Result:
    model = inputs.nli(bench, inputs.deberta(bench))
    records = inputs.paragraph_pairs(bench, setup.paragraphs)
    return scoring(bench, setup, model, records, setup.paragraph_batches)


def roberta(bench: Bench, setup: Setup) -> Result:
    model, records = inputs.nli(bench, inputs.BASE), inputs.paragraph_pairs(bench, setup.paragraphs)
    return scoring(bench, setup, model, records, setup.paragraph_batches, cross_encoder=True)


class Stepper:
    """A stepper takes optimizer steps as the recipe does, with dropout and frozen layers."""

    def __init__(self, model: NeuralModel, records: list[Record]) -> None:
        self.model, self.network = model, model.loaded().train()
        self.optimiser, self.samples = adamw(self.network, Train()), inputs.samples(model, records)
        for group in self.optimiser.param_groups:
            group["lr"] = 5e-5

    def outputs(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        bf16 = self.model.runtime.precision == "bf16"
        with torch.autocast(self.model.device.type, torch.bfloat16, enabled=bf16):
            return self.network(batch)

    def __call__(self, size: int) -> None:
        for start in range(0, len(self.samples["ids"]), size):
            batch = {name: each[start : start + size] for name, each in self.samples.items()}
            loss = self.model.loss(self.outputs(batch), batch, lambda rows: rows)
            loss.backward()
            self.optimiser.step()
            self.optimiser.zero_grad()
            loss.item()  # As the loop does. It waits for the GPU.

    @torch.no_grad()
    def answers(self) -> np.ndarray:
        self.network.eval()
        logits = self.outputs({name: each[:8] for name, each in self.samples.items()})
        self.network.train()
        return logits.sigmoid().cpu().numpy()


def timed_steps(
    bench: Bench, ours: Stepper, theirs: Stepper, size: int, pairs: int, agreement: str
) -> Result:
    own, other = in_turn(bench.runs, partial(ours, size), partial(theirs, size))
    rates = f"{rate(pairs, own)} pairs/s; transformers {rate(pairs, other)}"
    return ratios(other, own), f"{rates} at batch {size}; {agreement}"


def longformer_training(bench: Bench, setup: Setup) -> Result:
    model = inputs.longformer(bench).on(setup.runtime)
    records = inputs.text_pairs(bench, setup.samples)
    ours, theirs = Stepper(model, records), Stepper(inputs.without_fast_paths(model), records)
    agreement = gap(ours.answers(), theirs.answers(), setup)
    size = peers.best_size(theirs, setup.sample_batches, bool(setup.runtime.gpu))
    ours(size)
    assert_compiled(ours.network, setup.runtime)
    return timed_steps(bench, ours, theirs, size, len(records), agreement)


def decoder_training(bench: Bench, setup: Setup) -> Result:
    """Time training steps on one batch of mixed lengths, as training draws it."""
    size, layers = (32, None) if setup is GPU else (16, 4)
    model = inputs.nli(bench, inputs.DECODER, lora_rank=16, layers=layers).on(setup.runtime)
    records = inputs.paragraph_pairs(bench, size)
    ours, theirs = Stepper(model, records), Stepper(inputs.without_fast_paths(model), records)
    agreement = gap(ours.answers(), theirs.answers(), setup)
    for each in ours, theirs:
        each(size)
    return timed_steps(bench, ours, theirs, size, size, agreement)


def cpu_training(bench: Bench) -> Iterator[Row]:
    """Time steps with frozen layers. The peer gets the same layers, dropout and precision."""
    if bench.gpu_only:
        return
    precision = "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"
    model = inputs.nli(bench, inputs.BASE, layers=6, trained_layers=4, backbone_dropout=0)
    model, size = model.on(replace(CPU.runtime, precision=precision)), 16
    records = inputs.paragraph_pairs(bench, 2 * size)
    ours, theirs = Stepper(model, records), Stepper(inputs.without_fast_paths(model), records)
    agreement = gap(ours.answers(), theirs.answers(), GPU if precision == "bf16" else CPU)
    for each in ours, theirs:
        each(size)
    found = timed_steps(bench, ours, theirs, size, len(records), agreement)
    yield Row(f"Six-layer RoBERTa training step, CPU, {precision}", "transformers", "", *found)


def against(
    bench: Bench, model: NeuralModel, records: list[Record], **changes: str
) -> tuple[list[float], np.ndarray, float]:
    """Return the speed-up from a change of runtime, both sets of answers, and its first cost."""
    encoded, models = model.encode(records), [model]
    models.append(model.on(replace(model.runtime, **changes)))
    networks, answers = [each.network for each in models], {}

    def score(number: int) -> None:
        answers[number] = models[number].predict(encoded)

    score(0)  # What any first run costs is not the change's.
    first = seconds(partial(score, 1))
    assert_compiled(networks[1], models[1].runtime)
    plain, changed = in_turn(bench.runs, partial(score, 0), partial(score, 1))
    return ratios(plain, changed), np.array([answers[0], answers[1]]), first - median(changed)


def int8(bench: Bench) -> Iterator[Row]:
    model, records = inputs.nli(bench, inputs.BASE), inputs.paragraph_pairs(bench, CPU.paragraphs)
    gain = against(bench, model.on(CPU.runtime), records, precision="int8")[0]
    yield Row("RoBERTa in int8, CPU", "fp32", "", gain)
    model = inputs.trained(bench, inputs.SMALL, TRAINING_STEPS, 5e-4)
    records = inputs.paragraph_pairs(bench, 100 * CPU.paragraphs)
    gain, (exact, rounded), _ = against(bench, model.on(CPU.runtime), records, precision="int8")
    labels = np.concatenate([record.labels for record in records])
    before, after = (macro_f1(labels, each > 0.5) for each in (exact, rounded))
    moved, flipped = np.abs(exact - rounded), int(((exact > 0.5) != (rounded > 0.5)).sum())
    detail = (
        f"macro F1 {after:.4f}, and {before:.4f} in fp32; {flipped} of {len(labels):,} verdicts"
        f" change; probabilities move by {moved.mean():.4f} on average, {moved.max():.4f} at most"
    )
    yield Row("A trained two-layer BERT in int8, CPU", "fp32", "", gain, detail)


def compiling(bench: Bench, setup: Setup) -> Result:
    """Time compiled scoring in a new process, since this one may hold compiled parts already."""
    with (
        TemporaryDirectory() as empty,
        variables({"TORCHINDUCTOR_CACHE_DIR": empty, "TRITON_CACHE_DIR": empty}),
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):
        return pool.submit(_compiling, replace(bench, work=Path(empty)), setup).result()


def _compiling(bench: Bench, setup: Setup) -> Result:
    model, records = inputs.nli(bench, inputs.BASE), inputs.paragraph_pairs(bench, setup.paragraphs)
    plain = model.on(replace(setup.runtime, compile="never"))
    gain, answers, cost = against(bench, plain, records, compile="always")
    return gain, f"compiles in {cost:.0f} s with an empty cache; {gap(*answers, setup)}"


BENCHMARKS = {
    "longformer": partial(
        on_each_device, longformer_scoring, "Longformer scoring", "transformers", ("12", "2")
    ),
    "longformer-training": partial(
        on_each_device, longformer_training, "Longformer training step", "transformers", ("6", "")
    ),
    "decoder-training": partial(
        on_each_device, decoder_training, "SmolLM2 training step, LoRA", "transformers", ("", "")
    ),
    "deberta": partial(
        on_each_device, deberta, "DeBERTa-v3 on PAN 2023 pairs", "transformers", ("1.5", "")
    ),
    "roberta": partial(
        on_each_device,
        roberta,
        "RoBERTa on PAN 2023 pairs",
        "the faster of CrossEncoder and transformers",
        ("1.3", ""),
    ),
    "cpu-training": cpu_training,
    "int8": int8,
    "compiling": partial(on_each_device, compiling, "RoBERTa compiled", "not compiled", ("", "")),
}
