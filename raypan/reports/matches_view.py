"""The reviewer's page: the strongest pairs of a search, with their texts side by side."""

import heapq
import sys
from collections.abc import Callable, Iterable, Mapping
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
        hashes = (passages.shingles(text)[0] for _, text in other.texts)
        theirs = np.sort(np.concatenate([np.empty(0, np.uint64), *hashes]))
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


def render_page(
    rows: Iterable[Match],
    manifest: Mapping[str, Any],
    excerpts: Callable[[str, set[str]], Mapping[str, Excerpt]],
    file_name: str,
) -> str:
    """Render the strongest of these rows.

    `excerpts` takes a role, "input" or "known", and some names. It may leave out an account whose
    texts are gone.
    """
    sections = _strongest(rows, is_within="known" not in manifest)
    pairs = [pair for each in sections.values() for pair in each]

    def side(role: str, names: set[str]) -> dict[str, Excerpt]:
        return {name: Excerpt(name, 0, []) for name in names} | dict(excerpts(role, names))

    return render(
        "reports/matches.html",
        manifest=manifest,
        sections=sections,
        new=side("input", {each.id for each in pairs}),
        known=side("known", {each.candidate or "" for each in pairs}),
        file=file_name,
    )


def _render(file: Uri, manifest: dict[str, Any], new: StoredCorpus, known: StoredCorpus) -> str:
    def excerpts(role: str, names: set[str]) -> dict[str, Excerpt]:
        return excerpts_of(new if role == "input" else known, names)

    return render_page(read_matches(file), manifest, excerpts, file.name)


def _strongest(rows: Iterable[Match], is_within: bool) -> dict[str, list[Match]]:
    """Within one table, each pair is found from both of its sides, and is shown once."""
    heaps: dict[str, list[tuple[float, Match]]] = {kind: [] for kind in _MOST_PAIRS}
    for row in rows:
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


def excerpts_of(corpus: StoredCorpus, names: set[str]) -> dict[str, Excerpt]:
    """Return those of the named accounts that the corpus has. An edit replaces its post."""
    rows: dict[str, dict[str, int]] = {}
    for table in (each.read() for each in corpus.fragments):
        columns = table["id"].to_pylist(), flat(table, "authors"), flat(table, "texts").tolist()
        for id_, author, key in zip(*columns, strict=True):
            if (author or id_) in names:
                rows.setdefault(author or id_, {})[id_] = key
    found = {}
    for name, own in rows.items():
        ids, keys = zip(*list(own.items())[:_TEXTS_READ], strict=True)
        texts = [text[: _MOST_CHARACTERS + 1] for text in corpus.store.texts(np.array(keys))]
        found[name] = Excerpt(name, len(own), list(zip(ids, texts, strict=True)))
    return found
