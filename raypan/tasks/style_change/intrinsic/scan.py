"""Cuts a document into equal blocks, finds the ones that differ most, and measures by how much."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raypan.tasks.style_change.intrinsic.ngrams import Ngrams, ngrams
from raypan.tasks.style_change.intrinsic.reference import ReferenceCounts, Tally, log_cosine
from raypan.tasks.style_change.intrinsic.stream import Range, Stream

SHORTEST = 1200  # Characters of a stream.
_BLOCK, _MOST_BLOCKS = 120, 96
# Only so much of a longer block is read, so a novel counts as a document of a measured length.
_LONGEST_BLOCK = 600
_LEAST_SIDE, _LEAST_PASSAGE, _LEAST_BLOCKS, _FLANK_BLOCKS = 600, 900, 3, 2
_IN_THE_SEARCH = {"words": 1, "names": 1, "stems": 1, "long words": 0.5, "punctuation": 0.7}
_IN_THE_SEARCH |= {"3 characters": 1, "5 characters": 1}


class Counts:
    """How often each block has each n-gram of one kind."""

    def __init__(self, found: Ngrams, characters: int, blocks: int) -> None:
        cells = found.keys * _MOST_BLOCKS + found.places * blocks // characters
        cells, self._counts = np.unique(cells, return_counts=True)
        keys, self._rows = np.divmod(cells, _MOST_BLOCKS)
        is_new = np.diff(keys, prepend=-1) > 0
        self.keys, self._columns, self._blocks = keys[is_new], np.cumsum(is_new) - 1, blocks

    def among(self, is_chosen: np.ndarray) -> np.ndarray:
        return np.bincount(self._columns, self._counts * is_chosen[self._rows], len(self.keys))

    @cached_property
    def kernel(self) -> np.ndarray:
        """How much more than usual each two blocks share, in standard deviations."""
        n, recurs = self._blocks, np.bincount(self._columns) > 1
        kept, roots = recurs[self._columns], np.zeros((n, recurs.sum()), np.float32)
        columns = (np.cumsum(recurs) - 1)[self._columns[kept]]
        roots[self._rows[kept], columns] = np.sqrt(self._counts[kept])
        roots /= np.linalg.norm(roots, axis=0)
        roots -= roots.mean(0)
        others = 1 - np.eye(n)
        shared = roots @ roots.T * others
        usual = shared.sum(0) / (n - 2)
        shared = (shared - usual - usual[:, None] + usual.sum() / (n - 1)) * others
        return np.asarray(shared / (np.sqrt(np.square(shared).sum() / others.sum()) + 1e-4))


@dataclass(frozen=True)
class Contrast:
    """Between one stretch of a stream and all the rest."""

    stretch: Range
    measures: dict[str, float]


class Scan:
    def __init__(self, stream: Stream) -> None:
        self._blocks = n = min(max(len(stream) // _BLOCK, 2 * _LEAST_BLOCKS), _MOST_BLOCKS)
        self.edges = np.arange(n + 1) * len(stream) // n
        if len(stream) > n * _LONGEST_BLOCK:
            stream = stream.take((start, start + _LONGEST_BLOCK) for start in self.edges[:-1])
        self.length = len(stream)
        self._counts = {kind: Counts(own, len(stream), n) for kind, own in ngrams(stream).items()}

    @cached_property
    def separations(self) -> np.ndarray:
        """For each first and last edge, how far the blocks between them stand apart."""
        n = self._blocks
        kernel = sum(weight * self._counts[kind].kernel for kind, weight in _IN_THE_SEARCH.items())
        sums = np.pad(np.asarray(kernel).cumsum(0).cumsum(1), (1, 0))
        sizes = np.arange(n + 1) - np.arange(n + 1)[:, None]
        inside = sums.diagonal() + sums.diagonal()[:, None] - 2 * sums
        return np.asarray(inside * n / np.maximum(sizes * (n - sizes), 1))

    def strongest(self, reference: ReferenceCounts | None) -> list[Contrast]:
        """The best cut in two, and the best passage inside, if there is room for one."""
        n = self._blocks
        first, last = np.indices((n + 1, n + 1))
        smaller = np.minimum(last - first, n - last + first)
        is_cut = (first == 0) & (smaller >= min(self._blocks_in(_LEAST_SIDE), n // 2))
        is_passage = (first >= _FLANK_BLOCKS) & (last <= n - _FLANK_BLOCKS)
        is_passage &= smaller >= self._blocks_in(_LEAST_PASSAGE)
        best = (
            divmod(int(np.where(allowed, self.separations, -np.inf).argmax()), n + 1)
            for allowed in (is_cut, is_passage)
            if allowed.any()
        )
        return [self._contrast(*edges, reference) for edges in best]

    def at(self, place: int, reference: ReferenceCounts | None) -> Contrast:
        edge = int(np.abs(self.edges[1:-1] - place).argmin()) + 1
        return self._contrast(0, edge, reference)

    def _blocks_in(self, characters: int) -> int:
        return max(-(-characters * self._blocks // self.length), _LEAST_BLOCKS)

    def _contrast(self, first: int, last: int, reference: ReferenceCounts | None) -> Contrast:
        is_inside = np.isin(np.arange(self._blocks), np.arange(first, last))
        share = is_inside.mean()
        sides = (is_inside - share) / np.linalg.norm(is_inside - share)
        size = np.log(self.length / 4000)
        measures = {"length": size, "length squared": size**2, "passage": first > 0}
        measures["imbalance"] = -np.log(4 * share * (1 - share))
        for kind, counts in self._counts.items():
            inside, outside = counts.among(is_inside), counts.among(~is_inside)
            total = inside + outside
            by_chance = total @ (1 - share**total - (1 - share) ** total)
            crossing = (total @ (inside * outside > 0) + 2) / (by_chance + 2)
            measures[f"{kind}: separation"] = np.arcsinh(sides @ counts.kernel @ sides / 4)
            measures[f"{kind}: crossing"] = np.log(crossing)
            measures[f"{kind}: cosine"] = log_cosine(inside, outside)
            if reference:
                own = Tally(counts.keys, inside, self.length * share)
                rest = Tally(counts.keys, outside, self.length * (1 - share))
                for name, value in reference.measures(kind, own, rest).items():
                    measures[f"{kind}: {name}"] = value
        stretch = int(self.edges[first]), int(self.edges[last])
        return Contrast(stretch, {name: float(value) for name, value in measures.items()})
