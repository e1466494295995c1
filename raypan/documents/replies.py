"""Tells a sender's words from the mail that they answer. It goes by shapes, and not by language."""

from itertools import groupby
from typing import NamedTuple

import regex

from raypan.documents import plain
from raypan.documents.blocks import REPLIES, SIGNATURES, TextBlock

RULE = "\ufffc"  # Stands for a page's horizontal rule.

_FIELD = (
    r"(?P<field> *\*?\p{L}[\p{L}\p{M} .'-]{0,24}[\xa0*]{0,2}[:\uff1a].%s\n(?:[^\n:]*@[^\n:]*\n)*)"
)
_OWN_PARAGRAPH = _FIELD % r"{0,120}(?<!\p{STerm})"  # As in a page. A sentence is no field.
_FIELDS = rf"{_FIELD % '*'}{{2,8}}\n?|(?:{_OWN_PARAGRAPH}\n){{2,8}}"
_ABOVE = rf"(?P<banner> *-{{2,}} ?\w.{{0,200}}?--+|_{{32}})|(?P<rule>[-_]{{8,}}|{RULE})"
_HEADER = regex.compile(rf"(?m)^(?:(?:{_ABOVE})\s*\n)?(?:{_FIELDS})")
_ADDRESS = regex.compile(r"[\w.+-]{1,64}@[\w-]+\.\w")
_NAMED = regex.compile(r"[<(\[][^@]{1,70}@[\w.-]+[>)\]]")  # An address after its owner's name.
_TIME = regex.compile(r"(?s)(?=.*(?:\d{4}|\d/\d\d?/\d)).*\d(?:[:.h]\d\d\b|[時时]\d)")
_WROTE = regex.compile(r"\b(?:wrote|writes|schrieb|écrit|escribió|schreef|napisał|scritto)\b")
_FORWARD = regex.compile(
    r"(?mi)^(?: *-+ ?(?:original|forwarded) [^\n]{0,200}--|begin forwarded .*:$)"
)
_INTRODUCTION = regex.compile(r"(?m)^(?:.{0,100}\d:\d\d.{0,100}(?<![.:])\n)?.{0,250}[:\uff1a] *$")
_SIGNATURE = regex.compile(
    r"(?m)^(?:-- \n|(?:--|Sent from my .{1,30})\n(?=(?:.{0,80}\n){0,8}\s*\Z))"
)
_LONGEST_HEADER = 800  # Characters.
_QUOTED = regex.compile(r" {0,3}>")


class Envelope(NamedTuple):
    """The parts of a mail's own header that the header of an earlier mail would repeat."""

    subject: str  # Without "Re:" and its like.
    sender: str
    recipients: list[str]  # Their names.


def blocks_of(text: str, envelope: Envelope) -> list[TextBlock]:
    """Return the sender's paragraphs, and blocks for quoted mail and the signature."""
    own, left_out = "", []
    for is_quoted, lines in groupby(text.split("\n"), lambda line: bool(_QUOTED.match(line))):
        part = "\n".join(lines)
        if is_quoted:
            start = _start_of_introduction(own := own.rstrip() + "\n", envelope)
            left_out.append(TextBlock(own[start:] + part, REPLIES))
            own = own[:start] + "\n"
        else:
            own += f"{part}\n\n"
    starts = [m.start() for m in _HEADER.finditer(own) if _is_earlier_mail(m, envelope)]
    starts += [m.start() for m in _FORWARD.finditer(own)]
    introductions = _INTRODUCTION.finditer(own)
    starts += [m.start() for m in introductions if _NAMED.search(m[0]) and _TIME.match(m[0])]
    end = min(starts, default=len(own))
    signed = sign.start() if (sign := _SIGNATURE.search(own[:end])) else end
    left_out += TextBlock(own[end:], REPLIES), TextBlock(own[signed:end], SIGNATURES)
    found = [TextBlock(each.text) for each in plain.blocks_of(own[:signed])]
    return [each for each in (*found, *left_out) if each.text]


def _start_of_introduction(text: str, envelope: Envelope) -> int:
    """Return where the last lines begin that say whose words come next, or else the text's end."""
    near = max(len(text) - _LONGEST_HEADER, 0)
    found = [m for m in _HEADER.finditer(text, near) if _is_earlier_mail(m, envelope)]
    for match in _INTRODUCTION.finditer(text, near):
        if any(each.search(match[0]) for each in (_ADDRESS, _TIME, _WROTE)):
            found.append(match)
    return min((each.start() for each in found if each.end() >= len(text) - 1), default=len(text))


def _is_earlier_mail(header: regex.Match[str], envelope: Envelope) -> bool:
    """An itinerary or an invitation has labelled lines too, so it takes several signs."""
    first, *rest = header.captures("field")
    values = [" ".join(regex.split("[:\uff1a]", each, maxsplit=1)[1].split()) for each in rest]
    is_others = _ADDRESS.search(first) and not (
        envelope.sender and envelope.sender in first.lower()
    )
    strong = (
        header["banner"],
        is_others or any(name in first for name in envelope.recipients),
        envelope.subject and any(each.endswith(envelope.subject) for each in values),
        first.lstrip(" *").startswith("From") and rest[0].lstrip(" *").startswith("Sent"),
    )
    weak = header["rule"], any(map(_TIME.match, values))
    return 2 * sum(map(bool, strong)) + sum(map(bool, weak)) >= 3
