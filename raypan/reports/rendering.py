"""The templates. In a page every value is escaped, unless it is one of our own plots."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from raypan import __version__

# What each task's labels 0 and 1 mean.
CLASSES = {
    "verification": ("different authors", "same author"),
    "style-change": ("no change", "change"),
}


def render(template: str, **values: Any) -> str:
    """A file's name may hold bytes that are not text: each becomes a question mark."""
    page = _environment().get_template(template).render(version=__version__, **values)
    return page.encode(errors="replace").decode()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"whole": "{:,}".format, "figure": "{:.3f}".format, "code": _code}
    return environment


def _code(value: object) -> str:
    """A Markdown code span that nothing in the value can end, also inside a table."""
    text = " ".join(str(value).replace("`", "'").replace("|", "/").split())
    return f"`{text}`"
