"""From an input to published answers, exactly once however often it is killed or repeated."""

import logging
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from raypan import __version__, ownership
from raypan.corpus import stored
from raypan.corpus.corpus import Prepared
from raypan.corpus.records import Source
from raypan.corpus.staging import Stager
from raypan.errors import UserError
from raypan.ownership import evidence
from raypan.scoring import formats
from raypan.scoring.engine import Answered, Engine, resumed
from raypan.scoring.formats import Format
from raypan.scoring.publishing import REJECTS, Outlet
from raypan.seeds import digest_of
from raypan.storage import Uri

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    """One job. `scores` is the key of its model, and `stamp` and `names` those of its input."""

    source: Source
    outlet: Outlet
    form: Format
    allowance: int
    model: str
    scores: str
    stamp: str
    names: str = ""

    @property
    def keys_of_input(self) -> dict[str, str]:
        return {"stamp": self.stamp, "names": self.names}

    def finished(self, **same: object) -> dict[str, Any] | None:
        """The manifest of this job's answers, if they are there."""
        wanted = {"scores": self.scores, "form": self.form, **(same or self.keys_of_input)}
        manifest = self.outlet.published(wanted)
        return manifest if manifest and manifest["rejects"] <= self.allowance else None


def score(engine: Engine, order: Order) -> dict[str, Any]:
    """Returns the manifest."""
    order.outlet.work.make()
    try:
        manifest = _score(engine, order)
    except Exception:
        # The same job, submitted twice, has finished and cleared away what this one was using.
        if not (twins := order.finished()):
            raise
        manifest = twins
    order.outlet.tidy()
    return manifest


def _score(engine: Engine, order: Order) -> dict[str, Any]:
    task, started, work = engine.predictor.task, time.monotonic(), order.outlet.work
    prepared = _staged(engine, order)
    fingerprint = prepared.fingerprint()
    files_given = prepared.account.for_manifest()
    if manifest := order.finished(input_fingerprint=fingerprint, rejects=len(prepared.rejects)):
        log.info("The input's content is what was scored before")
        if manifest | files_given == manifest:
            return manifest
        return order.outlet.amend(manifest | files_given | order.keys_of_input)
    answered = engine.answer(prepared, work)
    draft, unjudged, doubted = work / f"draft-{uuid.uuid4().hex[:12]}", 0, 0

    def tables(answered: list[Answered]) -> Iterator[pa.Table]:
        nonlocal unjudged, doubted
        for each in answered:
            table, in_doubt = each.read_with_doubts(task)
            doubted += in_doubt
            if "reason" in table.column_names:
                unjudged += len(table) - table["reason"].null_count
            yield table

    try:
        files = formats.write(task, tables(answered), draft, order.form)
        if prepared.rejects:
            formats.write_rejects(prepared.rejects, draft / REJECTS)
            files.append(REJECTS)
        about = {
            "raypan": __version__,
            "task": task.name,
            "model": engine.predictor.fingerprint(),
            "model_version": order.model,
            "input": str(order.source.uri),
            "texts": order.source.texts and str(order.source.texts),
            "input_fingerprint": fingerprint,
            "input_records": len(prepared) + len(prepared.rejects),
            "records": len(prepared),
            "rejects": len(prepared.rejects),
            "unjudged": unjudged,
            "doubted": doubted,
            "resumed": resumed(answered),
            "seconds": round(time.monotonic() - started, 3),
            "form": order.form,
            "scores": order.scores,
            **order.keys_of_input,
            **files_given,
        }
        return order.finished() or order.outlet.publish(draft, files, about)
    finally:
        draft.remove()


def _staged(engine: Engine, order: Order) -> Prepared:
    """The input as a prepared corpus, so that a job that resumes need not read it again."""
    task, outlet = engine.predictor.task, order.outlet
    name = digest_of(order.stamp, order.names, order.allowance, task.name)
    folder = outlet.work / "input" / name
    places = (stored.find(each, task.name, labelled=False) for each in (order.source.uri, folder))
    try:
        if (prepared := next((each for each in places if each is not None), None)) is None:
            prepared = _read(engine, order, folder)
        if not len(prepared) + len(prepared.rejects):
            raise UserError(f"{order.source.uri}: holds no {task.unit}")
        if order.form == "pan":
            outlet.check(task.pan_files(prepared))
    except UserError:
        folder.remove()
        for each in folder.parent, outlet.work:
            each.remove_if_empty()
        raise
    return prepared


def _read(engine: Engine, order: Order, folder: Uri) -> Prepared:
    task, out = engine.predictor.task, order.outlet.folder
    ownership.remove(out, (each for each in evidence.staged_inputs(out) if out / each != folder))
    prepared = task.stage(order.source, Stager(folder, engine.mapper, order.allowance), False)
    if order.source.stamp() != order.stamp:
        raise UserError(f"{order.source.uri}: changed while it was being read")
    stored.save(prepared, folder, {"task": task.name, "labelled": False})
    return prepared
