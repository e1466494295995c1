"""A model where it runs, which scores the shards that have no answers yet."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan import __version__, guards
from raypan.cluster.choice import chosen_mapper
from raypan.corpus.corpus import Prepared
from raypan.corpus.records import sizes
from raypan.errors import UserError
from raypan.mapping import Mapper
from raypan.model import Runtime
from raypan.predictor import Predictor
from raypan.scoring.pipeline import Scorer
from raypan.scoring.shards import Span, cut
from raypan.seeds import digest_of
from raypan.storage import Uri
from raypan.task import Scores, Task

log = logging.getLogger(__name__)

_DOUBTED = b"doubted"


@dataclass(frozen=True)
class Answered:
    """A shard, and the file that has its answers."""

    shard: Span
    file: Uri
    is_resumed: bool

    def read(self, task: Task) -> pa.Table:
        return self.read_with_doubts(task)[0]

    def read_with_doubts(self, task: Task) -> tuple[pa.Table, int]:
        """The answers, and how many of them were in doubt."""
        table = pq.ParquetFile(pa.BufferReader(self.file.read())).read(use_threads=False)
        if len(table) != len(self.shard):
            raise UserError(f"{self.file}: damaged. Delete it, and run the same command again")
        return table.cast(task.answer_schema), int((table.schema.metadata or {}).get(_DOUBTED, 0))


@dataclass(frozen=True)
class Engine:
    predictor: Predictor
    mapper: Mapper
    processes: int = 1

    def answer(self, prepared: Prepared, work: Uri) -> list[Answered]:
        """Each shard's answers are written whole under `work`, where a later call finds them."""
        task, model = self.predictor.task, self.predictor.model
        folder = work / f"model-{key_of_scores(self.predictor, model.runtime)}"
        present, answered = set((folder / "answers").files()), []
        for shard in cut(prepared, model):
            name = f"{shard.name}.parquet"
            answered.append(Answered(shard, folder / "answers" / name, name in present))
        missing = {each.file: each.shard for each in answered if not each.is_resumed}
        if done := resumed(answered):
            log.info(f"Resuming: {done:,} of {len(prepared):,} {task.unit} are scored already")
        if shards := list(missing.values()):
            # Of the whole job, so that one that resumes compiles, and rounds, as the first did.
            workload = len(prepared.store.keys) if model.embedder() else _labels(prepared)
            predictor = self.predictor.on(
                replace(model.runtime, workload=workload // self.processes)
            )
            write = partial(_write, task, list(missing))
            for _ in Scorer(self.mapper, folder).shards(predictor, shards, prepared.store, write):
                pass
        return answered


@contextmanager
def started(
    predictor: Predictor, runtime: Runtime, local: bool, actors: int | None
) -> Iterator[Engine]:
    with chosen_mapper(local, actors) as mapper:
        if local:
            runtime.check_here()
            yield Engine(predictor.on(runtime), mapper)
            return
        from raypan.cluster import resources

        wanted = False if runtime.precision == "int8" and runtime.gpu is None else runtime.gpu
        gpu = predictor.model.wants_gpu and resources.uses_gpus(wanted, "--device gpu")
        processes = actors or resources.total("GPU" if gpu else "CPU")
        yield Engine(predictor.on(replace(runtime, gpu=gpu)), mapper, max(processes, 1))


def key_of_scores(predictor: Predictor, runtime: Runtime) -> str:
    """Of all that decides a record's answer, beyond rounding."""
    parts: list[object] = [predictor.fingerprint(), runtime.precision, __version__]
    if predictor.task.asks_of_pairs:
        parts += guards.REVISION, predictor.about.get("reference"), predictor.prior
    return digest_of(*parts)


def resumed(answered: list[Answered]) -> int:
    return sum(len(each.shard) for each in answered if each.is_resumed)


def _labels(prepared: Prepared) -> int:
    return sum(int((sizes(part.as_given()) - 1).sum()) for part in prepared.parts)


def _write(task: Task, files: list[Uri], number: int, records: pa.Table, scores: Scores) -> None:
    if not np.isfinite(scores.values).all():
        raise UserError("the model gives scores that are not finite: its training diverged")
    with files[number].writing() as sink:
        table = task.answers(records, scores).replace_schema_metadata(
            {_DOUBTED: f"{scores.doubted}"}
        )
        pq.write_table(table, sink, use_dictionary=False)
