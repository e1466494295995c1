"""From an input to published answers, exactly once however often it is killed or repeated."""

import logging
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raypan import __version__
from raypan.core.scores import TOO_CLOSE, UNFAMILIAR
from raypan.core.task import Task
from raypan.corpus import prepared_folder
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.records import Reject, Source
from raypan.scoring import formats
from raypan.scoring.formats import Format
from raypan.scoring.output import REJECTS, OutputDirectory
from raypan.scoring.scorer import Scorer
from raypan.scoring.shards import Shard, resumed
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import Mapper, call, prefetched

log = logging.getLogger(__name__)

Manifest = dict[str, Any]

_FILES_AT_ONCE, _ROWS_AHEAD = 32, 2**17


@dataclass(frozen=True)
class BulkScoring:
    """`scores` is the key of its model, and `stamp` and `names` are those of its input."""

    task: Task
    source: Source
    output: OutputDirectory
    form: Format
    max_rejects: int
    model_version: str
    scores: str
    stamp: str
    names: str

    def run(self, scorer: Scorer) -> Manifest:
        with self.output.claimed():
            return self._run(scorer)

    def _run(self, scorer: Scorer) -> Manifest:
        started, work = time.monotonic(), self.output.work
        try:
            prepared = self._read(scorer.mapper)
            if not (manifest := self._of_same_content(prepared)):
                shards = scorer.shard(prepared, work)
                scorer.score_shards(shards, prepared, work)  # Encode, predict, write.
                about = self._about(prepared, shards, scorer.predictor.fingerprint(), started)
                manifest = call(scorer.mapper, self._publish, shards, prepared.rejects, about)
        except Exception:
            # The same job, submitted twice, has finished and cleared away what this one was using.
            if not (manifest := self.finished()):
                raise
        return manifest

    def finished(self, **same: object) -> Manifest | None:
        """The manifest of this job's answers, if they are there."""
        wanted = {"scores": self.scores, "form": self.form, **(same or self._keys_of_input)}
        manifest = self.output.published(wanted)
        return manifest if manifest and manifest["rejects"] <= self.max_rejects else None

    @property
    def _keys_of_input(self) -> dict[str, str]:
        return {"stamp": self.stamp, "names": self.names}

    def _read(self, mapper: Mapper) -> StoredCorpus:
        """The input as a prepared corpus, so that a job that resumes need not read it again."""
        task, source, work = self.task, self.source, self.output.work
        folder = work / "input" / digest_of(self.stamp, self.names, self.max_rejects, task.name)
        kept = (prepared_folder.find(each, task.name, False) for each in (source.uri, folder))
        try:
            if (prepared := next((each for each in kept if each is not None), None)) is None:
                prepared = self._stage(folder, mapper)
            if not len(prepared) + len(prepared.rejects):
                raise UserError(f"{source.uri}: holds no {task.unit}")
            if self.form == "pan":
                call(mapper, self._check_output, prepared)
        except UserError:
            folder.remove()
            raise
        return prepared

    def _check_output(self, prepared: StoredCorpus) -> None:
        self.output.check(self.task.pan_files(prepared))

    def _stage(self, folder: Uri, mapper: Mapper) -> StoredCorpus:
        for old in set(self.output.staged_inputs()) - {folder}:
            old.remove()
        prepared = self.task.stage(
            self.source, CorpusBuilder(folder, mapper, self.max_rejects), False
        )
        if self.source.stamp() != self.stamp:
            raise UserError(f"{self.source.uri}: changed while it was being read")
        prepared_folder.save(prepared, folder, {"task": self.task.name, "labelled": False})
        return prepared

    def _of_same_content(self, prepared: StoredCorpus) -> Manifest | None:
        """The published answers, if only the input's files have changed and not its records."""
        content = {"input_fingerprint": prepared.fingerprint(), "rejects": len(prepared.rejects)}
        if not (manifest := self.finished(**content)):
            return None
        log.info("The input's content is what was scored before")
        amended = manifest | prepared.read_report.for_manifest()
        return manifest if amended == manifest else self.output.amend(amended | self._keys_of_input)

    def _about(
        self, prepared: StoredCorpus, shards: list[Shard], model: str, started: float
    ) -> Manifest:
        """`_publish` completes it."""
        return {
            "raypan": __version__,
            "task": self.task.name,
            "model": model,
            "model_version": self.model_version,
            "input": str(self.source.uri),
            "texts": self.source.texts and str(self.source.texts),
            "input_fingerprint": prepared.fingerprint(),
            "input_records": len(prepared) + len(prepared.rejects),
            "records": len(prepared),
            "rejects": len(prepared.rejects),
            "unjudged": 0,
            "doubted": 0,
            "resumed": resumed(shards),
            "seconds": time.monotonic() - started,
            "form": self.form,
            "scores": self.scores,
            **self._keys_of_input,
            **prepared.read_report.for_manifest(),
        }

    def _publish(self, shards: list[Shard], rejects: Sequence[Reject], about: Manifest) -> Manifest:
        """It reads every answer, so it runs where the mapper's tasks do."""
        if manifest := self.finished():
            return manifest
        started, counts = time.monotonic(), Counter[str]()
        draft = self.output.work / f"draft-{uuid.uuid4().hex[:12]}"
        try:
            answers = self._answers(shards, counts)
            files = formats.write(self.task, answers, draft, self.form, self.source)
            if rejects:
                formats.write_rejects(rejects, draft / REJECTS)
                files.append(REJECTS)
            seconds = round(about["seconds"] + time.monotonic() - started, 3)
            about = {**about, **counts, "seconds": seconds}
            return self.finished() or self.output.publish(draft, files, about)
        finally:
            draft.remove()

    def _answers(self, shards: list[Shard], counts: Counter[str]) -> Iterator[pa.Table]:
        """It reads ahead as many shards as have few rows between them."""
        ahead = min(max(_ROWS_AHEAD // max(map(len, shards), default=1), 1), _FILES_AT_ONCE)
        for table, doubted in prefetched(lambda each: each.read_answers(self.task), shards, ahead):
            counts["doubted"] += doubted
            if "reason" in table.column_names:
                was_judged = pc.is_in(table["reason"], pa.array([None, TOO_CLOSE, UNFAMILIAR]))
                counts["unjudged"] += len(table) - (pc.sum(was_judged).as_py() or 0)
            yield table
