"""This benchmark times `model.embed` and `raypan embed` beside scikit-learn's TF-IDF."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

import raypan
from benchmarks.speed import inputs
from benchmarks.speed.measure import Bench, Row, ratios
from raypan import cli
from raypan.core import catalog
from raypan.core.predictor import Predictor
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.tasks.verification.models.ngram_net import NgramNet

_TEXTS = 4000


def embedding(bench: Bench) -> Iterator[Row]:
    """Measure CPU time on one thread, on the blog posts in `blogs`, beside the corpus.

    The command runs in this process. So its time has the loading of the model, the reading and the
    writing, but not Python's start or the imports.
    """
    import torch
    from sklearn.feature_extraction.text import TfidfVectorizer

    blogs = bench.corpus.parent / "blogs"
    texts = [each["text"] for each in inputs.texts_of(blogs / "test")[:_TEXTS]]
    peer = TfidfVectorizer(analyzer="char", ngram_range=(4, 4), sublinear_tf=True, min_df=2)
    peer.fit(each["text"] for each in inputs.texts_of(blogs / "validation"))
    torch.set_num_threads(1)
    with TemporaryDirectory(dir=bench.work) as work, threadpool_limits(1):
        table, net = Path(work, "posts.jsonl"), _untrained_net(blogs / "validation", Uri.of(work))
        table.write_text("".join(f"{json.dumps({'text': text})}\n" for text in texts))
        for name, source, target in ("ngram-net", net, "3"), ("the default model", "default", "1"):
            ways = {
                "model.embed": partial(raypan.load(source, device="cpu").embed, texts),
                "raypan embed": partial(_command, source, table),
            }
            ways["model.embed"]()  # The first call compiles the counter.
            contenders = partial(peer.transform, texts), *ways.values()
            turns = [[len(texts) / _cpu_time(x) for x in contenders] for _ in range(bench.runs)]
            below, *others = zip(*turns, strict=True)
            for way, above in zip(ways, others, strict=True):
                detail = f"{median(above):,.0f} and {median(below):,.0f} texts a second"
                yield Row(f"{way} with {name}", "TF-IDF", target, ratios(above, below), detail)


def _untrained_net(corpus: Path, work: Uri) -> str:
    """Write a model and return its folder. Its speed does not depend on what its weights are."""
    task = catalog.task("verification")
    staged = task.prepare(Source(Uri.of(corpus)), CorpusBuilder(work / "staged"), True)
    net = NgramNet.untrained(NgramNet.Settings(name="ngram-net"), staged.load(), 0)
    Predictor(task, net).save(work / "net")
    return str(work / "net")


def _command(model: str, table: Path) -> None:
    with TemporaryDirectory(dir=table.parent) as out, redirect_stdout(sys.stderr):
        flags = ["-m", model, "-i", str(table), "-o", out, "--local", "--device", "cpu"]
        if cli.main(["embed", *flags]):
            raise RuntimeError("raypan embed failed")


def _cpu_time(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


BENCHMARKS = {"ngrams": embedding}
