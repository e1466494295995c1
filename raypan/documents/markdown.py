"""Markdown, which is read as the page that it renders to."""

import regex
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin

from raypan.documents import blocks, charsets, web
from raypan.documents.blocks import Content, TextBlock

_RENDERER = MarkdownIt().enable(["table", "strikethrough"]).use(footnote_plugin)
# Front matter in YAML or TOML, site generators' tags, and the ids of headings.
_METADATA = regex.compile(
    r"\A\s*(?:---|\+\+\+)\s*\n(?:#.*\n)*[\w-]+ *[:=](?s:.*?)\n(?:---|\+\+\+|\.\.\.)[ \r]*(?:\n|\Z)"
    r"|\{\{[<%].{0,500}?[>%]\}\}|\{%.{0,500}?%\}| \{#[\w-]+\}"
)


def parse(content: bytes, encoding: str) -> Content:
    """Read CommonMark, with tables, footnotes and front matter."""
    text, reader = charsets.decoded(content, None, encoding), web.Reader()
    reader.walk(web.tree(text if "\0" in text else _RENDERER.render(_METADATA.sub("", text))))
    return Content([*reader.blocks, TextBlock(" ".join(_METADATA.findall(text)), blocks.CODE)])
