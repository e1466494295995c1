"""From an input to published answers, exactly once however often it is killed or repeated."""

import logging
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from raypan import __version__
from raypan.corpus import stored
from raypan.corpus.corpus import Prepared
from raypan.corpus.records import Source
from raypan.corpus.staging import Stager
from raypan.errors import UserError
from raypan.scoring import formats
from raypan.scoring.engine import Answered, Engine, resumed
from raypan.scoring.formats import Format
from raypan.scoring.publishing import REJECTS, Outlet
from raypan.seeds import digest_of
from raypan.storage import Uri

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    """One job. `scores` is the key of its model, and `stamp` that of its input's files."""

    source: Source
    outlet: Outlet
    form: Format
    allowance: int
    model: str
    scores: str
    stamp: str

    def finished(self, **same: str) -> dict[str, Any] | None:
        """The manifest of this job's answers, if they are there."""
        wanted = {"scores": self.scores, "form": self.form, **(same or {"stamp": self.stamp})}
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
    if manifest := order.finished(input_fingerprint=fingerprint):
        log.info("The input's content is what was scored before")
        return manifest
    answered = engine.answer(prepared, work)
    draft, unjudged = work / f"draft-{uuid.uuid4().hex[:12]}", 0

    def tables(answered: list[Answered]) -> Iterator[pa.Table]:
        nonlocal unjudged
        for each in answered:
            table = each.read(task)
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
            "resumed": resumed(answered),
            "seconds": round(time.monotonic() - started, 3),
            "form": order.form,
            "scores": order.scores,
            "stamp": order.stamp,
        }
        return order.finished() or order.outlet.publish(draft, files, about)
    finally:
        draft.remove()


def _staged(engine: Engine, order: Order) -> Prepared:
    """The input as a prepared corpus, so that a job that resumes need not read it again."""
    task, work = engine.predictor.task, order.outlet.work
    folder = work / "input" / digest_of(order.stamp, order.allowance, task.name)
    for place in order.source.uri, folder:
        if (found := stored.find(place, task.name, labelled=False)) is not None:
            return found
    _remove_all_but(folder)
    try:
        stager = Stager(folder, engine.mapper, order.allowance)
        prepared = task.prepare(order.source, stager, labelled=False)
        if order.source.stamp() != order.stamp:
            raise UserError(f"{order.source.uri}: changed while it was being read")
    except UserError:
        folder.remove()
        work.remove_if_empty()
        raise
    stored.save(prepared, folder, {"task": task.name, "labelled": False})
    return prepared


def _remove_all_but(folder: Uri) -> None:
    names = {name.partition("/")[0] for name in folder.parent.listing(recursive=True)}
    for name in names - {folder.name}:
        (folder.parent / name).remove()
