"""`python -m benchmarks.accuracy.genres DATA` measures the default model on many kinds of text.

DATA has `genres/NAME` and `confounds/NAME`, each with pairs.jsonl, truth.jsonl and
reference.jsonl, and `gutenberg/test`. A dagger marks a set whose corpus the default model saw.
"""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.common.problems import Problems, by_name, read
from raypan.analysis import grouping, verdicts
from raypan.core.adaptation import adapted_to
from raypan.core.metrics import auc, cllr
from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.corpus.records import Record
from raypan.tracking.loader import load_model
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import chunks

SEEN = (
    "forum",
    "mail",
    "proposals",
    "developers",
    "japanese",
    "learners",
    "volunteers",
    "short-uk",
)
WRONG_REFERENCES = [  # The pairs, and the set whose reference they are given.
    ("mail", "blogs"),
    ("mail", "books-short"),
    ("fanfic-en", "forum"),
    ("proposals", "forum"),
    ("blogs", "mail"),
    ("forum", "fanfic-en"),
    ("articles-es", "learners-same-prompt"),
]
NEAR_MISSES = [("fanfic-en", "books-short"), ("books-short", "fanfic-en"), ("blogs", "forum")]
_HEAD = ["AUC", "Cllr", "Sure and wrong: two authors", "One author", 'One author "different"']
_FORMS = ".3f", ".2f", ".1%", ".1%", ".1%"
_TABLES = "confounds", "genres", "wrong", "flawed", "alone", "books", "group"


def scores(predictor: Predictor, problems: Problems) -> Scores:
    found = [
        predictor.score([Record(None, p) for p in some]) for some in chunks(problems.pairs, 1000)
    ]
    ratios = np.concatenate([each.likelihood_ratios() for each in found])
    return Scores(np.concatenate([each.values for each in found]), [], log10_lr=ratios)


def ratios(predictor: Predictor, problems: Problems) -> np.ndarray:
    return scores(predictor, problems).likelihood_ratios()


def adapted(predictor: Predictor, texts: list[str]) -> Predictor:
    return adapted_to(predictor, [(text, None) for text in texts])


def figures(labels: np.ndarray, log10_lr: np.ndarray) -> list[float]:
    """Return the figures of `_HEAD`. "Sure" means odds of more than 10 to 1."""
    same, different = log10_lr[labels == 1], log10_lr[labels == 0]
    cleared = [ratio < 0 and verdicts.is_decisive(ratio) for ratio in same.tolist()]
    shares = np.mean(different > 1), np.mean(same < -1), np.mean(cleared)
    return [auc(labels, log10_lr), cllr(labels, log10_lr), *map(float, shares)]


def table(title: str, predictor: Predictor, sets: dict[str, Problems], most: int | None) -> str:
    """Return a table with a row for each set. With a `most` of None, none gets its reference."""
    rows = {}
    for name, each in sets.items():
        model = predictor if most is None else adapted(predictor, each.reference[:most])
        label = f"{name} †" if name.startswith(SEEN) else name
        rows[label] = figures(each.labels, ratios(model, each))
    rows["Mean"] = np.mean(list(rows.values()), 0).tolist()
    cells = [[name, *map(format, row, _FORMS)] for name, row in rows.items()]
    return tabulate(cells, [title, *_HEAD], "github", disable_numparse=True)


