"""The reviewer's page: the strongest pairs of a search, with their texts side by side."""

import heapq
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from raypan.corpus import accounts
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.records import Source, flat
from raypan.evaluation.matches import Match, read_matches
from raypan.storage.uri import Uri
from raypan.text import passages
from raypan.utils.hashing import isin_sorted
from raypan.utils.pipeline import Mapper, call
from raypan.utils.rendering import render

_MOST_PAIRS = {"match": 50, "withheld": 20, "near": 10}
_TEXTS_READ, _TEXTS_SHOWN = 50, 4  # Of an account.
_MOST_CHARACTERS = 3000


@dataclass(frozen=True)
class Excerpt:
    """The beginning of an account."""

    name: str
    count: int  # All its texts.
    texts: list[tuple[str, str]]  # Each with its row's id.

    def beside(self, other: "Excerpt") -> list[tuple[str, list[str], bool]]:
        """Return the texts to show, first those that share passages with the other account.

        Each has its id, its parts, of which every second is shared, and whether it is cut.
        """
        theirs = np.sort(np.concatenate([passages.shingles(text)[0] for _, text in other.texts]))
        found = [
            (id_, _parts(text[:_MOST_CHARACTERS], theirs), len(text) > _MOST_CHARACTERS)
            for id_, text in self.texts
        ]
        return sorted(found, key=lambda each: len(each[1]) == 1)[:_TEXTS_SHOWN]


def _parts(text: str, shingles: np.ndarray) -> list[str]:
    hashes, places = passages.shingles(text)
    is_shared = np.zeros(len(text), bool)
    for start in np.flatnonzero(isin_sorted(hashes, shingles)):
        is_shared[places[start] : places[start + passages.LENGTH - 1] + 1] = True
    ends = [0, *np.flatnonzero(np.diff(is_shared, prepend=False)).tolist(), len(text)]
    return [text[start:end] for start, end in pairwise(ends)]


def page(
    file: Uri, manifest: dict[str, Any], sources: Iterable[Source], scratch: Uri, mapper: Mapper
) -> str:
    """Render the page of published matches. They hold no text, so the tables are read again."""
    builder = CorpusBuilder(scratch, mapper, sys.maxsize)  # The search has reported the bad rows.
    corpora = [accounts.build(source, builder) for source in sources]
    return call(mapper, _render, file, manifest, corpora[0], corpora[-1])


def _render(file: Uri, manifest: dict[str, Any], new: StoredCorpus, known: StoredCorpus) -> str:
    sections = _strongest(file, is_within="known" not in manifest)
    pairs = [pair for each in sections.values() for pair in each]
    return render(
        "reports/matches.html",
        manifest=manifest,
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


def _excerpts(corpus: StoredCorpus, names: set[str]) -> dict[str, Excerpt]:
    rows: dict[str, list[tuple[str, int]]] = {name: [] for name in names}
    for table in (each.read() for each in corpus.fragments):
        columns = table["id"].to_pylist(), flat(table, "authors"), flat(table, "texts").tolist()
        for id_, author, key in zip(*columns, strict=True):
            if (author or id_) in names:
                rows[author or id_].append((id_, key))
    found = {}
    for name, own in rows.items():
        ids, keys = zip(*own[:_TEXTS_READ], strict=True)
        texts = [text[: _MOST_CHARACTERS + 1] for text in corpus.store.texts(np.array(keys))]
        found[name] = Excerpt(name, len(own), list(zip(ids, texts, strict=True)))
    return found
