"""Typed notices for the user, their wording, and the aggregator that says each thing once.

A code is a member of one of the enums below, and its value is the wording. Code that acts on a
notice compares `notice.code`, and never reads the words.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, unique
from string import Formatter
from typing import Any, Self

_MOST_NAMED = 3
_ADVICE = "a firmer answer, give --reference or `raypan adapt` other texts of the same kind"
_CALIBRATION = "the texts that the model was calibrated on"
_UNUSED_REFERENCE = "the reference texts, so it was judged without them"


class Code(Enum):
    """A kind of notice. Its value is a format string, in which `{n:#text}` gives "2 texts"."""

    def __call__(self, **values: Any) -> "Notice":
        return Notice(self, values)


@dataclass(frozen=True)
class Notice:
    """Something that the user should know: a code, the values of its wording, and its subject."""

    code: Code
    values: Mapping[str, Any] = field(default_factory=dict, hash=False)
    subject: str | None = None  # The name of the text or file that it is about.

    def __str__(self) -> str:
        return self.words if self.subject is None else f"{self.subject} {self.words}"

    @property
    def words(self) -> str:
        """Return the wording without the subject."""
        return _Wording().vformat(self.code.value, (), self.values)

    @property
    def key(self) -> Hashable:
        """Return a key that is equal for notices that differ only in subject and figures."""
        values = (each for each in self.values.values() if not isinstance(each, int | float))
        return self.code, *(each.key if isinstance(each, Notice) else str(each) for each in values)

    def about(self, subject: str) -> Self:
        """Return this notice with a subject, which its words follow."""
        return replace(self, subject=subject)


@unique
class TextCode(Code):
    """Notices about one text. Each is worded to follow the text's name."""

    # Why it cannot be judged.
    SCREENED = "{reason}"  # In the words of a plug-in's model.
    EMPTY = "is empty"
    NO_LETTERS = "has no letters"
    UNKNOWN_SCRIPT = "is in a script that the model never saw"
    TOO_SHORT = "is too short: {length:#character}, and the model needs {least:,}"
    UNDER_FOUR_CHARACTERS = "has fewer than four characters"
    TABLE = "is a table, not prose"
    NEAR_COPY = "is mostly a copy of another"
    TOO_MUCH_SHARED = "shares so much with {other} that too little is left to compare"
    OTHER_LANGUAGE = "has few words in common with {other}, and may be in another language"
    PUNCTUATED = "has punctuation, unlike {other}"
    UNPUNCTUATED = "has no punctuation, unlike {other}"
    STANDS_ALONE = "{cause}, so it stands alone"

    # What was repaired or left out.
    TRANSFER_CODES = "had mail or URL codes, which were decoded"
    BACKSLASHES = "had backslash escapes, which were decoded"
    ENTITIES = "had HTML entities, which were decoded"
    MOJIBAKE = "was decoded in the wrong encoding, which was undone"
    TAGS = "had HTML tags, which were left out"
    QUOTED_LINES = "quotes other text with >, which was left out"
    SPACING = "had spaces around its punctuation, which were removed"
    BOILERPLATE = "shares passages with the reference texts, which were left out"
    SHARED = "shares {length:,} characters of text with {other}, which were left out"
    COPY = "is a copy of another text"

    # How it is unlike the texts that the model knows.
    LOWER_CASE = f"has no capital letters, unlike {_CALIBRATION}"
    UPPER_CASE = f"is in capital letters, unlike {_CALIBRATION}"
    TITLE_CASE = f"has a capital letter on nearly every word, unlike {_CALIBRATION}"
    NO_PUNCTUATION = f"has no punctuation, unlike {_CALIBRATION}"
    SYMBOLS = f"is full of symbols or markup, unlike {_CALIBRATION}"
    UNUSUAL_WORDS = f"is unlike {_CALIBRATION}, in its use of common words"
    UNUSUALLY_SHORT = (
        f"is much shorter than {_CALIBRATION}: "
        "{length:,} characters, where those have about {usual:,}"
    )
    MISFIT = (
        "does not fit the reference texts, which seem to be of another kind or on other subjects"
    )

    # How a document was segmented.
    SCRIPT_UNLIKE_REFERENCE = f"is in another script than {_UNUSED_REFERENCE}"
    SHORTER_THAN_REFERENCE = f"is much shorter than {_UNUSED_REFERENCE}"
    LONGER_THAN_REFERENCE = f"is much longer than {_UNUSED_REFERENCE}"
    WORDS_UNLIKE_REFERENCE = f"has few words in common with {_UNUSED_REFERENCE}"
    OUTDATED_SEGMENTER = (
        "was judged by a model from an earlier release, which often takes one author's separate"
        " pieces for two authors. Make the model again with `raypan adapt -m intrinsic`"
    )


