"""Known essays in five scripts, and the parts by other hands that are set around them."""

import json
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

import regex

from raypan.utils.hashing import seeded_rng

SOURCES = {
    "en": "gutenberg/test/texts.jsonl",
    "cs": "authors/novels-cs/texts.jsonl",
    "uk": "authors/volunteers-uk/texts.jsonl",
    "el": "genres/articles-el/reference.jsonl",
    "ar": "confounds/books-ar/reference.jsonl",
    "ja": "authors/writers-ja/texts.jsonl",
}
HEAD = "A. Student: Second essay"
REFERENCES = [
    "Ames, A. (1998). The letters of the old house, and who wrote them. Oxford University Press.",
    "Birch, B., and Cole, C. (2004). On hands and habits. Journal of Style, 12(3), 45-67.",
    "Dunn, D. The Road by the Water. Penguin, 2011.",
]
_SPECIAL = regex.compile(r"[^\p{L}\p{M}\d\s.,;:!?'\"()«»„“”’،؛؟、。「」—–-]")  # noqa: RUF001


class Markup(NamedTuple):
    """A format's templates, each with `{}` for the text. `{n}` is a heading's or note's number."""

    heading: str
    paragraph: str
    note: str
    quotation: str


class Essay(NamedTuple):
    name: str
    language: str
    paragraphs: list[str]
    others: list[str]  # Paragraphs by somebody else, to be quoted or to stand as comments.

    @property
    def headings(self) -> dict[int, str]:
        """Return each heading by the number of the paragraph that follows it."""
        starts = 0, len(self.paragraphs) // 2
        return {n: " ".join(regex.findall(r"\w+", self.paragraphs[n][:24])[:3]) for n in starts}

    @property
    def text(self) -> str:
        """Return the author's own words, which a reader should give."""
        return self.marked_up(Markup("{n} {}\n\n", "{}\n\n", "", ""))

    def note(self, number: int) -> str:
        """Return the text of a footnote."""
        return self.others[number % len(self.others)][:100].rstrip(" .,") + "."

    def marked_up(self, markup: Markup) -> str:
        """Return the essay with numbered headings, notes and block quotations."""
        parts, headings = [], self.headings
        for number, text in enumerate(self.paragraphs):
            if number in headings:
                parts.append(markup.heading.format(headings[number], n=2 if number else 1))
            if number % 4 == 1:
                text += markup.note.format(self.note(number // 4), n=number // 4 + 1)
            parts.append(markup.paragraph.format(text))
            if number % 7 == 2 and len(text) > 100:
                parts.append(markup.quotation.format(self.others[0]))
        return "".join(parts)

    def html(self) -> str:
        """Return the essay as the body of a page, with its notes and references at the end."""
        markup = Markup(
            "<h2>{n} {}</h2>", "<p>{}</p>\n", "<sup>{n}</sup>", "<blockquote>{}</blockquote>"
        )
        notes = "".join(f"<li>{self.note(n)}</li>" for n in range(len(self.paragraphs[1::4])))
        entries = "".join(f"<p>{escape(each)}</p>" for each in REFERENCES)
        end = f"<h2>Notes</h2><ol class=footnotes>{notes}</ol><h2>References</h2>{entries}"
        return self.marked_up(markup) + end


def essays(data: Path, count: int, seed: int) -> Iterator[Essay]:
    """Yield `count` essays in each language, without signs that are special in some format."""
    for language, source in SOURCES.items():
        rows = (data / source).read_text().splitlines()
        length, found = 2000 if language == "ja" else 5000, []
        for number in seeded_rng("documents", seed).permutation(len(rows)):
            paragraphs = _paragraphs(json.loads(rows[number])["text"], length)
            long = [each for each in paragraphs if length / 40 < len(each) < length / 8]
            if len(paragraphs) > 5 and len(long) > 2 and sum(map(len, paragraphs)) >= length:
                found.append((paragraphs, long))
            if len(found) == 2 * count:
                break
        for number in range(count):
            name = f"{language}-{seed}-{number}"
            yield Essay(name, language, found[number][0], found[count + number][1])


def _paragraphs(text: str, length: int) -> list[str]:
    found: list[str] = []
    for line in text.split("\n")[1:]:
        line = " ".join(line.split())
        is_usable = regex.match(r"[\p{L}\"„«「]", line) and not _SPECIAL.search(line)
        if is_usable and sum(map(len, found)) < length:
            found.append(line)
    return found
