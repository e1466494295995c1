"""This module gathers the texts that the default model may learn from into one table."""

import json
from collections.abc import Iterator
from pathlib import Path

# Only corpora whose terms allow weights to be shipped. `genres/novels-de` would be one, but its
# pairs do not say which excerpts are of one novel.
AUTHORS = (
    "developers",
    "learners-es",
    "novels-cs",
    "novels-hu",
    "volunteers-en",
    "volunteers-uk",
    "writers-ja",
)
GENRES = "forum", "mail", "proposals"

Row = dict[str, str]


def texts(data: Path, without: list[str]) -> Iterator[Row]:
    """Yield each text with its author, work and topic, whose names no two corpora share."""
    corpora = {"gutenberg": _books(data / "gutenberg/train")}
    corpora |= {name: _authored(data / "authors" / name) for name in AUTHORS}
    corpora |= {name: _paired(data / "genres" / name) for name in GENRES}
    for name, rows in corpora.items():
        for row in () if name in without else rows:
            topic = " ".join(filter(None, [name, row.get("genre"), row.get("topic")]))
            names = {key: f"{name} {row[key]}" for key in ("author", "work")}
            yield {"text": row["text"], "topic": topic, **names}


def _rows(file: Path) -> Iterator[Row]:
    with file.open("rb") as lines:
        yield from map(json.loads, lines)


def _books(folder: Path) -> Iterator[Row]:
    """The catalogue's other subjects have too few books each to link their authors to the rest."""
    for row in _rows(folder / "texts.jsonl"):
        yield row | {"topic": "fiction" if row["topic"] == "Fiction" else "other"}


def _authored(folder: Path) -> Iterator[Row]:
    """A translation is not its writer's own. Texts of one genre without a work may be one work."""
    for row in _rows(folder / "texts.jsonl"):
        if row.get("genre") != "translation":
            yield {"work": f"{row['author']} {row.get('genre')}"} | row


def _paired(folder: Path) -> Iterator[Row]:
    """The reference texts name no authors, so each counts as another person's."""
    authors = {row["id"]: row["authors"] for row in _rows(folder / "truth.jsonl")}
    found = {row["text"]: f"reference {row['id']}" for row in _rows(folder / "reference.jsonl")}
    for row in _rows(folder / "pairs.jsonl"):
        found |= dict(zip(row["pair"], map(str, authors[row["id"]]), strict=True))
    for number, (text, author) in enumerate(found.items()):
        yield {"text": text, "author": author, "work": str(number)}
