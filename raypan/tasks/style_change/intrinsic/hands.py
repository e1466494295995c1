"""Divides a document among its authors, and puts each change where a reader would."""

from collections.abc import Callable, Sequence
from itertools import combinations, pairwise

import numpy as np
import regex

from raypan.core.segmenter import Passage
from raypan.tasks.style_change.intrinsic.ngrams import ngrams
from raypan.tasks.style_change.intrinsic.reference import ReferenceCounts
from raypan.tasks.style_change.intrinsic.scan import SHORTEST, Contrast, Scan
from raypan.tasks.style_change.intrinsic.stream import Range, Stream
from raypan.text.sentences import SENTENCE_END

_MOST_HANDS = 8
_FURTHER = 1.0  # Each further division is one more chance of a false alarm, so it needs this score.
_REACH, _REACH_BLOCKS = 300, 2  # How far a change may move, whichever is more.
_CONTEXT = 20_000

Score = Callable[[Contrast], float]
Hand = list[Range]


def hands(
    stream: Stream, first: Sequence[Range], reference: ReferenceCounts | None, score: Score
) -> list[Hand]:
    """Find the hands: divide each side of these stretches again, then join what is alike."""
    waiting, found = divided([(0, len(stream))], first), list[Hand]()
    while waiting:
        own = stream.take(hand := waiting.pop(0))
        if len(own) >= SHORTEST and len(found) + len(waiting) + 2 <= _MOST_HANDS:
            best = max(Scan(own).contrasts(reference), key=score)
            if score(best) > _FURTHER:
                waiting += divided(hand, best.stretches)
                continue
        found.append(hand)

    def apart(pair: tuple[Hand, Hand]) -> float:
        size = sum(end - start for start, end in pair[0])
        return score(Scan(stream.take(pair[0] + pair[1])).at(size, reference))

    while len(found) > 2 and apart(pair := min(combinations(found, 2), key=apart)) <= _FURTHER:
        found = [each for each in found if each not in pair] + [sorted(pair[0] + pair[1])]
    return found


def divided(hand: Hand, stretches: Sequence[Range]) -> list[Hand]:
    """Split a hand into what is in the stretches and what is not. They count along its ranges."""
    inside, outside, passed = list[Range](), list[Range](), 0
    for start, end in hand:
        cuts = (min(max(start + at - passed, start), end) for each in stretches for at in each)
        pieces = list(pairwise([start, *cuts, end]))
        inside += pieces[1::2]
        outside += pieces[::2]
        passed += end - start
    return [[(start, end) for start, end in side if start < end] for side in (inside, outside)]


def passages(text: str, stream: Stream, found: Sequence[Hand], block: int) -> list[Passage]:
    """Return the hands' passages in `text`, which has one paragraph a line."""
    reach = max(_REACH, _REACH_BLOCKS * block)
    runs = _runs(found, 2 * block)
    starts = [0]
    for (low, middle, _), (_, high, _) in pairwise(runs):
        near = max(middle - reach, (low + middle) // 2), min(middle + reach, (middle + high) // 2)
        sides = (max(low, near[0] - _CONTEXT), near[0]), (near[1], min(high, near[1] + _CONTEXT))
        starts.append(_change(text, stream, near, sides))
    order = list(dict.fromkeys(hand for _, _, hand in runs))
    return [
        Passage(start, start + len(text[start:end].rstrip()), order.index(hand) + 1)
        for (start, end), (_, _, hand) in zip(pairwise([*starts, len(text)]), runs, strict=True)
    ]


def _runs(found: Sequence[Hand], least: int) -> list[tuple[int, int, int]]:
    """Return each run's start, end and hand. A sliver goes to the run before it."""
    ranges = sorted((*each, number) for number, hand in enumerate(found) for each in hand)
    runs = ranges[:1]
    for start, end, hand in ranges[1:]:
        if hand == runs[-1][2] or end - start < least:
            runs[-1] = runs[-1][0], end, runs[-1][2]
        else:
            runs.append((start, end, hand))
    return runs


def _change(text: str, stream: Stream, near: Range, sides: tuple[Range, Range]) -> int:
    """Return the start of a paragraph if one is near, or else of a sentence, or else of a token."""
    window = stream.take([near])
    low, high = int(window.origins[0]) + 1, int(window.origins[-1])
    paragraphs = [low + match.end() for match in regex.finditer("\n", text[low:high])]
    sentences = [match.end() for match in SENTENCE_END.finditer(text, low, high)]
    tokens = window.origins[1:][window.codes[:-1] == ord(" ")]
    places = np.array(paragraphs or sentences or tokens.tolist() or [low])
    gains = np.cumsum(leaning(window, *(stream.take([each]) for each in sides)))
    return int(places[gains[np.searchsorted(window.origins, places) - 1].argmax()])


def leaning(window: Stream, before: Stream, after: Stream) -> np.ndarray:
    """Return how much more the n-grams that begin at each character belong to the side before."""
    own, found = ngrams(window), np.zeros(len(window))
    first, second = ngrams(before), ngrams(after)
    for kind, (keys, places) in own.items():
        rates = [_counts(keys, side[kind].keys) for side in (first, second)]
        rates = [rates[0] / len(before), rates[1] / len(after)]
        found[places] += (rates[0] - rates[1]) / (sum(rates) + 1 / min(len(before), len(after)))
    return found


def _counts(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    among = np.sort(among)
    return np.searchsorted(among, keys, "right") - np.searchsorted(among, keys)
