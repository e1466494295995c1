"""`python -m scripts.train_default_segmenter DATA` fits the built-in `intrinsic` model again.

It writes the coefficients into that model's folder, and learns only from corpora whose terms allow
shipping them. DATA has `gutenberg`, `authors` and `genres`.
"""

import json
import random
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax
from tabulate import tabulate

from benchmarks.common import splices
from benchmarks.common.splices import WHOLE, Work
from raypan.core.defaults import SEGMENTER_FOLDER
from raypan.core.segmenter import COEFFICIENTS
from raypan.tasks.style_change.intrinsic.coefficients import (
    AuthorFormulas,
    Coefficients,
    Formulas,
    score,
)
from raypan.tasks.style_change.intrinsic.manner import manner
from raypan.tasks.style_change.intrinsic.reference import ReferenceCounts
from raypan.tasks.style_change.intrinsic.scan import SHORTEST, Scan
from raypan.tasks.style_change.intrinsic.stream import Stream

# The shares of single texts above the contrast formula's zero, of one author's joined pieces above
# the author formula's too, and of messages above the prose formula's. Joined messages are flagged
# by way of either of the last two, so both leave a margin below the rate that the model states.
_SINGLE_RATE, _JOINED_RATE, _MESSAGE_RATE = 0.05, 0.025, 0.04
# The weight of each corpus in the prose formula. Technical writing is clearly of neither sort.
_PROSE = {"books": 600, "novels-cs": 150, "novels-hu": 150, "novels-de": 150, "addresses": 300}
_PROSE |= {"learners-es": 300, "volunteers-en": 300, "volunteers-uk": 300}
_MESSAGES = {"mail": 600, "forum": 600}
_PROSE_PENALTY, _FORUM_DOCUMENTS = 200, 300
_SHAPES = "middle", "uneven", "middle", "inserted", "middle"
_FOLDS, _MOST_REFERENCE, _CONTRASTS = 3, 120, 3
_SHARPNESS, _SINGLE_WEIGHT = 2, 2
# There are few mails, the only documents of many short pieces, and few inserted passages.
_MAIL_WEIGHT, _INSERTED_WEIGHT = 5, 5
_LEAST_STRENGTH, _PENALTY = -1, 30  # The author formulas learn only where they may have a say.
_DIGITS = 3


class Corpus(NamedTuple):
    name: str
    works: Sequence[Work]
    lengths: Sequence[int]
    documents: int  # Of each sort.


class Row(NamedTuple):
    """A row describes one document, with the measures of each contrast that the scan proposes."""

    corpus: str
    shape: str
    manner: dict[str, float]
    contrasts: list[dict[str, float]]


def corpora(data: Path) -> Iterator[Corpus]:
    """Yield the tuning corpora. The blogs and PAN's sets are for measuring only."""
    books = 1600, 2500, 4000, 4500, 6000, 9000, 14_000, 21_000
    essays = WHOLE, 2600, WHOLE, 1600, WHOLE, 4000, 7000
    train = splices.works(data / "gutenberg" / "train")
    yield Corpus("books", train, books, 420)
    yield Corpus("long books", train, (35_000, WHOLE), 60)
    for name in "novels-cs", "novels-hu":
        yield Corpus(name, splices.works(data / "authors" / name), books, 90)
    for name in splices.WRITERS:
        yield Corpus(name, splices.writers(data, name, for_test=False), essays, 270)
    mail = [Work(text, text) for text in splices.genre(data, "mail").reference]
    yield Corpus("mail", mail, essays[:5], 210)


