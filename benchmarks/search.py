"""Search among accounts: its speed beside FAISS, and its accuracy beside TF-IDF.

`python -m benchmarks.search MODEL ACCOUNTS` measures accuracy. ACCOUNTS is a folder with
known.jsonl and new.jsonl, where the new account `new-X` is by the author of the known account `X`.
`python -m benchmarks.search --speed` measures speed alone.
"""

import json
import shutil
import time
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from benchmarks.measure import Bench, Row, ratios
from raypan.core.predictor import Predictor
from raypan.evaluation.matches import Match, measures
from raypan.search import in_memory
from raypan.search.accounts import Accounts, unit
from raypan.search.files import read_arrays, write_arrays
from raypan.search.index import Index
from raypan.search.normalisation import as_queries
from raypan.storage.uri import Uri
from raypan.tracking.loader import load_model
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import Stage, map_locally

_KNOWN, _QUERIES, _WIDTH, _TOP, _RATE = 1_000_000, 10_000, 256, 10, 0.05
_FIGURES = "recall_at_1", "recall_at_8", "mrr", "found", "flagged_right", "flagged_strangers"

Texts = dict[str, list[str]]


def speed(bench: Bench, known: int = _KNOWN, queries: int = _QUERIES) -> Iterator[Row]:
    """In CPU time, on one thread each. raypan reads its shards from disk and writes its tiles.
    FAISS is handed the same normalised vectors in memory, and only its search is timed."""
    sides = [_random(Uri.of(bench.work) / f"vectors-{n}", n) for n in (queries, known)]
    with threadpool_limits(1):
        turns = [_turn(*sides, bench.work / "search") for _ in range(bench.runs)]
    theirs, whole, searching, same = zip(*turns, strict=True)
    what = f"Searching {queries:,} accounts among {known:,}, accounts a second"
    detail = f"FAISS takes {min(theirs):.0f} s. The same top {_TOP} for {min(same):,} accounts"
    yield Row(what, "FAISS flat", "0.8", ratios(theirs, searching), detail)
    yield Row(
        "The same, with normalising every vector first", "FAISS flat", "", ratios(theirs, whole)
    )


def _turn(new: Accounts, known: Accounts, work: Path) -> tuple[float, float, float, int]:
    """The seconds of FAISS, of raypan, and of its search alone; and the accounts that agree."""
    import faiss

    faiss.omp_set_num_threads(1)
    seconds = Counter[str]()

    def mapper(items: Sequence[Any], *stages: Stage) -> Iterator[Any]:
        started, results = time.process_time(), list(map_locally(items, *stages))
        seconds[stages[0].name] += time.process_time() - started
        return iter(results)

    shutil.rmtree(work, ignore_errors=True)
    started = time.process_time()
    strips = Index(new, known, Uri.of(work), mapper, gpu=False).search(_TOP, _RATE).strips
    whole, flat = time.process_time() - started, faiss.IndexFlatIP(_WIDTH + 2)
    for shard in (shard for tile in strips[0].tiles for shard in tile.known):
        flat.add(read_arrays(shard.file)["vectors"])
    shards = (shard for each in strips for shard in each.queries)
    asked = as_queries(np.concatenate([read_arrays(each.file)["vectors"] for each in shards]))
    started, wanted = time.process_time(), flat.search(asked, _TOP)[1]
    theirs = time.process_time() - started
    found = np.concatenate([each.best()[1].numbers[:, :_TOP] for each in strips])
    same = int((np.sort(found) == np.sort(wanted)).all(1).sum())
    return theirs, whole, whole - seconds["normalise"], same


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
