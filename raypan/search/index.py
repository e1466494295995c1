"""From two tables' vectors to each new account's best candidates, and a threshold for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from raypan.scoring.work_files import read_arrays, unwritten, write_arrays
from raypan.search import tiles
from raypan.search.accounts import SAMPLE, Accounts, Shard
from raypan.search.normalisation import Cohort
from raypan.search.threshold import DEPTH, Tail
from raypan.search.tiles import Strip
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.pipeline import Mapper, Stage, call
from raypan.utils.progress import Progress

_ENOUGH_KNOWN = 200  # With fewer, the new accounts help to show how different people score.
_WORTH_A_GPU = 10**12  # Multiplications.
_TILE_BYTES = 2**30


@dataclass(frozen=True)
class Neighbours:
    strips: list[Strip]
    threshold: float | None  # None where the accounts are too few to set one.
    evidence: int  # The queries that it rests on.


@dataclass(frozen=True)
class Index:
    """Searches new accounts among known ones, which are the same in a search for duplicates."""

    new: Accounts
    known: Accounts
    folder: Uri  # For this search alone. What it holds already is not computed again.
    mapper: Mapper
    gpu: bool | None = None

    def search(self, top: int, false_alarms: float) -> Neighbours:
        """Find each new account's best candidates, and set a threshold for this rate."""
        cohort, is_within = self.folder / "cohort.safetensors", self.new == self.known
        sizes = call(self.mapper, _write_cohort, self.known, self.new, cohort)
        known = replace(self.known, folder=self.folder / "known")
        new = known if is_within else replace(self.new, folder=self.folder / "new")
        self._normalise({self.known: known, self.new: new}, cohort)
        cut = partial(tiles.cut, width=sizes.width, folder=self.folder / "tiles")
        strips, probes = cut(new.shards, known.shards, depth=max(top, DEPTH)), []
        if sizes.cohort and not is_within and sizes.new < SAMPLE:  # Too few scores of their own.
            for each in [known, new] if sizes.known < _ENOUGH_KNOWN else [known]:
                probes += cut([each.sample], each.shards, depth=DEPTH)
        self._multiply([tile for each in strips + probes for tile in each.tiles], sizes.width)
        tails = list(self.mapper(strips + probes, Stage(Strip.tail))) if sizes.cohort else []
        if not (every := sum(tails, Tail())).pairs:
            return Neighbours(strips, None, 0)
        threshold = every.threshold(tails[0].candidates, false_alarms)
        return Neighbours(strips, round(threshold, 4), every.queries)

    def _normalise(self, targets: dict[Accounts, Accounts], cohort: Uri) -> None:
        pairs = (zip(a.with_sample, b.with_sample, strict=True) for a, b in targets.items())
        missing = unwritten(chain(*pairs), lambda pair: pair[1].file)
        list(self.mapper(missing, Stage(partial(_normalise, cohort))))

    def _multiply(self, every: Sequence[tiles.Tile], width: int) -> None:
        missing = unwritten(every)
        is_large = sum(map(len, every)) * width >= _WORTH_A_GPU
        gpu = is_large if self.gpu is None else self.gpu
        work = partial(tiles.multiply, gpu)
        stages = (
            Stage(tiles.read_tile, waits_for_storage=not self.folder.is_local),
            Stage(work, gpu, wants_gpu=gpu, memory=_TILE_BYTES, needs_gpu=bool(self.gpu)),
            Stage(tiles.write_tile),
        )
        progress = Progress("Searched tiles", len(missing))
        for _ in self.mapper(missing, *stages):
            progress.advance(1)


class _Sizes(NamedTuple):
    known: int  # The accounts in each sample.
    new: int
    cohort: int
    width: int  # Of a vector.


def _write_cohort(known: Accounts, new: Accounts, file: Uri) -> _Sizes:
    samples = [read_arrays(each.sample.file) for each in (known, new)]
    known_size, new_size = (len(each["keys"]) for each in samples)
    if not known_size and known != new:
        raise UserError(f"no account can be searched: {known.first_fault()}")
    used = samples if new_size and known_size < _ENOUGH_KNOWN else samples[:1]
    cohort = Cohort.of(*(np.concatenate([s[name] for s in used]) for name in ("vectors", "keys")))
    write_arrays(file, vars(cohort))
    return _Sizes(known_size, new_size, len(cohort.keys), max(len(cohort.centre), 1))


def _normalise(cohort: Uri, shards: tuple[Shard, Shard]) -> None:
    arrays = read_arrays(shards[0].file)
    rows = Cohort(**read_arrays(cohort)).normalised(arrays["vectors"], arrays["keys"])
    write_arrays(shards[1].file, {"vectors": rows, "numbers": arrays["numbers"]})
