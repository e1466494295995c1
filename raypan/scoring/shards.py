"""An input cut into shards that are the same on every run, each with a file for its answers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core.model import Model
from raypan.core.scores import TOO_CLOSE, UNFAMILIAR, Scores
from raypan.core.task import Task
from raypan.corpus import kept
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment, beside
from raypan.scoring.work_files import read_table, write_table
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import chunks, prefetched

# A long job takes larger shards, up to a limit that keeps a shard's texts in memory. A network's
# short job takes smaller ones, or most actors would idle while the last shard runs.
_MANY_SHARDS, _FEW_SHARDS, _MOST_CHANGE = 2048, 64, 16
# Each block costs the driver some milliseconds, so a long job puts several shards in one.
_MANY_BLOCKS, _BLOCKS_FOR_A_PROCESS = 256, 32
_FILES_AT_ONCE, _ROWS_AHEAD = 32, 2**17
_DOUBTED = b"doubted"


@dataclass(frozen=True)
class Shard:
    """Some rows of a fragment, with the file for their answers."""

    fragment: Fragment
    start: int
    stop: int
    answers: Uri  # Its name follows from the rows' content: a changed row finds no old answer.
    is_resumed: bool  # An earlier job has written the answers.

    def __len__(self) -> int:
        return self.stop - self.start

    def records(self) -> pa.Table:
        return _read(self.fragment)[self.start : self.stop]

    def write_answers(self, task: Task, records: pa.Table, scores: Scores) -> None:
        if not np.isfinite(scores.values).all():
            raise UserError("the model gives scores that are not finite: its training diverged")
        doubted = {_DOUBTED: str(scores.doubted)}
        write_table(self.answers, task.answers(records, scores).replace_schema_metadata(doubted))

    def read_answers(self) -> pa.Table:
        table = read_table(self.answers)
        if len(table) != len(self):
            raise UserError(f"{self.answers}: damaged. Delete it, and run the same command again")
        return table


@dataclass(frozen=True)
class ShardGroup:
    """Shards that pass through the stages together, as one block."""

    shards: Sequence[Shard]

    def __len__(self) -> int:
        return sum(map(len, self.shards))


@dataclass(frozen=True)
class Answers:
    """The shards of a scored input, in its order."""

    task: Task
    shards: Sequence[Shard]
    kept: pa.Schema = field(default_factory=lambda: pa.schema([]))  # The user's columns to add.

    def with_kept(self, schema: pa.Schema) -> Self:
        """Return the answers with these kept columns of the input after their own."""
        return replace(self, kept=schema)

    @property
    def resumed(self) -> int:
        """Return the number of records that an earlier job has scored."""
        return sum(len(each) for each in self.shards if each.is_resumed)

    def read(self, counts: Counter[str]) -> Iterator[tuple[Shard, pa.Table]]:
        """Yield each shard with its answers, and count those that are "doubted" or "unjudged"."""
        ahead = min(max(_ROWS_AHEAD // max(map(len, self.shards), default=1), 1), _FILES_AT_ONCE)
        tables = prefetched(Shard.read_answers, self.shards, ahead)
        kept_of = lru_cache(maxsize=1)(partial(kept.read, schema=self.kept))
        for shard, table in zip(self.shards, tables, strict=True):
            counts["doubted"] += int((table.schema.metadata or {}).get(_DOUBTED, 0))
            if "reason" in table.column_names:
                was_judged = pc.is_in(table["reason"], pa.array([None, TOO_CLOSE, UNFAMILIAR]))
                counts["unjudged"] += len(table) - (pc.sum(was_judged).as_py() or 0)
            own = kept_of(shard.fragment)[shard.start : shard.stop]
            yield shard, beside(table.cast(self.task.answer_schema), own)


def cut(corpus: StoredCorpus, model: Model, folder: Uri) -> list[Shard]:
    """Cut a corpus into shards. `folder` is for this model's answers, and may hold some."""
    present, size, shards = set(folder.files()), _size(corpus, model), []
    for fragment in corpus.fragments:
        for start in range(0, fragment.rows, size):
            stop = min(start + size, fragment.rows)
            rows = digest_of(fragment.digest, fragment.first_row, fragment.gaps, start, stop)
            name = f"{rows}.parquet"
            shards.append(Shard(fragment, start, stop, folder / name, name in present))
    return shards


def grouped(shards: Sequence[Shard], model: Model, processes: int) -> list[ShardGroup]:
    """Put shards in groups, none of which is larger than the largest shard may be."""
    blocks = max(_MANY_BLOCKS, _BLOCKS_FOR_A_PROCESS * processes)
    fitting = model.shard_size * _MOST_CHANGE // max(map(len, shards))
    size = max(min(len(shards) // blocks, fitting, _MOST_CHANGE), 1)
    return list(map(ShardGroup, chunks(shards, size)))


def _size(corpus: StoredCorpus, model: Model) -> int:
    """A model that compares stored vectors takes whole fragments, to read each vector once."""
    if model.embedder():
        return max(len(corpus), 1)
    usual = model.shard_size
    size = min(max(usual, len(corpus) // _MANY_SHARDS), usual * _MOST_CHANGE)
    if model.wants_gpu:
        size = min(size, max(len(corpus) // _FEW_SHARDS, usual // _MOST_CHANGE, 1))
    return size


@lru_cache(maxsize=1)
def _read(fragment: Fragment) -> pa.Table:
    return fragment.read()