def flawed(sets: dict[str, Problems]) -> Iterator[tuple[str, Problems]]:
    """Yield sets whose reference is of the right kind, and misleads in another way."""
    mail, fiction, rng = sets["mail"], sets["fanfic-en"], seeded_rng("flawed")
    words = [np.array(text.split()) for text in mail.reference[:12]]
    copies = [" ".join(own[rng.random(len(own)) > 0.02]) for own in words for _ in range(10)]
    yield "mail, with 12 texts in 10 near-copies each", replace(mail, reference=copies)
    yield "fanfic-en, with 10 texts", replace(fiction, reference=fiction.reference[:10])
    authors = by_name(fiction)
    name = max(authors, key=lambda name: len(authors[name]))
    own, pairs = authors[name], zip(fiction.pairs, fiction.authors, strict=True)
    is_other = np.array([name not in names for _, names in pairs])
    mostly = replace(fiction, reference=own[:42] + fiction.reference[:10]).subset(is_other)
    yield f"fanfic-en, with {len(own[:42])} of {len(mostly.reference)} texts by one person", mostly
    asked, known = own[: len(own) // 2], own[len(own) // 2 :]
    same = [[one, other] for n, one in enumerate(asked) for other in asked[:n]]
    others = [text for who, texts in authors.items() if who != name for text in texts[:3]]
    both = same + [[asked[n % len(asked)], other] for n, other in enumerate(others)]
    reference = known + fiction.reference[: len(known) * 7 // 3]
    labels = (np.arange(len(both)) < len(same)).astype(int)
    yield "fanfic-en, with 30% by the suspect", Problems(both, labels, reference)
    cut = [[first[:500], second] for first, second in fiction.pairs]
    yield "fanfic-en, one text cut to 500 characters", replace(fiction, pairs=cut)


def groups(predictor: Predictor, sets: dict[str, Problems]) -> str:
    """Group the essays of 30 learners at a time, ten times over."""
    rows = []
    for name in "learners-same-prompt", "learners-new-prompt":
        authors = [own for own in by_name(sets[name]).values() if own[1:]][:300]
        for how, model in ("Yes", adapted(predictor, sets[name].reference)), ("No", predictor):
            joined, possible = [], 0
            for some in chunks(authors, 30):
                texts = {
                    f"{n}/{k}": text for n, own in enumerate(some) for k, text in enumerate(own)
                }
                possible += sum(len(own) * (len(own) - 1) // 2 for own in some)
                for ids in grouping.group(model, texts).groups:
                    who = [each.split("/")[0] for each in ids]
                    joined += [one == other for n, one in enumerate(who) for other in who[:n]]
            rows.append([f"{name} †", how, possible, len(joined), sum(joined)])
    head = [
        "Grouping",
        "Reference",
        "Pairs by one author",
        "Pairs joined",
        "Of those, by one author",
    ]
    return tabulate(rows, head, "github")


def books(predictor: Predictor, data: Path) -> str:
    problems = read(data / "gutenberg/test")
    overall = predictor.task.measures(problems.labels, found := scores(predictor, problems))[
        "overall"
    ]
    row = [
        f"{overall:.3f}",
        *map(format, figures(problems.labels, found.likelihood_ratios()), _FORMS),
    ]
    return tabulate(
        [row], ["Books, no reference: overall", *_HEAD], "github", disable_numparse=True
    )


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.accuracy.genres")
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", default=_TABLES, help=", ".join(_TABLES))
    parser.add_argument("-m", "--model", help="by default the default model")
    parser.add_argument("--reference", type=int, default=200, help="the most reference texts")
    arguments = parser.parse_args()
    predictor, data, most = load_model(arguments.model)[0], arguments.data, arguments.reference
    genres, confounds = (
        {each.name: read(each) for each in sorted((data / name).iterdir())}
        for name in ("genres", "confounds")
    )
    sets = genres | confounds
    wrong = {
        f"{name}, with {other}": replace(sets[name], reference=sets[other].reference)
        for name, other in WRONG_REFERENCES + NEAR_MISSES
    }
    makers = {
        "confounds": lambda: table("Confounds", predictor, confounds, most),
        "genres": lambda: table("Genres", predictor, genres, most),
        "wrong": lambda: table("Wrong reference", predictor, wrong, most),
        "flawed": lambda: table("Flawed reference", predictor, dict(flawed(sets)), most),
        "alone": lambda: table("No reference", predictor, sets, None),
        "books": lambda: books(predictor, data),
        "group": lambda: groups(predictor, sets),
    }
    for name in arguments.tables:
        print(makers[name](), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