@unique
class AnswerCode(Code):
    """Notices about a model or a whole answer. They have no subject."""

    TRAINING_FAILED = "the model's training failed: its status is {status}"
    UNCALIBRATED = (
        "the model is not calibrated, so its probabilities are only scores. See `raypan calibrate`"
    )
    DEFAULT_MODEL_USED = (
        "the {model} model does not know this kind of text, so the odds come from the default"
        " model, with these texts as its reference"
    )
    ADVICE = f"for {_ADVICE}"
    ODDS_HELD_BACK = f"the odds already allow for that. For {_ADVICE}"
    FEW_TEXTS = f"so few texts hardly show how much authors differ. For {_ADVICE}"
    MIXED_CANDIDATE = (
        "the texts of {candidate} count as one author's, but only some of them fit."
        " If they are by several, name each as a candidate"
    )
    SHORT_PARAGRAPHS = (
        "{count:,} of the boundaries, marked short, touch a paragraph of under {least:,}"
        " characters: much shorter than those that the model was calibrated on"
    )
    KNOWN_REPEATS_DOCUMENT = "{count:,} of the known texts repeat the document, and were left out"
    KNOWN_IN_OTHER_SCRIPT = "the known texts are in another script"
    KNOWN_WITHOUT_REFERENCE = (
        "without --reference, the known texts can only say which of several hands is nearer"
    )
    ONLY_RANKS = (
        "this encoder's scores only rank texts by likeness, which may be of subject and not of"
        " author. For odds, give --reference, or `raypan calibrate` it on labelled pairs"
    )
    ENCODER_UNUSED = "the encoder's vectors are not used, and the odds come from n-grams: {cause}"


@unique
class DocumentCode(Code):
    """Notices about what was read of a document. Each is worded to follow its name."""

    BOTH = "{first}, and {second}"
    LEFT_OUT = "{has} {total:,} characters that were left out ({share}): {kinds}"
    UNKNOWN = "has {count:#character} that could not be decoded"
    ATTACHMENTS = "has attachments that were not read ({names})"
    MESSAGES_NOT_READ = "has {count:#message} that could not be read: message {id} {reason}"
    IMPORT_NOT_READ = "imports a part that was not read, because it {reason}"
    PICTURES = "has only a picture on {count:,} of its {pages:,} pages, which was not read"
    RECOGNISED = "is a scan whose text was recognised by a program, so it may have misread words"
    CLUSTERED = "is in a script whose words come out of a PDF broken. Give the original document"
    REVIEWED = "is read as {author} wrote it, without the tracked changes of {others}"
    TEMPLATE = "was created by {others}, but {author} inserted most of its text"
    SEVERAL_HANDS = "has tracked insertions by {people}, all kept because no author stands out"
    BLANK_LINES = "has blank lines, each read as a paragraph. For PAN 2020, give --pan-year 2020"
    TRACKED = "has tracked insertions, which were kept whoever made them"


@unique
class JobCode(Code):
    """Notices about a bulk job's results. They have no subject."""

    REJECTED = "{count:,} {unit} were rejected: see {file}"
    NO_ANSWER = '{count:,} {unit} got no answer: see "reason"'
    DOUBTED = (
        "{count:,} of the pairs are unlike the texts that the model knows, and their odds allow for"
        f" that. For {_ADVICE}"
    )
    UNFINISHED = "{file} seems to be still being written, and is left for the next run"
    NO_DRIFT = "drift is not measured: the model has no record of its validation scores"
    DRIFTED = "the scores are unlike the model's validation scores: drift {drift:.2f}"
    LEFT_OUT = "the model could not use {count:,} of the texts: see {where}"
    NO_VECTOR = "{count:,} of the accounts got no vector"
    NO_CANDIDATE = '{count:,} of the accounts got no candidate: see "reason"'
    ONLY_RANKED = "candidates are ranked, but none is called a match: {reason}"
    WITHHELD = (
        "{count:,} of the pairs are above the threshold and are not called a match, because they"
        ' share passages or are unlike the model\'s texts: see "reason"'
    )
    EXTRAPOLATED = (
        "{count:,} accounts are too few to show a rate of {rate:g}, so the threshold is an"
        " extrapolation"
    )


def said_once(notices: Iterable[Notice], noun: str = "text") -> list[str]:
    """Return one message for each thing that the notices say, however many subjects it has."""
    groups: dict[Hashable, dict[str | None, Notice]] = {}
    for notice in notices:
        groups.setdefault(notice.key, {}).setdefault(notice.subject, notice)
    messages = []
    for first, *others in map(dict.values, groups.values()):
        names = [each.subject for each in others if each.subject is not None]
        if len(names) > _MOST_NAMED:
            rest = counted(len(names) - _MOST_NAMED + 1, f"other {noun}")
            names = [*names[: _MOST_NAMED - 1], rest]
        messages.append(f"{first}. This also applies to {listed(names)}" if names else str(first))
    return messages


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 text" and "1,200 texts"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(words: Sequence[object]) -> str:
    """Write one or more words as in "a, b and c"."""
    *others, last = map(str, words)
    return f"{', '.join(others)} and {last}" if others else last


def percent(probability: float) -> str:
    """Write a probability as a percentage, but never as 0% or 100%, which would claim proof."""
    if probability < 0.001:
        return "<0.1%"
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


class _Wording(Formatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        if format_spec.startswith("#"):
            return counted(value, format_spec[1:])
        return super().format_field(value, format_spec)
