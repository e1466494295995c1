"""`python -m benchmarks.accuracy.init_from DATA WORK` measures what `train.init_from` is worth.

It trains a small `ngram-net` on blogs as the parent, unless WORK has it already. Then it trains on
two small new corpora, from nothing and from the parent, and tests on other authors of their kind.
"""

import json
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.common import training
from benchmarks.common.problems import rows
from raypan.core import catalog
from raypan.core.metrics import auc, cllr
from raypan.core.predictor import Predictor
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Source
from raypan.evaluation.bootstrap import Statistic, paired
from raypan.scoring.scorer import Scorer
from raypan.storage.uri import Uri
from raypan.utils.environment import library_defaults
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import map_locally

_RECIPE = "verification/ngram-net"
_SMALL = {"model.vocabulary": 20_000, "model.keyword_dimensions": 0}
_PARENT = {"train.max_steps": 200, "train.batch_size": 128, "data.split.fraction": 0.02}
_CHILD = {"train.max_steps": 40, "train.batch_size": 32, "train.validate_every": 10}
_RATES = 5e-3, 1e-3  # The recipe's, and a lower one.
# Each new corpus's texts, and its test pairs.
_CORPORA = {
    "other blogs": ("blogs/validation", "genres/blogs"),
    "books": ("gutenberg/train", "genres/books-short"),
}
_CHARACTERS, _TEXTS = 2000, 8


def sample(source: Path, authors: int, file: Path) -> Path:
    """Write some texts of some authors who have several works, cut to one length."""
    own, rng = defaultdict(list), seeded_rng("init-from")
    for row in rows(source / "texts.jsonl"):
        cut = {"text": row["text"][:_CHARACTERS]}
        own[row["author"]].append({key: row[key] for key in ("author", "work")} | cut)
    usable = [texts for texts in own.values() if len({each["work"] for each in texts}) > 2]
    chosen = (usable[n] for n in rng.permutation(len(usable))[:authors])
    kept = (texts[n] for texts in chosen for n in rng.permutation(len(texts))[:_TEXTS])
    file.write_text("".join(json.dumps(row) + "\n" for row in kept))
    return file


def measure(data: Path, work: Path, parent: Path, authors: int, seed: int) -> Iterator[list[str]]:
    """Yield a row for each corpus and start. Validation chooses a start's rate and checkpoint."""
    task = catalog.task("verification")
    for name, (source, pairs) in _CORPORA.items():
        texts = sample(data / source, authors, work / f"{name}.jsonl")
        common = {"data.train": str(texts), "data.pairs": 4000, "seed": seed, **_CHILD}
        starts = {"nothing": _SMALL, "the parent": {"train.init_from": str(parent)}}
        models = {}
        for start, own in starts.items():
            tried = {
                rate: training.train(
                    _RECIPE, common | own | {"train.learning_rate": rate}, work / "child"
                )
                for rate in _RATES
            }
            rate = max(tried, key=lambda each: tried[each].metadata.validation["auc"])
            models[f"From {start}, at {rate:g}"] = tried[rate]
        models["The parent as it is"] = Predictor.load(Uri.of(parent))
        with Uri.of(work).scratch() as scratch:
            test = task.prepare(Source(Uri.of(data / pairs)), CorpusBuilder(scratch), True).load()
            found = {title: _statistic(each, test, scratch) for title, each in models.items()}
        for title, statistic in found.items():
            tests = paired(
                statistic, next(iter(found.values())), test.labels, task.clusters(test.records)
            )
            cells = (
                [
                    f"{each['first']:.3f}",
                    "{:+.3f} ({:+.3f} to {:+.3f})".format(each["difference"], *each["interval"]),
                ]
                for each in tests.values()
            )
            yield [name, title, *(cell for two in cells for cell in two)]


def _statistic(predictor: Predictor, test: Corpus, scratch: Uri) -> Statistic:
    scores = Scorer(predictor, map_locally).score_corpus(test, scratch)
    labels, ratios = np.array(test.labels), scores.likelihood_ratios()
    return lambda weights: {
        "auc": auc(labels, ratios, weights),
        "cllr": cllr(labels, ratios, weights),
    }


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.accuracy.init_from")
    parser.add_argument("data", type=Path, help="the folder of the corpora")
    parser.add_argument("work", type=Path, help="a folder for the models")
    parser.add_argument("--authors", type=int, default=60, help="in each new corpus")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    data, work = arguments.data, arguments.work
    work.mkdir(parents=True, exist_ok=True)
    with library_defaults(), training.one_worker():
        if not (parent := work / "parent" / "model").exists():
            texts = sample(data / "blogs/train", 4000, work / "blogs.jsonl")
            own = {"data.train": str(texts), "data.pairs": 25_600, **_SMALL, **_PARENT}
            training.train(_RECIPE, own, parent.parent)
        table = list(measure(data, work, parent, arguments.authors, arguments.seed))
    head = ["New corpus", "Model", "AUC", "Against nothing", "Cllr", "Against nothing"]
    print(tabulate(table, head, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
