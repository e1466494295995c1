"""An input cut into shards that are the same on every run, each with a file for its answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan.core.model import Model
from raypan.core.scores import Scores
from raypan.core.task import Task
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import chunks

# A long job takes larger shards, up to a limit that keeps a shard's texts in memory. A network's
# short job takes smaller ones, or most actors would idle while the last shard runs.
_MANY_SHARDS, _FEW_SHARDS, _MOST_CHANGE = 2048, 64, 16
# Each block costs the driver some milliseconds, so a long job puts several shards in one.
_MANY_BLOCKS, _BLOCKS_FOR_A_PROCESS = 256, 32
_DOUBTED = b"doubted"


@dataclass(frozen=True)
class Shard:
    """Some rows of a file of records."""

    part: Fragment
    start: int
    stop: int
    answers: Uri  # Its name follows from the rows' content: a changed row finds no old answer.
    is_resumed: bool  # An earlier job has written the answers.

    def __len__(self) -> int:
        return self.stop - self.start

    def records(self) -> pa.Table:
        return _read(self.part)[self.start : self.stop]

    def write_answers(self, task: Task, records: pa.Table, scores: Scores) -> None:
        if not np.isfinite(scores.values).all():
            raise UserError("the model gives scores that are not finite: its training diverged")
        doubted = {_DOUBTED: str(scores.doubted)}
        with self.answers.writing() as sink:
            table = task.answers(records, scores).replace_schema_metadata(doubted)
            pq.write_table(table, sink, use_dictionary=False)

    def read_answers(self, task: Task) -> tuple[pa.Table, int]:
        """The answers, and how many of them were in doubt."""
        table = pq.ParquetFile(pa.BufferReader(self.answers.read())).read(use_threads=False)
        if len(table) != len(self):
            raise UserError(f"{self.answers}: damaged. Delete it, and run the same command again")
        return table.cast(task.answer_schema), int((table.schema.metadata or {}).get(_DOUBTED, 0))


@dataclass(frozen=True)
class ShardGroup:
    """Shards that pass through the stages together, as one block."""

    shards: Sequence[Shard]

    def __len__(self) -> int:
        return sum(map(len, self.shards))


def cut(prepared: StoredCorpus, model: Model, folder: Uri) -> list[Shard]:
    """`folder` is for this model's answers, and may hold some already."""
    present, size, shards = set(folder.files()), _size(prepared, model), []
    for part in prepared.parts:
        for start in range(0, part.rows, size):
            stop = min(start + size, part.rows)
            name = f"{digest_of(part.digest, part.first_row, part.gaps, start, stop)}.parquet"
            shards.append(Shard(part, start, stop, folder / name, name in present))
    return shards


def grouped(shards: Sequence[Shard], model: Model, processes: int) -> list[ShardGroup]:
    """No group is larger than the largest shard may be."""
    blocks = max(_MANY_BLOCKS, _BLOCKS_FOR_A_PROCESS * processes)
    fitting = model.shard_size * _MOST_CHANGE // max(map(len, shards))
    size = max(min(len(shards) // blocks, fitting, _MOST_CHANGE), 1)
    return list(map(ShardGroup, chunks(shards, size)))


def resumed(shards: list[Shard]) -> int:
    return sum(len(each) for each in shards if each.is_resumed)


def _size(prepared: StoredCorpus, model: Model) -> int:
    """A model that compares stored vectors takes whole parts: they read each vector once."""
    if model.embedder():
        return max(len(prepared), 1)
    usual = model.shard_size
    size = min(max(usual, len(prepared) // _MANY_SHARDS), usual * _MOST_CHANGE)
    if model.wants_gpu:
        size = min(size, max(len(prepared) // _FEW_SHARDS, usual // _MOST_CHANGE, 1))
    return size


@lru_cache(maxsize=1)
def _read(part: Fragment) -> pa.Table:
    return part.read()
