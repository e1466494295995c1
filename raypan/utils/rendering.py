"""Renders the Jinja templates. In HTML, every value is escaped except raypan's own plots."""

from functools import cache
from importlib.resources import files
from typing import Any

from raypan import __version__


def render(template: str, **values: Any) -> str:
    """Render a template, such as `core/card.md` for `card.md` in `raypan/core/templates`.

    A file's name may hold bytes that are not text: each becomes a question mark.
    """
    page = _environment().get_template(template).render(version=__version__, **values)
    return page.encode(errors="replace").decode()


@cache
def _environment() -> Any:
    from jinja2 import Environment, FunctionLoader, StrictUndefined, select_autoescape

    environment = Environment(
        loader=FunctionLoader(_source),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"whole": "{:,}".format, "figure": "{:.3f}".format, "code": _code}
    return environment


def _source(template: str) -> str:
    *package, name = template.split("/")
    return files("raypan").joinpath(*package, "templates", name).read_text("utf-8")


def _code(value: object) -> str:
    """A Markdown code span that nothing in the value can end, also inside a table."""
    text = " ".join(str(value).replace("`", "'").replace("|", "/").split())
    return f"`{text}`"
