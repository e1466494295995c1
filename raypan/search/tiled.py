"""From two tables' shards to each new account's best candidates, and a threshold for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from raypan.scoring.work_files import unwritten, write_arrays
from raypan.search import matches, threshold, tiles
from raypan.search.accounts import Accounts
from raypan.search.normalisation import Cohort
from raypan.search.threshold import DEPTH, Tail, Threshold
from raypan.search.tiles import Strip
from raypan.storage.uri import Uri
from raypan.utils.pipeline import Mapper, Stage, call
from raypan.utils.progress import Progress

_WORTH_A_GPU = 10**12  # Multiplications.
_TILE_BYTES = 2**30


class Neighbours(NamedTuple):
    strips: list[Strip]
    threshold: Threshold
    far: float  # The distance from the model's domain that is unusual among the known accounts.


@dataclass(frozen=True)
class TiledSearch:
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
        known = tiles.sections(self.known.shards, self.folder / "known")
        new = known if is_within else tiles.sections(self.new.shards, self.folder / "new")
        cut = partial(tiles.cut, width=sizes.width, folder=self.folder / "tiles")
        strips, probes = cut(new, known, depth=max(top, DEPTH)), []
        sides = {"known": (self.known, known), "new": (self.new, new)}
        for side in threshold.probed(sizes.known, sizes.new, is_within) if sizes.cohort else ():
            sample = tiles.sections([sides[side][0].sample], self.folder / f"{side}-sample")
            probes += cut(sample, sides[side][1], depth=DEPTH)
        every = [tile for each in strips + probes for tile in each.tiles]
        self._normalise(every, cohort)
        self._multiply(every, sizes.width)
        tails = list(self.mapper(strips + probes, Stage(Strip.tail))) if sizes.cohort else []
        own, others = (sum(some, Tail()) for some in (tails[: len(strips)], tails[len(strips) :]))
        among = tails[0].candidates + (not strips) if tails else 0
        return Neighbours(strips, Threshold.of(own, others, among, false_alarms), sizes.far)

    def _normalise(self, every: Sequence[tiles.Tile], cohort: Uri) -> None:
        used = {each.file: each for tile in every for each in (*tile.queries, *tile.known)}
        list(self.mapper(unwritten(used.values()), Stage(partial(tiles.normalise, cohort))))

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
        list(self.mapper(missing, *stages, on_done=lambda _: progress.advance(1)))


class _Sizes(NamedTuple):
    known: int  # The accounts in each sample.
    new: int
    cohort: int
    width: int  # Of a vector.
    far: float


def _write_cohort(known: Accounts, new: Accounts, file: Uri) -> _Sizes:
    samples = known.read_sample(), new.read_sample()
    if not len(samples[0]) and known != new:
        raise matches.none_to_search(next(known.tables(), samples[0]))
    cohort = Cohort.among(*samples)
    write_arrays(file, vars(cohort))
    sizes = len(samples[0]), len(samples[1]), len(cohort.keys), max(len(cohort.centre), 1)
    return _Sizes(*sizes, matches.far_among(samples[0]))
