"""A bounded sample of a user's reference texts, drawn in one pass."""

import logging
from collections import Counter
from collections.abc import Iterable
from unicodedata import normalize

from raypan.tasks.verification.stylometry.windows import LONGEST
from raypan.utils.hashing import key_of

Text = tuple[str, str | None]  # With its author, if that is known.

log = logging.getLogger(__name__)

MOST_TEXTS, _MOST_OF_AN_AUTHOR = 1000, 20

Ranked = dict[int, tuple[int, str, str | None]]  # By a text's key: its rank, itself, its author.


def sampled(texts: Iterable[Text]) -> list[Text]:
    """Sample distinct texts, author by author. The sample does not depend on their order."""
    kept: Ranked = {}
    count, highest = 0, 2**63
    for text, author in texts:
        count, key = count + 1, key_of(text)
        author = normalize("NFC", author) if author else None
        rank = key_of(author) if author else key
        if rank <= highest and (key not in kept or (not author, rank) < _precedence(kept[key])):
            kept[key] = rank, text[: 2 * LONGEST], author
        if len(kept) >= 2 * MOST_TEXTS and len(kept := _lowest(kept)) == MOST_TEXTS:
            highest = max(rank for rank, _, _ in kept.values())
    distinct, kept = len(kept), _lowest(kept)
    if len(kept) < distinct or count > 2 * MOST_TEXTS:
        log.info(f"Sampled {len(kept):,} of the {count:,} reference texts")
    return [kept[key][1:] for key in sorted(kept)]


def _precedence(entry: tuple[int, str, str | None]) -> tuple[bool, int]:
    """Of two copies of a text, the one that names an author is kept."""
    return not entry[2], entry[0]


def _lowest(ranked: Ranked) -> Ranked:
    kept: Ranked = {}
    counts = Counter[int]()
    for key in sorted(ranked, key=lambda key: (ranked[key][0], key)):
        counts[rank := ranked[key][0]] += 1
        if counts[rank] <= _MOST_OF_AN_AUTHOR and len(kept) < MOST_TEXTS:
            kept[key] = ranked[key]
    return kept
