"""Plain text, whose only signs of structure are its lines and their indents."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce

from raypan.documents import sections
from raypan.documents.blocks import (
    HEADS,
    LIST_MARK,
    SUPERSCRIPTS,
    Content,
    Document,
    TextBlock,
    counted,
    ends_sentence,
)
from raypan.storage.lines import decode_file
from raypan.text.hyphens import space_between

_WIDEST = 130  # A longer line was not wrapped.
_SPACE = 4  # In points, so that an indent of three spaces is the least that counts.
_OPENS_NOTE = re.compile(r"\s*\[\^?\d{1,3}\]")
_RULE = re.compile(r"\s*[-=_]{3,}\s*")
_SIGN = re.compile(rf"[\f{SUPERSCRIPTS}]|\[\^?\d|\.(?: ?\.){{4}}")  # Most texts have none.
_NUMBER = re.compile(r"\d+")


def read(text: str) -> Document:
    """Return a text's prose. Lines that are left out become empty, to keep the numbering."""
    lines = text.splitlines(keepends=True)
    if not (_SIGN.search(text) or any(map(_is_set_off, lines))):
        return Document(text)
    heads = _running_heads(text, lines)
    left_out = [TextBlock(lines[number], HEADS) for number in heads]
    bare = ["" if number in heads else line for number, line in enumerate(lines)]
    found = _paragraphs(bare)
    blocks = [block for block, _ in found]
    sections.mark(blocks)
    if all(each.kind for each in blocks):
        return Document(text)
    for number in (*heads, *(n for block, span in found if block.kind for n in span)):
        lines[number] = lines[number].removeprefix(lines[number].splitlines()[0])
    text, marks = sections.without_note_marks("".join(lines), blocks)
    return Document(text, counted([*left_out, *blocks, *marks]))


def _is_set_off(line: str) -> bool:
    is_heading = len(line) < 50 and sections.HEADING.fullmatch(line.strip())
    return bool(is_heading or line[0] == "\t" or (line[:2].isspace() and line.strip()))


def parse(content: bytes, encoding: str) -> Content:
    """Read plain text that another document imports."""
    return Content(blocks_of(decode_file(content, encoding)))


def blocks_of(text: str) -> list[TextBlock]:
    """Return the paragraphs of a text, whether or not its lines are wrapped."""
    return [block for block, _ in _paragraphs(text.splitlines())]


def broken_up(text: str, kind: str | None, indent: float | None) -> list[TextBlock]:
    """Return a format's paragraph, or the several that its line breaks make."""
    if "\n" not in text:
        return [TextBlock(text, kind, indent)]
    return [TextBlock(each.text, kind, indent) for each in blocks_of(text)]


def _paragraphs(lines: Sequence[str]) -> list[tuple[TextBlock, range]]:
    """Authors indent their own paragraphs too, so an indent counts only with two more signs."""
    tabs = [each.startswith("\t") for each in lines]
    indents = [len(line := each.expandtabs(4)) - len(line.lstrip()) for each in lines]
    lines = [each.strip() for each in lines]
    spans = list(_spans(lines, indents))
    firsts = Counter(indents[span[0]] for span in spans if ends_sentence(lines[span[-1]]))
    usual = max(firsts, key=firsts.__getitem__, default=0)
    found: list[tuple[TextBlock, range]] = []
    for span in spans:
        indent = min(indents[number] for number in span)
        is_introduced = bool(found) and found[-1][0].text.endswith(":") and indent > usual
        counts = not indent or sum((len(span) > 1, is_introduced, not tabs[span[0]])) > 1
        text = "".join(reduce(_joined, (lines[number] for number in span), [""]))
        if (block := TextBlock(text, None, _SPACE * indent if counts else None)).text:
            found.append((block, span))
    return found


def _joined(parts: list[str], line: str) -> list[str]:
    parts += space_between(parts[-1], line), line
    return parts


def _spans(lines: Sequence[str], indents: Sequence[int]) -> Iterator[range]:
    """The lines of each paragraph."""
    filled = [number for number, line in enumerate(lines) if line]
    has_blanks = bool(filled) and filled[-1] - filled[0] >= len(filled)
    start = 0
    for number in filled:
        line, after = lines[number], "".join(lines[number + 1 : number + 2])
        start = start if number and lines[number - 1] else number
        if not after or len(line) > _WIDEST or _OPENS_NOTE.match(after) or _is_heading(after):
            is_last = True
        elif _is_heading(line) or _RULE.fullmatch(line) or sections.LEADER.match(line):
            is_last = not _RULE.fullmatch(after)
        else:
            is_set_off = indents[number + 1] != indents[number] and number > start
            is_set_off |= indents[number + 1] > indents[number] or bool(LIST_MARK.match(after))
            is_last = (is_set_off or not has_blanks) and ends_sentence(line)
        if is_last:
            yield range(start, number + 1)
            start = number + 1


def _is_heading(line: str) -> bool:
    return len(line) < 50 and not line[:1].islower() and bool(sections.HEADING.fullmatch(line))


def _running_heads(text: str, lines: Sequence[str]) -> set[int]:
    """Where form feeds part pages, the short lines that recur at their tops or feet."""
    if "\f" not in text:
        return set()
    pages: list[list[int]] = [[]]
    for number, line in enumerate(lines):
        if line.strip():
            pages[-1].append(number)
        if line.endswith("\f"):
            pages.append([])
    edges = {number for page in pages for number in (*page[:2], *page[-2:])}
    forms = {n: _NUMBER.sub("#", " ".join(lines[n].split())) for n in edges}
    counts, fewest = Counter(forms.values()), max(2, len(pages) / 3)
    return {n for n, form in forms.items() if counts[form] >= fewest and len(form) <= _WIDEST}
