"""`python -m benchmarks.accuracy.segmentation DATA` measures `segment` on spliced documents.

DATA has `genres/NAME`, each with pairs.jsonl, truth.jsonl and reference.jsonl, and `gutenberg`,
`blogs` and `authors`. The built-in model was fitted on other documents than these.
"""

import random
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.common import splices
from benchmarks.common.splices import WHOLE, Document, Kind, Work
from raypan.analysis.segmentation import Segmentation, segment
from raypan.core.adaptation import adapted_to
from raypan.core.defaults import default_segmenter
from raypan.core.predictor import Predictor

_KINDS = "fanfic-en", "essays-nl", "blogs", "mail"
_LENGTHS = 1500, 3000, 6000, 12_000, 25_000, 60_000, 200_000, WHOLE
_EXCERPTS, _REFERENCE = 6000, 100  # The characters of joined novels, and the texts of a reference.
_NEAR = 200  # Characters.

Results = list[tuple[Document, Segmentation]]


def judged(predictor: Predictor, documents: Sequence[Document]) -> Results:
    return [(each, segment(predictor, "", each.text, "lines")) for each in documents]


def flagged(results: Results) -> str:
    """Give the share that is called mixed, and in brackets the share that gets no verdict."""
    if not results:
        return ""
    mixed, undecided = np.mean([(e.mixed, e.verdict == "undecided") for _, e in results], 0)
    return f"{mixed:.0%} ({undecided:.0%}) of {len(results)}"


def without_and_with(reference: Sequence[str]) -> dict[str, Predictor]:
    alone = default_segmenter()
    return {"No": alone, "Yes": adapted_to(alone, [(text, None) for text in reference])}


def nearness(results: Results) -> str:
    """Say how far each true change is from the nearest one found, in the flagged documents."""
    errors = []
    for document, result in (each for each in results if each[1].mixed):
        # Spaces do not count, because the paragraphs' texts have theirs tidied.
        found = np.array([_solid(result.text[: each.start]) for each in result.spans[1:]])
        errors += [np.abs(found - _solid(document.text[:at])).min() for at in document.joints]
    return f"{np.median(errors):.0f}; {np.mean(np.array(errors) <= _NEAR):.0%}" if errors else ""


def _solid(text: str) -> int:
    return sum(map(len, text.split()))


def by_kind(kinds: dict[str, Kind], count: int) -> Iterator[list[str]]:
    yield ["Texts", "Reference", "Single", "Halves", "Inserted", "Cut", "Passage"]
    for name, kind in kinds.items():
        every = [splices.spliced(kind, count, [shape]) for shape in ("middle", "inserted")]
        documents = [list(splices.singles(kind, 5 * count)), *map(list, every)]
        for label, predictor in without_and_with(kind.reference).items():
            own = [judged(predictor, each) for each in documents]
            yield [f"`{name}`", label, *map(flagged, own), *map(nearness, own[1:])]


def collections(data: Path) -> Iterator[tuple[str, list[Work], Sequence[str], int]]:
    """Yield each test corpus's name, works and reference, and the length of its joined works."""
    for name in "forum", "fanfic-en", "proposals", "novels-de":
        length = _EXCERPTS if name in ("proposals", "novels-de") else WHOLE
        yield name, splices.authored(data, name), splices.genre(data, name).reference, length
    rng, found = random.Random(0), splices.works(data / "gutenberg" / "validation")
    excerpts = [splices.excerpt(each.text, _EXCERPTS, rng) for each in found]
    yield "books", splices.works(data / "gutenberg" / "test"), excerpts[:_REFERENCE], _EXCERPTS
    for name in splices.WRITERS:
        others = [each.text for each in splices.writers(data, name, for_test=False)]
        reference = rng.sample(others, _REFERENCE)
        yield name, splices.writers(data, name, for_test=True), reference, WHOLE


def of_posts(data: Path, count: int) -> Iterator[list[str]]:
    yield ["Posts", "Reference", "One blogger", "Two bloggers"]
    posts = splices.works(data / "blogs" / "test")
    for label, predictor in without_and_with(splices.genre(data, "blogs").reference).items():
        for pieces in 2, 4, 10:
            one = splices.joined(posts, count, [pieces])
            two = splices.strangers(posts, count // 4, [pieces], [WHOLE], random.Random(0))
            yield [str(pieces), label, *(flagged(judged(predictor, list(e))) for e in (one, two))]


def of_joined(data: Path, count: int) -> Iterator[list[str]]:
    yield ["Texts", "Reference", "One author", "Two authors"]
    for name, found, reference, length in collections(data):
        one = list(splices.joined(found, count, [2, 4], [length]))
        two = list(splices.strangers(found, count // 2, [2, 4], [length], random.Random(0)))
        for label, predictor in without_and_with(reference).items():
            yield [f"`{name}`", label, *(flagged(judged(predictor, each)) for each in (one, two))]


def by_length(texts: dict[str, list[Work]], count: int) -> Iterator[list[str]]:
    yield ["Texts", "Characters", "Single", "Halves", "Two works of one author"]
    for name, authored in texts.items():
        for length in _LENGTHS:
            least = 2 * _LENGTHS[-2] if length == WHOLE else length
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
            yield [name, "whole" if length == WHOLE else f"{length:,}", *own]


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


def long_texts(data: Path, folder: Path | None) -> dict[str, list[Work]]:
    found = {"Addresses": splices.addresses(), "Books": splices.works(data / "gutenberg" / "test")}
    if folder:
        files = sorted(folder.glob("*/*.txt"))
        found[folder.name] = [Work(file.read_text("utf-8"), file.parent.name) for file in files]
    return found


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.accuracy.segmentation")
    parser.add_argument("data", type=Path)
    names = ["kinds", "posts", "joined", "lengths", "known"]
    parser.add_argument("--table", choices=names, action="append")
    parser.add_argument("--count", type=int, default=200, help="the most splices of one shape")
    parser.add_argument("--novels", type=Path, help="whole works, as AUTHOR/TITLE.txt")
    arguments = parser.parse_args()
    data, count = arguments.data, arguments.count
    tables = {
        "kinds": lambda: by_kind({name: splices.genre(data, name) for name in _KINDS}, count),
        "posts": lambda: of_posts(data, count),
        "joined": lambda: of_joined(data, count * 2 // 5),
        "lengths": lambda: by_length(long_texts(data, arguments.novels), count // 5),
        "known": lambda: with_known(data, count // 4),
    }
    for name in arguments.table or tables:
        print(tabulate(tables[name](), "firstrow", "github", disable_numparse=True), "\n")


if __name__ == "__main__":
    main()
