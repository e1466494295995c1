"""`python -m benchmarks.segmentation DATA` prints the tables of docs/segment.md.

DATA has `genres/NAME`, each with pairs.jsonl, truth.jsonl and reference.jsonl, and `gutenberg`.
With `--tune` it fits the model's coefficients, on other documents than those that it reports.
"""

import random
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks import splices
from benchmarks.splices import Document, Kind
from raypan.core.adaptation import adapted_to
from raypan.core.defaults import default_segmenter
from raypan.core.predictor import Predictor
from raypan.scoring.questions.segmentation import Segmentation, segment

_LENGTHS = 1500, 3000, 6000, 12_000, 25_000, 60_000, 200_000, splices.WHOLE
_NEAR = 200  # Characters.

Results = list[tuple[Document, Segmentation]]


def judged(predictor: Predictor, documents: Sequence[Document]) -> Results:
    return [(each, segment(predictor, "", each.text, "lines")) for each in documents]


def flagged(results: Results) -> str:
    """A document that gets no verdict counts as not flagged."""
    found = [result.mixed for _, result in results]
    return f"{np.mean(found):.0%} of {len(found)}" if found else ""


def nearness(results: Results) -> str:
    """From each true change to the nearest one found, among the documents that were flagged."""
    errors = []
    for document, result in (each for each in results if each[1].mixed):
        # Spaces do not count, because the paragraphs' texts have theirs tidied.
        found = np.array([_solid(result.text[: each.start]) for each in result.spans[1:]])
        errors += [np.abs(found - _solid(document.text[:at])).min() for at in document.joints]
    return f"{np.median(errors):.0f}; {np.mean(np.array(errors) <= _NEAR):.0%}" if errors else ""


def _solid(text: str) -> int:
    return sum(map(len, text.split()))


def by_kind(kinds: dict[str, Kind], count: int) -> Iterator[list[str]]:
    shapes = "Single", "Halves", "Long halves", "Whole texts", "Inserted"
    yield ["Texts", "Reference", *shapes, "Cut", "Passage"]
    for name, kind in kinds.items():
        every = [splices.spliced(kind, count, [shape]) for shape in ("middle", "whole", "inserted")]
        documents = [list(splices.singles(kind, 5 * count)), *map(list, every)]
        predictors = {"no": default_segmenter()}
        if sum(len(text) > 1300 for text in kind.reference) >= 20:
            predictors["yes"] = adapted_to(predictors["no"], [(t, None) for t in kind.reference])
        for label, predictor in predictors.items():
            own = [judged(predictor, each) for each in documents]
            own.insert(2, [e for e in own[1] if min(map(len, e[0].parts)) >= splices.INSERTED])
            yield [f"`{name}`", label, *map(flagged, own), nearness(own[1]), nearness(own[4])]


def by_length(texts: dict[str, list[tuple[str, str]]], count: int) -> Iterator[list[str]]:
    yield ["Texts", "Characters", "Single", "Halves", "Two works of one author"]
    for name, authored in texts.items():
        for length in _LENGTHS:
            least = 2 * _LENGTHS[-2] if length == splices.WHOLE else length
            if len(long := [each for each in authored if len(each[0]) >= least]) < 4:
                continue
            rng, most = random.Random(0), min(count, sum(len(t) // length or 1 for t, _ in long))
            drawn = [rng.sample(long, 2) for _ in range(50 * most)]
            pairs = [
                [(a[0], b[0]) for a, b in drawn if (a[1] == b[1]) == is_same][: most // 2]
                for is_same in (False, True)
            ]
            singles = [
                long[n % len(long)][0] for n in rng.sample(range(max(most, len(long))), most)
            ]
            sets = [splices.singles(Kind(singles, [], [], [length]), most)]
            sets += [
                splices.spliced(Kind([], p, [], [length]), most // 2, ["middle"]) for p in pairs
            ]
            own = (flagged(judged(default_segmenter(), list(each))) for each in sets)
            yield [name, "whole" if length == splices.WHOLE else f"{length:,}", *own]


def with_known(data: Path, count: int) -> Iterator[list[str]]:
    yield ["Reference", "Documents", "The stranger's half is unlike", "The known half is unlike"]
    cases = list(splices.with_known(data, "fanfic-en", count))
    for reference in None, splices.genre(data, "fanfic-en").reference[:100]:
        results = (
            segment(default_segmenter(), "", d.text, "lines", reference, k) for d, k in cases
        )
        ends = [(each.spans[-1], each.spans[0]) for each in results if each.mixed]
        shares = np.mean([[bool(span.unlike_known) for span in both] for both in ends], 0)
        yield ["yes" if reference else "no", str(len(ends)), *(f"{each:.0%}" for each in shares)]


def long_texts(data: Path, folder: Path | None) -> dict[str, list[tuple[str, str]]]:
    found = {"Addresses": splices.addresses(), "Books": splices.works(data, "test")}
    if folder:
        files = sorted(folder.glob("*/*.txt"))
        found[folder.name] = [(file.read_text("utf-8"), file.parent.name) for file in files]
    return found


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.segmentation")
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", choices=["kinds", "lengths", "known"], action="append")
    parser.add_argument("--count", type=int, default=200, help="the most splices of one shape")
    parser.add_argument("--novels", type=Path, help="whole works, as AUTHOR/TITLE.txt")
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()
    data, count = arguments.data, arguments.count
    if arguments.tune:
        from benchmarks.segmentation_tuning import tuned

        print(tuned(data))
        return
    names = (*splices.REPORTED, *splices.UNSEEN)
    tables = {
        "kinds": lambda: by_kind({name: splices.genre(data, name) for name in names}, count),
        "lengths": lambda: by_length(long_texts(data, arguments.novels), count // 2),
        "known": lambda: with_known(data, count // 4),
    }
    for name in arguments.table or tables:
        print(tabulate(tables[name](), "firstrow", "github", disable_numparse=True), "\n")


if __name__ == "__main__":
    main()
