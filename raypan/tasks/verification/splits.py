"""Train/validation splits. Each depends on the seed and the content, never on file order."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from raypan.config.settings import Split
from raypan.corpus.corpus import Corpus
from raypan.corpus.holdout import choose, hold_out_records
from raypan.corpus.records import flat, neighbours
from raypan.tasks.verification.sampling import (
    AuthoredText,
    PairSampler,
    by_source,
    known_in,
    known_texts,
    records_of,
)
from raypan.utils.errors import UserError
from raypan.utils.hashing import key_of, seeded_rng

Sides = tuple[Corpus, Corpus]


class CannotSplit(UserError):
    """The data cannot be split. `cause` says why, without the advice on settings."""

    def __init__(self, message: str, advice: str | None = None) -> None:
        super().__init__(f"{message}. {advice}" if advice else message)
        self.cause = message


def split(corpus: Corpus, settings: Split, seed: int) -> Sides:
    """Split a corpus into a training side and a validation side, each with both kinds of pair."""
    method = settings.method
    if method == "auto":
        method = "authors" if known_texts(corpus) else "pairs"
    if lacking := _lacking(corpus):
        raise CannotSplit(f"the data cannot be split: it has no {lacking} pairs")
    sides = METHODS[method](corpus, settings.fraction, seed)
    for name, side in zip(("training", "validation"), sides, strict=True):
        if lacking := _lacking(side):
            raise CannotSplit(
                f"too few pairs: data.split.method={method} leaves {name} with no {lacking} pairs",
                "Give data.validation, more data, or another method",
            )
    return sides


def _lacking(corpus: Corpus) -> str | None:
    if not corpus.labels.any():
        return "same-author"
    return "different-author" if corpus.labels.all() else None


def by_pairs(corpus: Corpus, fraction: float, seed: int) -> Sides:
    return _sides(corpus, hold_out_records(corpus.labels, fraction, seed))


def as_in_paper(corpus: Corpus, fraction: float, seed: int) -> Sides:
    """Hold out 30% of the negatives and 15% of the authors, as Ordoñez et al. (2020, 4.2) do.

    Such an author's one positive pair is held out; of several, half are.
    """
    labels, rng = corpus.labels, seeded_rng(seed, "paper split")
    held = hold_out_records(labels, 0.3, seed) & (labels == 0)
    positives = defaultdict(list)
    for row, (author, _) in enumerate(neighbours(corpus.records, "authors")):
        if labels[row]:
            positives[author or row].append(row)
    for author in sorted(choose(positives, 0.15, seed), key=str):
        rows = rng.permutation(positives[author])
        held[rows[len(rows) // 2 :]] = True
    return _sides(corpus, held)


def by_authors(corpus: Corpus, fraction: float, seed: int) -> Sides:
    """Split so that no author is on both sides.

    Authors who can make a positive pair are shared out first.
    """
    texts = _with_authors(corpus, "authors")
    authors = by_source(texts)
    several = [name for name, sources in authors.items() if len(sources) > 1]
    if len(several) < 4:
        several = [name for name, sources in authors.items() if sum(map(len, sources)) > 1]
    if len(several) < 4:
        raise CannotSplit(
            "too few authors to hold some out: it takes four with two texts each, and"
            f" {len(several)} have that many",
            "Give data.validation, or set data.split.method=pairs",
        )
    held = choose(several, fraction, seed, at_least=2)
    held |= choose(authors.keys() - several, fraction, seed, at_least=0)
    return _partition(corpus, texts, lambda text: text.author in held, seed)


def by_author_and_fandom(corpus: Corpus, fraction: float, seed: int) -> Sides:
    """Split so that an author is never on both sides in one fandom (Ordoñez et al., 2020, 5).

    The two (author, fandom) cells of a positive pair are held out together, or few would survive.
    """
    texts = _with_authors(corpus, "author-fandom")
    cell_of = {text.key: (text.author, text.topic) for text in texts}
    positives = neighbours(corpus.records)[corpus.labels == 1].tolist()
    links = {frozenset(cell_of[key] for key in two if key in cell_of) for two in positives}
    linked: set[tuple[str, str | None]] = set().union(*links)
    held = choose(set(cell_of.values()) - linked, fraction, seed, at_least=0)
    enough = len(held) + fraction * len(linked)
    for link in sorted(links, key=lambda link: key_of(f"{seed}/{sorted(map(repr, link))}")):
        if len(held) < enough:
            held |= link
    return _partition(corpus, texts, lambda text: cell_of[text.key] in held, seed)


def _with_authors(corpus: Corpus, method: str) -> list[AuthoredText]:
    """Return the table of texts, and the pairs' texts that it lacks."""
    listed = np.isin(neighbours(corpus.records), flat(corpus.known, "texts")).all(axis=1)
    texts = known_in(pa.concat_tables([corpus.known, corpus.records.filter(~listed)]))
    if not texts:
        raise CannotSplit(
            f"data.split.method={method} needs the authors, which this data does not give"
        )
    return texts


def _partition(
    corpus: Corpus, texts: list[AuthoredText], is_held: Callable[[AuthoredText], bool], seed: int
) -> Sides:
    """Share out the texts, and drop the pairs with a text on each side.

    As most of those are negative, new negative pairs are drawn on each side until it has the whole
    corpus's balance. They keep to one topic only as often as the corpus's own do, so as to add no
    shortcut.
    """
    side_of = {text.key: int(is_held(text)) for text in texts}
    places = np.vectorize(lambda key: side_of.get(key, -1), otypes=[int])
    ends = places(neighbours(corpus.records))
    negatives = neighbours(corpus.records, "topics")[corpus.labels == 0]
    odds, within_topic = len(negatives) / corpus.labels.sum(), np.equal(*negatives.T).mean()
    sides = []
    for side in (0, 1):
        own = corpus.subset((ends == side).all(axis=1))
        lacking = round(odds * own.labels.sum() - (own.labels == 0).sum())
        if lacking > 0:
            sampler = PairSampler([text for text in texts if side_of[text.key] == side])
            rng = seeded_rng(seed, "top up", side)
            drawn = [sampler.different(rng, rng.random() < within_topic) for _ in range(lacking)]
            own = own.with_records(pa.concat_tables([own.records, records_of(drawn)]))
        known = corpus.known.filter(places(flat(corpus.known, "texts")) == side)
        sides.append(replace(own, known=known))
    return sides[0], sides[1]


def _sides(corpus: Corpus, held: np.ndarray) -> Sides:
    """A known text goes where its pairs go, and without any to training."""
    train, validation = corpus.subset(~held), corpus.subset(held)
    keys = flat(corpus.known, "texts")
    ours, theirs = (np.isin(keys, flat(side.records, "texts")) for side in (train, validation))
    return (
        replace(train, known=corpus.known.filter(ours | ~theirs)),
        replace(validation, known=corpus.known.filter(theirs)),
    )


METHODS = {
    "authors": by_authors,
    "paper": as_in_paper,
    "author-fandom": by_author_and_fandom,
    "pairs": by_pairs,
}
