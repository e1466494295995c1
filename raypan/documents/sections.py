"""Finds reference lists, notes and quotations by their look, in the same way for every format."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import regex

from raypan.documents.blocks import (
    CONTENTS,
    LIST_MARK,
    NOTES,
    QUOTATIONS,
    REFERENCES,
    SUPERSCRIPTS,
    TextBlock,
    ends_sentence,
)

_REFERENCES = """references?|reference list|list of references|(?:selected )?bibliography
|(?:works?|literature|sources) (?:cited|consulted)|sources|literatur(?:verzeichnis)?
|quellen(?:verzeichnis)?|bibliogra(?:ph|f)[ií][ae]|références(?: bibliographiques)?
|refer[eê]ncias(?: bibliográficas)?|obras citadas|literatuur(?:lijst)?|bronnen(?:lijst)?|referenties
|literatura|βιβλιογραφία|(?:список )?литератур[аы]|参考文献""".replace("\n", "")
_NOTES = "(?:foot|end)?notes|anmerkungen|fußnoten|endnoten|notas|(?:voet|eind)?noten|przypisy"
_TITLE = f"(?:{_REFERENCES}|(?P<notes>{_NOTES}))"
HEADING = regex.compile(rf"(?i)[#*_ ]{{0,8}}(?:[\divx]{{1,4}}\.? )?{_TITLE}[-=*_: ]{{0,40}}")
_ABSTRACT = regex.compile(r"(?i)(?:abstract|summary|zusammenfassung|résumé|resumen|samenvatting)\b")
_DATED = regex.compile(r"\b(?:1[4-9]|20)\d\d[a-z]?\b|https?:|www\.|\bdoi\b|\bn\.d\.|\bpp?\. ?\d")
_NUMBERED = regex.compile(
    rf"\[?\^?(?:\d{{1,3}}|[ivxl]{{1,6}}(?! [a-z]))[\].):]{{0,2}} |[{SUPERSCRIPTS}]"
)
LEADER = regex.compile(r"(?r)(?:\. ?){5}\s?(?:\d{1,4}|[ivxl]{1,6})\Z")
# A superscript after a number, a single letter or a unit is a power.
_RAISED_MARK = regex.compile(
    rf"(?=[{SUPERSCRIPTS}])(?<!^|[\d\s{SUPERSCRIPTS}]|\b(?:\p{{Latin}}|[kcm]m|ft))"
    rf"[{SUPERSCRIPTS}]++(?!\p{{Latin}})"
)
_BRACKETS = r"\[\^?\d{1,3}\]"
_BRACKET_MARK = regex.compile(rf" ?(?<=\S ?)({_BRACKETS})")
_OPENING_MARK = regex.compile(rf"{_BRACKETS}|[{SUPERSCRIPTS}]+")
_LEAST_INDENT = 12  # Points.
_MOST_UNINTRODUCED = 3  # A longer run of indented paragraphs is more likely to be pasted in.
_LONGEST_ASIDE = 300  # More prose than this ends a reference list.


def mark(blocks: Sequence[TextBlock]) -> None:
    """Give a kind to the blocks that are not the author's prose."""
    for each in blocks:
        if not each.kind and LEADER.match(each.text):
            each.kind = CONTENTS
    first = next((n for n, each in enumerate(blocks) if ends_sentence(each.text)), 0)
    for number, each in enumerate(blocks):
        if not each.kind and (heading := HEADING.fullmatch(each.text)):
            is_notes = bool(heading["notes"])
            if is_notes and number < first:
                continue  # It is the title.
            end = (_end_of_notes if is_notes else _end_of_references)(blocks, number + 1)
            for block in blocks[number:end] if end else ():
                block.kind = block.kind or (NOTES if is_notes else REFERENCES)
    _mark_notes([each for each in blocks if not each.kind])
    _mark_quotations([each for each in blocks if each.kind in (None, QUOTATIONS)])


def without_note_marks(text: str, blocks: Sequence[TextBlock]) -> tuple[str, list[TextBlock]]:
    """Split the notes' marks off a text. `[1]` is a mark only if a note begins with it."""
    marks = _RAISED_MARK.findall(text)
    text = _RAISED_MARK.sub("", text)
    notes = {m[0] for each in blocks if each.kind and (m := _OPENING_MARK.match(each.text))}
    if notes:
        marks += [each for each in _BRACKET_MARK.findall(text) if each in notes]
        text = _BRACKET_MARK.sub(lambda match: "" if match[1] in notes else match[0], text)
    return text, [TextBlock("".join(marks), NOTES)]


def _end_of_references(blocks: Sequence[TextBlock], start: int) -> int | None:
    """After the last entry. A chapter that discusses its sources has none."""
    end, aside = None, 0
    for number in range(start, len(blocks)):
        each = blocks[number]
        if each.kind == REFERENCES or (not each.kind and _is_entry(each.text)):
            end, aside = number + 1, 0
        elif not each.kind and (aside := aside + len(each.text)) > _LONGEST_ASIDE:
            break
    return end


def _is_entry(text: str) -> bool:
    """Names, titles and numbers, cut short by full stops and commas."""
    words = text.split()
    names = sum(not word[0].islower() or "/" in word for word in words) / len(words)
    stops = len(regex.findall(r"[.,:;(\u3002\uff0c]", text))
    if _DATED.search(text):
        return names >= (0.25 if len(text) < 500 else 0.45) and stops >= len(words) / 7
    return names >= 0.6 and stops >= max(2, len(words) / 5)


def _end_of_notes(blocks: Sequence[TextBlock], start: int) -> int | None:
    end = start
    while end < len(blocks) and (blocks[end].kind or _NUMBERED.match(blocks[end].text)):
        end += 1
    return end if end > start else _end_of_references(blocks, start)


def _mark_notes(blocks: Sequence[TextBlock]) -> None:
    """A note begins with a mark that the text above it has."""
    seen = Counter[str]()
    for each in blocks:
        if (opening := _OPENING_MARK.match(each.text)) and seen[opening[0]]:
            seen[opening[0]] -= 1
            each.kind = NOTES
        else:
            seen.update(_RAISED_MARK.findall(each.text) + _BRACKET_MARK.findall(each.text))


def _mark_quotations(blocks: Sequence[TextBlock]) -> None:
    """Paragraphs that are indented further than most of the text, and follow some of it."""
    margin = _usual_indent(blocks) + _LEAST_INDENT
    before = None
    for is_indented, group in groupby(blocks, lambda each: (each.indent or 0) >= margin):
        run = list(group)
        if is_indented and before and _is_quotation(run, before.text):
            for each in run:
                each.kind = QUOTATIONS
        before = run[-1]


def _usual_indent(blocks: Sequence[TextBlock]) -> float:
    """Return the least indent that, with the lesser ones, has a third of the text."""
    sizes = Counter[float]()
    for each in blocks:
        if each.indent is not None:
            sizes[each.indent] += len(each.text)
    rest = sizes.total() / 3
    for indent in sorted(sizes):
        if (rest := rest - sizes[indent]) <= 0:
            return indent
    return 0


def _is_quotation(run: Sequence[TextBlock], before: str) -> bool:
    if LIST_MARK.match(run[0].text) or any(map(_ABSTRACT.match, (before, run[0].text))):
        return False
    follows_prose = ends_sentence(before) or len(before) > 100
    return before.endswith((":", ",")) or (follows_prose and len(run) <= _MOST_UNINTRODUCED)
