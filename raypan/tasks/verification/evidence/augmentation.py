"""Changes an episode's folded texts in the ways in which real questions differ from clean ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from raypan.tasks.verification.evidence.reference import WIDEST
from raypan.tasks.verification.sampling import log_uniform, piece

_SHORTEST = 300  # Characters.
_COMMON_WORDS = 200


@dataclass(frozen=True)
class Text:
    words: str
    author: str
    work: object
    topic: str | None


def resized(
    reference: Sequence[str], asked: Sequence[Text], is_foreign: bool, rng: np.random.Generator
) -> tuple[list[str], list[Text]]:
    """Cut, split and join texts, so that they are short, unequal, or two pieces of one work.

    A reference that `is_foreign` has another length than the asked texts more often.
    """
    width = log_uniform(500, WIDEST, rng) if rng.random() < 0.6 else 2 * WIDEST
    if rng.random() < 0.25:
        asked = [half for text in asked for half in _split(text, rng.random() < 0.1)]
    is_unequal, seen = rng.random() < 0.3, set[str]()
    # A text that is also in the reference is cut in the same place there. A repeated one is not.
    known, found = dict[str, str](), []
    for text in reference:
        own = piece(text, min(width, WIDEST), rng)
        found.append(piece(text, min(width, len(text) // 3), rng) if text in seen else own)
        known.setdefault(text, own)
        seen.add(text)
    if rng.random() < (0.5 if is_foreign else 0.15):
        width = log_uniform(500, 2 * WIDEST, rng) if rng.random() < 0.6 else 4 * WIDEST

    def cut(text: Text) -> Text:
        words = known.get(text.words) or piece(text.words, width, rng)
        if is_unequal and rng.random() < 0.5:
            words = piece(words, log_uniform(_SHORTEST, max(len(words), _SHORTEST), rng), rng)
        return replace(text, words=words)

    asked = list(map(cut, asked))
    return found, _joined(asked) if rng.random() < 0.2 else asked


def on_one_subject(asked: Sequence[Text], rng: np.random.Generator) -> list[Text]:
    """Scatter a few other texts' rare words and phrases through the texts of all authors."""
    split = [text.words.split() for text in asked]
    counts = Counter(word for words in split for word in words)
    common = {word for word, _ in counts.most_common(_COMMON_WORDS)}
    sources = []
    for words in split[:: max(len(split) // 2, 1)][:2]:
        starts = [n for n, word in enumerate(words[:400]) if word not in common] or [0]
        sources.append([" ".join(words[n : n + rng.choice([1, 1, 2, 3])]) for n in starts])
    rate, found = rng.uniform(0.02, 0.15), []
    for text, words in zip(asked, split, strict=True):
        source = rng.integers(len(sources))
        rare = [n for n, word in enumerate(words) if word not in common]
        places = rng.permutation(rare)[: round(rate * len(words))].tolist()
        # As in real text, a few of a subject's words recur much more than the rest.
        picks = (len(sources[source]) * rng.random(len(places)) ** 2).astype(int).tolist()
        for place, pick in zip(places, picks, strict=True):
            words[place] = sources[source][pick]
        found.append(replace(text, words=" ".join(words), topic=f"scattered {source}"))
    return found


def in_dialect(asked: Sequence[Text], rng: np.random.Generator) -> list[Text]:
    """Make all the texts use some common words in place of others, as another genre would."""
    split = [text.words.split() for text in asked]
    counts = Counter(word for words in split for word in words)
    common = [word for word, _ in counts.most_common(_COMMON_WORDS)]
    others = rng.permutation(list(counts)).tolist()
    changed = rng.permutation(common)[: rng.integers(20, 120)].tolist()
    swaps = {word: others[n] if n % 2 else common[n] for n, word in enumerate(changed)}
    rate, found = rng.uniform(0.3, 0.8), []
    for text, words in zip(asked, split, strict=True):
        pairs = zip(words, (rng.random(len(words)) < rate).tolist(), strict=True)
        new = (swaps.get(word, word) if is_changed else word for word, is_changed in pairs)
        found.append(replace(text, words=" ".join(new)))
    return found


def with_near_copies(reference: Sequence[str], rng: np.random.Generator) -> list[str]:
    """Return a few of the texts, each in several versions that lack different words."""
    copies, rate = int(rng.integers(2, 11)), rng.uniform(0.01, 0.15)
    found = []
    for text in reference[: max(len(reference) // copies, 5)]:
        words = np.array(text.split(), object)
        found += [" ".join(words[rng.random(len(words)) > rate]) for _ in range(copies)]
    return found


def _split(text: Text, is_wanted: bool) -> list[Text]:
    middle = len(text.words) // 2
    if not is_wanted or middle < 2 * _SHORTEST:
        return [text]
    return [
        replace(text, words=each.strip()) for each in (text.words[:middle], text.words[middle:])
    ]


def _joined(asked: Sequence[Text]) -> list[Text]:
    """Join all but one or two of each author's texts, as `compare` joins a candidate's."""
    by_author: dict[str, list[Text]] = {}
    for text in asked:
        by_author.setdefault(text.author, []).append(text)
    found = []
    for own in by_author.values():
        alone = 1 + len(own) // 5
        found += own[:alone]
        if rest := own[alone:]:
            shared = [text for text in rest if text.work in {each.work for each in own[:alone]}]
            found.append(replace((shared or rest)[0], words=" ".join(t.words for t in rest)))
    return found
