"""A row's characters as they were typed: accents on their letters, and in the order of reading."""

import unicodedata
from bisect import bisect
from dataclasses import dataclass
from itertools import pairwise

import regex

RIGHT_TO_LEFT = regex.compile(r"[\p{bc=R}\p{bc=AL}]")

_SPACING = "\xa8\xaf\xb4\xb8\u02d8\u02d9\u02da\u02db\u02dc\u02dd"
_ACCENTS = {each: unicodedata.normalize("NFKD", each)[-1] for each in _SPACING}
_ACCENTS |= {"`": "\u0300", "\u02c6": "\u0302", "\u02c7": "\u030c", "^": "\u0302", "~": "\u0303"}
_DIRECTIONS = {"R": "R", "AL": "R", "L": "L", "EN": "N", "AN": "N", "CS": ",", "ES": ",", "ET": "N"}
_LEFT_TO_RIGHT_RUN = regex.compile(r"(?:N+,?)*L(?:[^R]*[LN])?|N+(?:,N+)*")
_RIGHT_TO_LEFT_RUN = regex.compile(r"R(?:[^L]*R)?")
_STRETCH = regex.compile(r"[\0-\x1f\u0640]")  # Justified Arabic has strokes between its letters.
_BRACKETS = {each: pair for pair in ("()", "[]", "{}", "«»") for each in pair}


@dataclass(slots=True)
class Character:
    """A character as it is shown. Lengths are in points, and y runs downwards."""

    text: str
    left: float
    right: float
    y: float
    size: float
    angle: int  # In degrees.
    number: int  # PDFium's.
    starts_word: bool


def in_order(row: list[Character], is_page_leftwards: bool) -> list[Character]:
    """Return a row's characters in the order of reading, with the first of each word marked."""
    if not RIGHT_TO_LEFT.search("".join(each.text for each in row)):
        row = _accented(row, [each for each in row if each.text in _ACCENTS])
        for last, each in pairwise(row):
            gap = (each.left - last.right) / each.size
            each.starts_word |= not -2 < gap < 0.25
            each.starts_word &= abs(gap) > 0.02 or last.text.isascii()  # Not for an accent's step.
        return row
    row = _accented(row, [each for each in row if unicodedata.combining(each.text)])
    row.sort(key=lambda each: each.left + each.right)  # PDFium reverses some words and not others.
    shown: list[Character | None] = [row[0]]  # None is a space.
    for last, each in pairwise(row):
        shown += (None, each) if each.left - last.right > each.size / 8 else (each,)
    kinds = "".join(_DIRECTIONS.get(_direction(each), " ") for each in shown)
    spans = [each.span() for each in _RIGHT_TO_LEFT_RUN.finditer(kinds)]
    for start, end in [(0, len(shown))] if is_page_leftwards else spans:
        for run in _LEFT_TO_RIGHT_RUN.finditer(kinds, start, end):
            shown[run.start() : run.end()] = shown[run.start() : run.end()][::-1]
        shown[start:end] = shown[start:end][::-1]
    for before, own, after in zip([None, *shown], shown, [*shown[1:], None], strict=False):
        if own:
            own.starts_word = not before
            _turn_bracket(before, own, after)
    return [each for each in shown if each and not _STRETCH.match(each.text)] or row


def _turn_bracket(before: Character | None, own: Character, after: Character | None) -> None:
    """Programs disagree on whether to mirror a bracket, so it is made to face its word."""
    closes, opens = (
        bool(each) + bool(each and each.text[:1].isalnum()) for each in (before, after)
    )
    if own.text in _BRACKETS and closes != opens:
        own.text = _BRACKETS[own.text][closes > opens]


def _direction(character: Character | None) -> str:
    return unicodedata.bidirectional(character.text[0]) if character else "WS"


def _accented(row: list[Character], marks: list[Character]) -> list[Character]:
    """Put each mark on the letter that it is drawn over. TeX has no accented letters."""
    if not marks:
        return row
    placed, apart = set[int](), {each.number for each in marks}
    letters = sorted((c for c in row if c.number not in apart), key=lambda each: each.left)
    for mark in marks if letters else ():
        middle = (mark.left + mark.right) / 2
        letter = letters[max(bisect(letters, middle, key=lambda each: each.left) - 1, 0)]
        if mark.text not in _ACCENTS or (
            letter.text.isalpha() and letter.left < middle < letter.right
        ):
            base = letter.text.replace("\u0131", "i") + _ACCENTS.get(mark.text, mark.text)
            letter.text = unicodedata.normalize("NFC", base)
            letter.starts_word |= mark.starts_word and letter.number == mark.number + 1
            letter.right = letter.right if mark.text in _ACCENTS else max(letter.right, mark.right)
            placed.add(mark.number)
    return [each for each in row if each.number not in placed]
