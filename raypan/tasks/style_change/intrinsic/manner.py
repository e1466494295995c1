"""Measures of a whole text that tell continuous prose from a string of messages or posts."""

import numpy as np

from raypan.tasks.style_change.intrinsic.ngrams import STOPS, Tokens, tokens_of
from raypan.tasks.style_change.intrinsic.stream import CAPITAL, DIGIT, MARK, SMALL, Stream

_STRETCHES, _STRETCH = 6, 5000  # Only so much of a longer text is read.
_REACHES = 300, 1000  # Characters within which a word counts as coming again.
_MARKS = {"commas": ",", "colons": ":", "semicolons": ";", "questions": "?", "dashes": "-"}
_MARKS |= {"exclamations": "!", "brackets": "()[]"}
_RAREST, _LONG, _SHORT_SENTENCE = 0.002, 6, 4  # A rate for each word; letters; words.


def manner(stream: Stream) -> dict[str, float]:
    """Measure a text's marks, speech and sentences, and how soon its names and words come again."""
    if len(stream) > _STRETCHES * _STRETCH:
        places = np.linspace(0, len(stream) - _STRETCH, _STRETCHES).astype(int)
        stream = stream.take((start, start + _STRETCH) for start in places)
    tokens = tokens_of(stream)
    keys, stems, starts, sizes, kinds = tokens
    is_word, is_capital, is_small = kinds < DIGIT, kinds == CAPITAL, kinds == SMALL

    def marks(characters: str) -> np.ndarray:
        return np.isin(stream.codes[starts], list(map(ord, characters)))

    is_stop, is_mark = np.isin(stream.codes[starts], STOPS), kinds == MARK
    is_quote = marks("'") & ~(_after(is_word) & _before(is_small))  # Not an apostrophe.
    ends = is_stop | _after(is_stop) & is_mark
    opens = is_word & _after(ends | _after(ends) & is_mark)
    is_name = is_capital & (sizes > 2) & ~np.isin(keys, keys[is_small])
    is_name &= np.isin(stems, stems[is_name & ~opens & ~_after(is_quote)])
    is_long = is_word & ~is_name & (sizes >= _LONG)
    closes = is_quote & _after(is_stop | marks(","))
    counted = {name: marks(own) for name, own in _MARKS.items()} | {
        "symbols": is_mark & ~is_stop & ~marks("'" + "".join(_MARKS.values())),
        "digits": kinds == DIGIT,
        "stops": is_stop,
        "quotes": is_quote,
        "speech starts": (is_quote | marks("-")) & _before(is_capital) & _after(ends | marks(":")),
        "speech ends": closes,
        "speech tags": closes & _before(is_small) | is_quote & _before(marks(",")),
        "small openers": _after(is_stop) & is_small & _have_capitals(stream.codes[starts]),
        "shouts": is_capital & (sizes > 1) & (stream.kinds[starts + sizes - 1] == CAPITAL),
        "lone capitals": is_capital & (sizes == 1) & ~opens,
        "names": is_name,
        "name runs": is_name & _after(is_name),
        "name openers": is_name & opens,
    }
    words = is_word.sum() + 1
    found = {name: np.log(own.sum() / words + _RAREST) for name, own in counted.items()}
    for reach in _REACHES:
        names, long = (_again(tokens, each, reach) for each in (is_name, is_long))
        found[f"names again in {reach}"] = np.log(names / words + _RAREST)
        found[f"share of names again in {reach}"] = (names + 1) / (is_name.sum() + 4)
        found[f"long words again in {reach}"] = np.log((long + 1) / (is_long.sum() + 10))
    found["openers again"] = (_again(tokens, opens, _REACHES[-1]) + 1) / (opens.sum() + 4)
    found["long words"] = is_long.sum() / words
    lengths = np.diff(is_word.cumsum()[is_stop], prepend=0, append=words)
    found["sentence length"] = np.log1p(lengths).mean()
    found["sentence spread"] = np.log1p(lengths).std()
    found["short sentences"] = np.mean(lengths <= _SHORT_SENTENCE)
    return {name: float(value) for name, value in found.items()}


def _have_capitals(codes: np.ndarray) -> np.ndarray:
    """Tell which letters have a capital to open a sentence with. Many scripts have none."""
    return np.isin(codes, [e for e in np.unique(codes).tolist() if chr(e).title() != chr(e)])


def _after(is_chosen: np.ndarray) -> np.ndarray:
    return np.append(False, is_chosen[:-1])


def _before(is_chosen: np.ndarray) -> np.ndarray:
    return np.append(is_chosen[1:], False)


def _again(tokens: Tokens, is_chosen: np.ndarray, reach: int) -> int:
    """Count the chosen tokens that follow another with their stem within so many characters."""
    stems, starts = tokens.stems[is_chosen], tokens.starts[is_chosen]
    order = np.argsort(stems, kind="stable")
    return int(np.sum((np.diff(stems[order]) == 0) & (np.diff(starts[order]) < reach)))
