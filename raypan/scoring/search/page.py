"""The reviewer's page: the strongest pairs of a search, with their texts side by side."""

import heapq
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from raypan.core.text import passages
from raypan.corpus.corpus import Prepared
from raypan.corpus.records import Source, flat
from raypan.corpus.stager import Stager
from raypan.evaluation.matches import Match, read_matches
from raypan.scoring.search import tables
from raypan.utils.hashing import isin_sorted
from raypan.utils.pipeline import Mapper
from raypan.utils.rendering import render
from raypan.utils.storage.uri import Uri

_MOST_PAIRS = {"match": 50, "withheld": 20, "near": 10}
_MOST_TEXTS, _MOST_CHARACTERS = 4, 3000  # Of an account, and of a text.


@dataclass(frozen=True)
class Excerpt:
    """The beginning of an account."""

    name: str
    count: int  # All its texts.
    texts: list[tuple[str, str]]  # Each with its row's id.

    def marked(self, other: "Excerpt") -> Iterator[tuple[str, list[str], bool]]:
        """Each text's id, its parts, and whether it is cut. Every second part is in `other` too."""
        theirs = np.sort(np.concatenate([passages.shingles(text)[0] for _, text in other.texts]))
        for id_, whole in self.texts:
            text = whole[:_MOST_CHARACTERS]
            hashes, places = passages.shingles(text)
            is_shared = np.zeros(len(text), bool)
            for start in np.flatnonzero(isin_sorted(hashes, theirs)):
                is_shared[places[start] : places[start + passages.LENGTH - 1] + 1] = True
            ends = [0, *np.flatnonzero(np.diff(is_shared, prepend=False)).tolist(), len(text)]
            yield id_, [text[a:b] for a, b in pairwise(ends)], len(whole) > len(text)


def stage(new: Source, known: Source, scratch: Uri, mapper: Mapper) -> tuple[Prepared, Prepared]:
    """The search has reported the bad rows."""
    stager = Stager(scratch, mapper, sys.maxsize)
    first = tables.stage(new, stager)
    return first, first if known == new else tables.stage(known, stager)


def render_page(file: Uri, manifest: dict[str, Any], new: Prepared, known: Prepared) -> str:
    sections = _strongest(file, is_within="known" not in manifest)
    pairs = [pair for each in sections.values() for pair in each]
    return render(
        "scoring/search/matches.html",
        about=manifest,
        sections=sections,
        new=_excerpts(new, {each.id for each in pairs}),
        known=_excerpts(known, {each.candidate or "" for each in pairs}),
        file=file.name,
    )


def _strongest(file: Uri, is_within: bool) -> dict[str, list[Match]]:
    """Within one table, each pair is found from both of its sides, and is shown once."""
    heaps: dict[str, list[tuple[float, Match]]] = {kind: [] for kind in _MOST_PAIRS}
    for row in read_matches(file):
        if row.score is not None and (row.match or row.reason or row.rank == 1):
            kind = "match" if row.match else "withheld" if row.reason else "near"
            is_full = len(heaps[kind]) == 2 * _MOST_PAIRS[kind]
            (heapq.heappushpop if is_full else heapq.heappush)(heaps[kind], (row.score, row))
    sections = {}
    for kind, heap in heaps.items():
        once: dict[object, Match] = {}
        for _, row in sorted(heap, reverse=True):
            once.setdefault(frozenset([row.id, row.candidate]) if is_within else row, row)
        sections[kind] = list(once.values())[: _MOST_PAIRS[kind]]
    return sections


def _excerpts(prepared: Prepared, names: set[str]) -> dict[str, Excerpt]:
    rows: dict[str, list[tuple[str, int]]] = {name: [] for name in names}
    for table in (part.read() for part in prepared.parts):
        columns = table["id"].to_pylist(), flat(table, "authors"), flat(table, "texts").tolist()
        for id_, author, key in zip(*columns, strict=True):
            if (author or id_) in names:
                rows[author or id_].append((id_, key))
    found = {}
    for name, own in rows.items():
        ids, keys = zip(*own[:_MOST_TEXTS], strict=True)
        texts = [text[: _MOST_CHARACTERS + 1] for text in prepared.store.texts(np.array(keys))]
        found[name] = Excerpt(name, len(own), list(zip(ids, texts, strict=True)))
    return found
