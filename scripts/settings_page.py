"""`python -m scripts.settings_page docs/settings.md` rewrites that page's tables from the types."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from raypan.config.settings import ModelSettings, Settings
from raypan.core import catalog

MARK = "<!-- From here on, `make docs` writes this page from the settings' types. -->\n"


def tables() -> str:
    sections = {"For every model": list(_rows(Settings))}
    for task in catalog.TASKS:
        for name in catalog.models(task):
            if (kind := catalog.model(task, name)).made_by:
                continue
            rows = _rows(kind.Settings, "model.")
            sections[f"{task}/{name}"] = [row for row in rows if "`model.name`" not in row]
    head = "| Key | Default | Meaning |\n|---|---|---|\n"
    return "".join(
        f"\n## {title}\n\n{head}{''.join(rows)}" for title, rows in sections.items() if rows
    )


def _rows(kind: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in kind.model_fields.items():
        inner = field.annotation
        if not (isinstance(inner, type) and issubclass(inner, BaseModel)):
            yield f"| `{prefix}{name}` | {_default(field)} | {_meaning(field)} |\n"
        elif inner is not ModelSettings:
            yield from _rows(inner, f"{prefix}{name}.")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default in (None, {}, []) else f"`{_typed(field.default)}`"


def _typed(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_typed, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _meaning(field: FieldInfo) -> str:
    meaning = " ".join((field.description or "").split())
    if get_origin(field.annotation) is Literal:
        meaning += f" One of {', '.join(f'`{each}`' for each in get_args(field.annotation))}."
    return meaning


if __name__ == "__main__":
    page = Path(sys.argv[1])
    page.write_text(page.read_text().partition(MARK)[0] + MARK + tables())
