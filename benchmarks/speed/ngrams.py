"""This benchmark times the n-gram models' embedding beside scikit-learn's TF-IDF."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from threadpoolctl import threadpool_limits

from benchmarks.speed import inputs
from benchmarks.speed.measure import Bench, Row, ratios
from raypan.core import catalog
from raypan.core.defaults import default_verifier
from raypan.core.model import Embedder, Runtime
from raypan.core.predictor import Predictor
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.tasks.verification.models.ngram_net import NgramNet
from raypan.utils.pipeline import chunks

_TEXTS, _AT_ONCE = 4000, 256


def embedding(bench: Bench) -> Iterator[Row]:
    """Measure CPU time on one thread, on the blog posts in `blogs`, beside the corpus."""
    import torch
    from sklearn.feature_extraction.text import TfidfVectorizer

    blogs, task = bench.corpus.parent / "blogs", catalog.task("verification")
    texts = [each["text"] for each in inputs.texts_of(blogs / "test")[:_TEXTS]]
    others = blogs / "validation"
    peer = TfidfVectorizer(analyzer="char", ngram_range=(4, 4), sublinear_tf=True, min_df=2)
    peer.fit(each["text"] for each in inputs.texts_of(others))
    staged = task.prepare(Source(Uri.of(others)), CorpusBuilder(Uri.of(bench.work / "posts")), True)
    # Its speed does not depend on what its weights are.
    net = NgramNet.untrained(NgramNet.Settings(name="ngram-net"), staged.load(), 0)
    net = net.on(Runtime(gpu=False))
    torch.set_num_threads(1)
    contenders = {
        "ngram-net": partial(_embed, net),
        "ngram-net, with each text repaired and checked": partial(_check, Predictor(task, net)),
        "stylometric": partial(_embed, default_verifier().model),
    }
    with threadpool_limits(1):
        for name, ours in contenders.items():
            ours(texts)  # The first call compiles the counter.
            turns = [(_rate(ours, texts), _rate(peer.transform, texts)) for _ in range(bench.runs)]
            above, below = zip(*turns, strict=True)
            detail = f"{median(above):,.0f} and {median(below):,.0f} texts a second"
            target = "3" if name == "ngram-net" else ""
            yield Row(f"Embedding with {name}", "TF-IDF", target, ratios(above, below), detail)


def _embed(model: Embedder, texts: list[str]) -> None:
    model.vectors(model.embed(model.encode_texts(texts)))


def _check(predictor: Predictor, texts: list[str]) -> None:
    _embed(predictor.model, [predictor.inspect(text).text for text in texts])


def _rate(work: Callable[[list[str]], object], texts: list[str]) -> float:
    started = time.process_time()
    for some in chunks(texts, _AT_ONCE):
        work(some)
    return len(texts) / (time.process_time() - started)


BENCHMARKS = {"ngrams": embedding}