def measured(corpus: Corpus) -> Iterator[Row]:
    """Measure documents made from a corpus. Each third in turn is the reference for the rest."""
    name, works, lengths, count = corpus
    works, count = random.Random(0).sample(works, len(works)), count // _FOLDS
    for fold in range(_FOLDS):
        rng, held = random.Random(fold), works[fold::_FOLDS][:_MOST_REFERENCE]
        texts = (splices.excerpt(each.text, rng.choice(lengths), rng) for each in held)
        counts = ReferenceCounts.fit(list(map(Stream.of, texts)))
        rest = sorted(set(works) - set(held))
        kind = splices.of_works(rest, lengths, rng)
        for document in (
            *splices.singles(kind, count, rng),
            *splices.joined(rest, count, lengths=lengths, rng=rng),
            *splices.spliced(kind, count, _SHAPES, rng),
            *splices.strangers(rest, count * 2 // 3, (2, 2, 4), lengths, random.Random(fold)),
        ):
            if len(stream := Stream.of(document.text)) >= SHORTEST:
                scan = Scan(stream)
                # Each text of the mail corpus is several messages already.
                shape = "joined" if (name, document.shape) == ("mail", "single") else document.shape
                contrasts = [scan.details(each) for each in scan.contrasts(counts)]
                yield Row(name, shape, manner(stream), contrasts)


def unscanned(data: Path) -> Iterator[Row]:
    """Yield more documents for the prose formula, which needs no authors and no contrasts."""
    rng, posts = random.Random(0), splices.genre(data, "forum").reference
    drawn = (rng.sample(posts, rng.choice(splices.PIECES)) for _ in range(_FORUM_DOCUMENTS))
    found = [("forum", " ".join(each)) for each in drawn]
    whole = {"novels-de": splices.genre(data, "novels-de").reference}
    whole["addresses"] = [each.text for each in splices.addresses()]
    for name, texts in whole.items():
        lengths = rng.choices((1600, 2500, 4000, 6000), k=len(texts))
        found += [(name, splices.excerpt(*each, rng)) for each in zip(texts, lengths, strict=True)]
    for name, text in found:
        if len(stream := Stream.of(text)) >= SHORTEST:
            yield Row(name, "unknown", manner(stream), [])


def fit(
    measures: np.ndarray, is_mixed: np.ndarray, weights: np.ndarray, penalty: float
) -> np.ndarray:
    """Return the slopes of a logistic regression on a soft maximum of each document's contrasts."""

    def loss(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = numbers[:-1]
        scores = _SHARPNESS * (measures @ slopes + numbers[-1])
        best = logsumexp(scores, 1) / _SHARPNESS
        errors = weights * (expit(best) - is_mixed)
        gradient = np.tensordot(softmax(scores, 1) * errors[:, None], measures) + penalty * slopes
        total = weights @ (np.logaddexp(0, best) - is_mixed * best) + penalty * slopes @ slopes / 2
        return total, np.append(gradient, errors.sum())

    start = np.zeros(measures.shape[2] + 1)
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B").x[:-1])


def prose_formula(rows: Sequence[Row]) -> dict[str, float]:
    """Fit the formula that tells continuous prose from messages."""
    totals, sizes = _PROSE | _MESSAGES, Counter(row.corpus for row in rows)
    rows = [row for row in rows if row.corpus in totals]
    measures = np.array([list(row.manner.values()) for row in rows])
    is_prose = np.array([row.corpus in _PROSE for row in rows])
    weights = np.array([totals[row.corpus] / sizes[row.corpus] for row in rows])
    spreads = measures.std(0) + 1e-6
    standard = (measures - measures.mean(0)) / spreads
    own = (fit(standard[:, None], is_prose, weights, _PROSE_PENALTY) / spreads).round(_DIGITS)
    zero = float(np.quantile(measures[~is_prose] @ own, 1 - _MESSAGE_RATE))
    return dict(zip(rows[0].manner, own.tolist(), strict=True)) | {
        "constant": -round(zero, _DIGITS)
    }


def formulas(rows: Sequence[Row], has_reference: bool) -> tuple[Formulas, np.ndarray]:
    """Fit the contrast formula and the author formulas, and return each document's two scores.

    These are the contrast formula's, and the lower of both formulas'.
    """
    every = list(rows[0].contrasts[0])
    names = [e for e in every if has_reference or ("rare" not in e and "reference" not in e)]
    basic = names.index("words: gap")  # Where the measures of `Scan.details` begin.
    padded = [(row.contrasts + row.contrasts[:1] * _CONTRASTS)[:_CONTRASTS] for row in rows]
    measures = np.array([[[each[name] for name in names] for each in own] for own in padded])
    shapes, is_mail = (
        np.array([e.shape for e in rows]),
        np.array([e.corpus == "mail" for e in rows]),
    )
    is_single, is_joined = shapes == "single", shapes == "joined"
    is_mixed = ~is_single & ~is_joined
    means, spreads = measures.mean((0, 1)), measures.std((0, 1)) + 1e-6
    standard = (measures - means) / spreads

    def formula(slopes: np.ndarray, constant: float) -> dict[str, float]:
        """Turn the slopes of the standardised measures into weights of the measures themselves."""
        own = (slopes / spreads[: len(slopes)]).round(_DIGITS)
        constant = round(float(constant - own @ means[: len(own)]), _DIGITS)
        return dict(zip(names, own.tolist(), strict=False)) | {"constant": constant}

    some, own = ~is_joined, standard[:, :, :basic]
    first = fit(own[some, :2], is_mixed[some], np.where(is_mixed, 1, _SINGLE_WEIGHT)[some], 1)
    first_zero = np.quantile((own @ first).max(1)[is_single], 1 - _SINGLE_RATE)
    strengths = (own @ first).max(1) - first_zero

    # A passage's slopes are a cut's, plus differences that the penalty keeps small.
    chosen = np.arange(len(rows)), (own @ first).argmax(1)
    is_passage = measures[chosen][:, [names.index("passage")]] > 0
    some, own = strengths > _LEAST_STRENGTH, np.c_[standard[chosen], standard[chosen] * is_passage]
    weights = np.select(
        [is_mail & is_joined, shapes == "inserted"], [_MAIL_WEIGHT, _INSERTED_WEIGHT], 1
    )
    second = fit(own[some, None], is_mixed[some], weights[some], _PENALTY)
    reached = np.where(strengths > 0, own @ second, (own @ second).min())
    second_zero = np.quantile(reached[is_joined], 1 - _JOINED_RATE)
    cut, difference = np.split(second, 2)

    scores = np.minimum(strengths, own @ second - second_zero)

    def usual(values: np.ndarray, is_one: np.ndarray) -> dict[str, list[float]]:
        both = {"one_author": values[is_one], "two_authors": values[is_mixed]}
        return {name: np.quantile(e, [0.05, 0.95]).round(1).tolist() for name, e in both.items()}

    author = {"cut": formula(cut, -second_zero), "passage": formula(cut + difference, -second_zero)}
    found = Formulas(
        contrast=formula(first, -first_zero),
        author=AuthorFormulas(**author, **usual(scores, ~is_mixed)),
        **usual(strengths, is_single),
    )
    return found, np.stack([strengths, scores])


def write(rows: Sequence[Row], file: Path) -> str:
    """Write the coefficients, and return a table of how often they call the rows mixed."""
    prose, rows = prose_formula(rows), [row for row in rows if row.contrasts]
    (alone, both), (with_reference, _) = formulas(rows, False), formulas(rows, True)
    found = Coefficients(alone=alone, with_reference=with_reference, prose=prose)
    file.write_text(json.dumps(found.model_dump(), indent=2) + "\n")
    scores = np.where([score(prose, row.manner) > 0 for row in rows], *both)
    shapes, table = ("single", "joined", "middle"), []
    for name in dict.fromkeys(row.corpus for row in rows):
        some = (scores[[(e.corpus, e.shape) == (name, shape) for e in rows]] for shape in shapes)
        table.append([name, *(f"{np.mean(e > 0):.0%} of {len(e)}" if len(e) else "" for e in some)])
    return tabulate(table, ["Tuning texts", "Single", "Joined", "Halves"], "github")


def main() -> None:
    parser = ArgumentParser("python -m scripts.train_default_segmenter")
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    rows = [*unscanned(data), *(row for corpus in corpora(data) for row in measured(corpus))]
    print(write(rows, SEGMENTER_FOLDER / COEFFICIENTS))


if __name__ == "__main__":
    main()
