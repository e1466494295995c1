"""Cuts a document into equal blocks, finds the ones that differ most, and measures by how much."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raypan.tasks.style_change.intrinsic.ngrams import Ngrams, habits, ngrams
from raypan.tasks.style_change.intrinsic.reference import ReferenceCounts, Tally, log_cosine
from raypan.tasks.style_change.intrinsic.stream import Range, Stream

SHORTEST = 1200  # Characters of a stream.
_BLOCK, _MOST_BLOCKS = 120, 96
# Only so much of a longer block is read, so a novel counts as a document of a measured length.
_LONGEST_BLOCK = 600
_LEAST_SIDE, _LEAST_PASSAGE, _LEAST_BLOCKS, _FLANK_BLOCKS = 600, 900, 3, 2
_SCATTERED = 1.5
_IN_THE_REMAINDER = "words", "5 characters", "names"
_COMMONEST, _FEWEST_USES = 40, 3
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

    def gap(self, first: np.ndarray, second: np.ndarray) -> float:
        """Measure how much two sets of blocks differ in their rates of the commonest n-grams."""
        a, b = self.among(first), self.among(second)
        share, total = (a.sum() + 1) / (a.sum() + b.sum() + 2), a + b
        common = np.argsort(-total, kind="stable")[:_COMMONEST]
        common = common[total[common] >= _FEWEST_USES]
        squares = (a - share * total)[common] ** 2 / (share * (1 - share) * total[common])
        return float(np.log((np.sqrt(squares).sum() + 1) / (len(common) + 1)))

    @cached_property
    def kernel(self) -> np.ndarray:
        """Return how much more than usual each two blocks share, in standard deviations."""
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
    """The difference between some stretches of a stream and all the rest."""

    stretches: list[Range]
    measures: dict[str, float]


class Scan:
    def __init__(self, stream: Stream) -> None:
        self._blocks = n = min(max(len(stream) // _BLOCK, 2 * _LEAST_BLOCKS), _MOST_BLOCKS)
        self.edges = np.arange(n + 1) * len(stream) // n
        if len(stream) > n * _LONGEST_BLOCK:
            stream = stream.take((start, start + _LONGEST_BLOCK) for start in self.edges[:-1])
        self._stream, self.length = stream, len(stream)
        self._counts = {kind: Counts(own, len(stream), n) for kind, own in ngrams(stream).items()}

    @cached_property
    def separations(self) -> np.ndarray:
        """Return, for each first and last edge, how far the blocks between them stand apart."""
        return self._separations_with(np.zeros(self._blocks))

    def contrasts(self, reference: ReferenceCounts | None) -> list[Contrast]:
        """Return the best cut in two, the best passage if one has room, and perhaps a pair."""
        return [self._contrast(each, reference) for each in self._candidates()]

    def _candidates(self) -> list[list[Range]]:
        """Return the best stretches singly, and two if together they stand much further apart.

        A second author's passage is hard to see while the rest holds another of theirs.
        """
        n, (first, last) = self._blocks, np.indices(self.separations.shape)
        least, found = self._blocks_in(_LEAST_PASSAGE), []
        for low, high in (*self._stretches, (self._stretches[0][1], n)):
            is_apart = (last <= low - least) | (first >= high + least)
            if (allowed := np.asarray(is_apart & (last - first >= least))).any():
                values = self._separations_with(self._mask([(low, high)]))
                other = _largest(values, allowed)
                found.append((values[other], sorted([(low, high), other])))
        alone = max(self.separations[each] for each in self._stretches)
        best, stretches = max(found, default=(-np.inf, []))
        singles = [[each] for each in self._stretches]
        return [*singles, stretches] if best > _SCATTERED * abs(alone) else singles

    def at(self, place: int, reference: ReferenceCounts | None) -> Contrast:
        edge = int(np.abs(self.edges[1:-1] - place).argmin()) + 1
        return self._contrast([(0, edge)], reference)

    def details(self, contrast: Contrast) -> dict[str, float]:
        """Measure what tells a change of author from a change of subject.

        That is how far the two sides' habits differ, and how much each side varies within itself.
        """
        is_inside = self._mask(self.edges.searchsorted(contrast.stretches).tolist())
        halves = list(map(_halves, (is_inside, ~is_inside)))
        measures = dict(contrast.measures)
        for kind, counts in (self._counts | self._habits).items():
            measures[f"{kind}: gap"] = counts.gap(is_inside, ~is_inside)
            measures[f"{kind}: gap within"] = sum(counts.gap(*each) for each in halves) / 2
        for kind, counts in self._habits.items():
            measures |= _likeness(kind, counts, is_inside)
        kernels = {kind: self._counts[kind].kernel for kind in _IN_THE_REMAINDER}
        for kind, kernel in ({"all": self._kernel} | kernels).items():
            measures |= _remainder(kind, kernel, is_inside)
        for kind, counts in self._counts.items():
            cosines = [log_cosine(*map(counts.among, each)) for each in halves]
            measures[f"{kind}: cosine within"] = sum(cosines) / 2
            measures[f"{kind}: least cosine within"] = min(cosines)
        return measures

    @cached_property
    def _habits(self) -> dict[str, Counts]:
        found = habits(self._stream)
        return {kind: Counts(own, self.length, self._blocks) for kind, own in found.items()}

    @cached_property
    def _kernel(self) -> np.ndarray:
        return np.sum([w * self._counts[kind].kernel for kind, w in _IN_THE_SEARCH.items()], 0)

    @cached_property
    def _stretches(self) -> list[Range]:
        n = self._blocks
        first, last = np.indices((n + 1, n + 1))
        smaller = np.minimum(last - first, n - last + first)
        is_cut = (first == 0) & (smaller >= min(self._blocks_in(_LEAST_SIDE), n // 2))
        is_passage = (first >= _FLANK_BLOCKS) & (last <= n - _FLANK_BLOCKS)
        is_passage &= smaller >= self._blocks_in(_LEAST_PASSAGE)
        return [_largest(self.separations, each) for each in (is_cut, is_passage) if each.any()]

    def _separations_with(self, given: np.ndarray) -> np.ndarray:
        """Return the separation of each stretch together with some given blocks outside it."""
        n, kernel = self._blocks, self._kernel
        sums = np.pad(kernel.cumsum(0).cumsum(1), (1, 0))
        across = np.pad((kernel @ given).cumsum(), (1, 0))
        sizes = np.arange(n + 1) - np.arange(n + 1)[:, None] + given.sum()
        inside = sums.diagonal() + sums.diagonal()[:, None] - 2 * sums
        inside += given @ kernel @ given + 2 * (across - across[:, None])
        return np.asarray(inside * n / np.maximum(sizes * (n - sizes), 1))

    def _mask(self, stretches: Sequence[Range]) -> np.ndarray:
        return np.isin(np.arange(self._blocks), np.concatenate([np.arange(*e) for e in stretches]))

    def _blocks_in(self, characters: int) -> int:
        return max(-(-characters * self._blocks // self.length), _LEAST_BLOCKS)

    def _contrast(self, stretches: Sequence[Range], reference: ReferenceCounts | None) -> Contrast:
        is_inside = self._mask(stretches)
        share = is_inside.mean()
        size = np.log(self.length / 4000)
        measures = {"length": size, "length squared": size**2}
        measures["passage"] = np.count_nonzero(np.diff(is_inside)) - 1  # Changes after the first.
        measures["imbalance"] = -np.log(4 * share * (1 - share))
        for kind, counts in self._counts.items():
            measures |= _likeness(kind, counts, is_inside)
            if reference:
                inside, outside = counts.among(is_inside), counts.among(~is_inside)
                own = Tally(counts.keys, inside, self.length * share)
                rest = Tally(counts.keys, outside, self.length * (1 - share))
                for name, value in reference.measures(kind, own, rest).items():
                    measures[f"{kind}: {name}"] = value
        places = [(int(self.edges[first]), int(self.edges[last])) for first, last in stretches]
        return Contrast(places, {name: float(value) for name, value in measures.items()})


def _likeness(kind: str, counts: Counts, is_inside: np.ndarray) -> dict[str, float]:
    """Measure in three ways how much the blocks inside share with those outside."""
    share = is_inside.mean()
    sides = _sides(is_inside)
    inside, outside = counts.among(is_inside), counts.among(~is_inside)
    total = inside + outside
    by_chance = total @ (1 - share**total - (1 - share) ** total)
    crossing = (total @ (inside * outside > 0) + 2) / (by_chance + 2)
    return {
        f"{kind}: separation": float(np.arcsinh(sides @ counts.kernel @ sides / 4)),
        f"{kind}: crossing": float(np.log(crossing)),
        f"{kind}: cosine": log_cosine(inside, outside),
    }


def _remainder(kind: str, kernel: np.ndarray, is_inside: np.ndarray) -> dict[str, float]:
    """Measure the structure that is left once the contrast is taken out of a kernel."""
    sides = _sides(is_inside)
    without = np.eye(len(sides)) - np.outer(sides, sides)
    rest = without @ kernel @ without
    return {
        f"{kind}: next separation": float(np.arcsinh(np.linalg.eigvalsh(rest)[-1] / 4)),
        f"{kind}: neighbours": float(rest.diagonal(1).mean()),
        f"{kind}: further neighbours": float(rest.diagonal(2).mean() + rest.diagonal(3).mean()),
    }


def _sides(is_inside: np.ndarray) -> np.ndarray:
    centred = is_inside - is_inside.mean()
    return np.asarray(centred / np.linalg.norm(centred))


def _halves(side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_early = side.cumsum() <= side.sum() // 2
    return side & is_early, side & ~is_early


def _largest(values: np.ndarray, allowed: np.ndarray) -> Range:
    return divmod(int(np.where(allowed, values, -np.inf).argmax()), len(values))
