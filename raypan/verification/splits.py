"""Ways to hold pairs out. Each follows from the seed and the content, never from file order."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat, neighbours
from raypan.corpus.splitting import choose, hold_out_records
from raypan.errors import UserError
from raypan.seeds import stream
from raypan.settings import Split
from raypan.verification.sampling import Known, PairSampler, by_source, known_texts

Sides = tuple[Corpus, Corpus]


def split(corpus: Corpus, settings: Split, seed: int) -> Sides:
    method = settings.method
    if method == "auto":
        method = "authors" if known_texts(corpus) else "pairs"
    return METHODS[method](corpus, settings.fraction, seed)


def by_pairs(corpus: Corpus, fraction: float, seed: int) -> Sides:
    return _sides(corpus, hold_out_records(corpus.labels, fraction, seed))


def as_in_paper(corpus: Corpus, fraction: float, seed: int) -> Sides:
    """Section 4.2, which fixes its own shares: 30% of the negatives, and 15% of the authors.

    Such an author's one positive pair is held out; of several, half are.
    """
    labels, rng = corpus.labels, stream(seed, "paper split")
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
    """No author is on both sides. Authors who can make a positive pair are shared out first."""
    authors = by_source(_with_authors(corpus, "authors"))
    several = [name for name, sources in authors.items() if len(sources) > 1]
    if len(several) < 4:
        several = [name for name, sources in authors.items() if sum(map(len, sources)) > 1]
    if len(several) < 4:
        raise UserError(
            "too few authors to hold some out: it takes four with two texts each, and"
            f" {len(several)} have that many. Give data.validation, or set data.split.method=pairs"
        )
    held = choose(several, fraction, seed, at_least=2)
    held |= choose(authors.keys() - several, fraction, seed, at_least=0)
    return _apart(corpus, lambda text: text.author, held, seed)


def by_author_and_fandom(corpus: Corpus, fraction: float, seed: int) -> Sides:
    """Section 5: authors may be on both sides, but never with the same fandom."""
    cells = {(text.author, text.topic) for text in _with_authors(corpus, "author-fandom")}
    return _apart(
        corpus, lambda text: (text.author, text.topic), choose(cells, fraction, seed), seed
    )


def _with_authors(corpus: Corpus, method: str) -> list[Known]:
    texts = known_texts(corpus)
    if not texts:
        raise UserError(
            f"data.split.method={method} needs the authors, which this data does not give"
        )
    return texts


def _apart(corpus: Corpus, group: Callable[[Known], Hashable], held: set, seed: int) -> Sides:
    """Pairs that straddle the line are dropped. As most of them are negative, new negative pairs
    are drawn on each side until it has the whole corpus's balance."""
    texts = known_texts(corpus)
    side_of = {text.key: int(group(text) in held) for text in texts}
    places = np.vectorize(lambda key: side_of.get(key, -1), otypes=[int])
    ends = places(neighbours(corpus.records))
    odds = (corpus.labels == 0).sum() / max(corpus.labels.sum(), 1)
    sides = []
    for side in (0, 1):
        own = corpus.subset((ends == side).all(axis=1))
        lacking = round(odds * own.labels.sum() - (own.labels == 0).sum())
        if lacking > 0:
            sampler = PairSampler([text for text in texts if side_of[text.key] == side])
            drawn = sampler.draw(0, lacking, stream(seed, "top up", side))
            own = own.having(pa.concat_tables([own.records, drawn]))
        known = corpus.known.filter(places(flat(corpus.known, "texts")) == side)
        sides.append(replace(own, known=known))
    return sides[0], sides[1]


def _sides(corpus: Corpus, held: np.ndarray) -> Sides:
    sides = []
    for own in corpus.subset(~held), corpus.subset(held):
        used = np.isin(flat(corpus.known, "texts"), flat(own.records, "texts"))
        sides.append(replace(own, known=corpus.known.filter(used)))
    return sides[0], sides[1]


METHODS = {
    "authors": by_authors,
    "paper": as_in_paper,
    "author-fandom": by_author_and_fandom,
    "pairs": by_pairs,
}
