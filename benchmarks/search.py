"""Search among accounts: its speed beside FAISS, and its accuracy beside TF-IDF.

`python -m benchmarks.search MODEL ACCOUNTS` measures accuracy. ACCOUNTS is a folder with
known.jsonl and new.jsonl, where the new account `new-X` is by the author of the known account `X`.
`python -m benchmarks.search --speed` measures speed alone.
"""

import json
import shutil
import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from benchmarks.measure import Bench, Row, ratios
from raypan.core.predictor import Predictor
from raypan.evaluation.matches import Match, measures
from raypan.scoring.search import in_memory
from raypan.scoring.search.accounts import Accounts, unit
from raypan.scoring.search.files import read_arrays, write_arrays
from raypan.scoring.search.index import Index
from raypan.scoring.search.normalisation import as_queries
from raypan.tracking.loader import load_model
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import map_locally
from raypan.utils.storage.uri import Uri

_KNOWN, _QUERIES, _WIDTH, _TOP, _RATE = 1_000_000, 10_000, 256, 10, 0.05
_FIGURES = "recall_at_1", "recall_at_8", "mrr", "found", "flagged_right", "flagged_strangers"

Texts = dict[str, list[str]]


def speed(bench: Bench, known: int = _KNOWN, queries: int = _QUERIES) -> Iterator[Row]:
    """raypan reads its shards, normalises them and sets a threshold. FAISS is handed the same
    normalised vectors in memory, and only its search is timed. Each has one thread."""
    import faiss

    sides = [_random(Uri.of(bench.work) / f"vectors-{n}", n) for n in (queries, known)]
    work, ours, theirs = bench.work / "search", [], []
    for _ in range(bench.runs):
        shutil.rmtree(work, ignore_errors=True)
        index = Index(*sides, Uri.of(work), map_locally, gpu=False)
        found = _timed(ours, lambda: index.search(_TOP, _RATE))  # noqa: B023
        best = np.concatenate([each.best()[1].numbers[:, :_TOP] for each in found.strips])
        flat = faiss.IndexFlatIP(_WIDTH + 2)
        for shard in (shard for tile in found.strips[0].tiles for shard in tile.known):
            flat.add(read_arrays(shard.file)["vectors"])
        shards = (shard for each in found.strips for shard in each.queries)
        asked = as_queries(np.concatenate([read_arrays(each.file)["vectors"] for each in shards]))
        wanted = _timed(theirs, lambda: flat.search(asked, _TOP))[1]  # noqa: B023
        flat.reset()
    same = (np.sort(best) == np.sort(wanted)).all(1).sum()
    detail = f"{min(ours):.0f} s against {min(theirs):.0f} s; the same top {_TOP} for {same:,}"
    what = f"Searching {queries:,} accounts among {known:,}, accounts a second"
    yield Row(what, "FAISS flat", "0.8", ratios(theirs, ours), detail)


def _timed(seconds: list[float], work: Callable):
    with threadpool_limits(1):
        started, result = time.process_time(), work()
    seconds.append(time.process_time() - started)
    return result


def _random(folder: Uri, count: int) -> Accounts:
    accounts = Accounts(folder, count)
    for shard in (each for each in accounts.with_sample if not each.file.exists()):
        rng, numbers = (
            seeded_rng("vectors", count, shard.start),
            shard.start + np.arange(len(shard)),
        )
        vectors = unit(rng.standard_normal((len(shard), _WIDTH), np.float32))
        write_arrays(shard.file, {"vectors": vectors, "numbers": numbers, "keys": numbers + count})
    return accounts


def accuracy(predictor: Predictor, known: Texts, new: Texts) -> Iterator[list[object]]:
    """The names say which account is right. No search is told that."""

    def row(what: str, found: dict[str, list[Match]], some: Texts, asked: Texts) -> list[object]:
        right = {name: {name.removeprefix("new-")} & some.keys() for name in asked}
        result = measures(right, found, _RATE)
        return [what, len(some), result["strangers"], *(result[key] for key in _FIGURES)]

    yield row("TF-IDF, S-normalised", _by_tfidf(known, new), known, new)[:-2]
    strangers = {name: own for name, own in new.items() if name.removeprefix("new-") not in known}
    order = seeded_rng("known accounts").permutation(list(known)).tolist()
    cases = {
        "raypan": (known, new),
        "only strangers": (known, strangers),
        "fewer known": ({name: known[name] for name in order[:100]}, new),
        "very few known": ({name: known[name] for name in order[:10]}, new),
        "1 to 4 texts each": (_uneven(known), _uneven(new)),
    }
    for what, (some, asked) in cases.items():
        frame, found = in_memory.search(predictor, asked, some, 100, _RATE), defaultdict(list)
        for each in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
            found[each.id].append(Match(*each))
        yield row(what, found, some, asked)


def _uneven(accounts: Texts) -> Texts:
    sizes = seeded_rng("sizes", len(accounts)).integers(1, 5, len(accounts))
    return {name: own[:size] for (name, own), size in zip(accounts.items(), sizes, strict=True)}


def _by_tfidf(known: Texts, new: Texts) -> dict[str, list[Match]]:
    """Of character 4-grams. A cosine becomes a z-score in its row and in its column."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    tfidf = TfidfVectorizer(analyzer="char", ngram_range=(4, 4), sublinear_tf=True, min_df=2)
    others = tfidf.fit_transform("\n".join(own) for own in known.values())
    cosines = (tfidf.transform("\n".join(own) for own in new.values()) @ others.T).toarray()
    rows, columns = ((each - each.mean(0)) / each.std(0) for each in (cosines.T, cosines))
    names, found = list(known), {}
    for name, scores in zip(new, (rows.T + columns) / 2, strict=True):
        best = enumerate(np.argsort(-scores)[:100], 1)
        found[name] = [Match(name, rank, names[n], scores[n], False, None) for rank, n in best]
    return found


def _texts(file: Path) -> Texts:
    texts = defaultdict(list)
    for row in map(json.loads, file.read_bytes().splitlines()):
        texts[row["author"]].append(row["text"])
    return dict(texts)


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.search")
    parser.add_argument("model", nargs="?", help='a model folder, or "default"')
    parser.add_argument("accounts", nargs="?", type=Path)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--runs", type=int, default=3, help="turns for each contender in speed")
    arguments = parser.parse_args()
    if arguments.speed:
        with TemporaryDirectory(prefix="raypan-") as work:
            for row in speed(Bench(Path(), Path(), Path(work), arguments.runs)):
                print(" | ".join(row.cells()))
    elif arguments.accounts:
        predictor = load_model(None if arguments.model == "default" else arguments.model)[0]
        tables = (_texts(arguments.accounts / f"{name}.jsonl") for name in ("known", "new"))
        head = ["Search", "Known", "Strangers", *_FIGURES]
        print(tabulate(list(accuracy(predictor, *tables)), head, "github", floatfmt=".3f"))
    else:
        parser.error("give MODEL and ACCOUNTS, or --speed")


BENCHMARKS = {"search": speed}

if __name__ == "__main__":
    main()
