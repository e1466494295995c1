"""A training job, from its settings to a registered model. Running it again loses nothing."""

import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

from raypan import catalog
from raypan.cluster import session
from raypan.cluster.data import RayMapper
from raypan.cluster.resources import Allotment
from raypan.corpus.staging import Stager
from raypan.errors import UserError
from raypan.evaluation.audit import audit
from raypan.model import ClassicalModel
from raypan.ownership.evidence import checksum
from raypan.predictor import MANIFEST, Predictor
from raypan.recipes import flatten
from raypan.settings import Settings
from raypan.storage import Uri
from raypan.tracking import location
from raypan.tracking.client import Unreachable
from raypan.tracking.outbox import send_kept
from raypan.tracking.run import Run
from raypan.training import finishing, output, resuming
from raypan.training.checkpoints import Checkpoints
from raypan.training.claim import Claim, claimed
from raypan.training.data import Sets, read_sets
from raypan.training.fitting import Fitted, fit_classical, fit_neural
from raypan.training.resuming import Unfinished

log = logging.getLogger(__name__)


def train(settings: Settings, name: str | None = None, parent: str | None = None) -> dict[str, Any]:
    """Returns what it writes to metrics.json. `name` and `parent` are those of the MLflow run."""
    settings.data.check()
    folder = resuming.folder_for(settings)
    earlier = Unfinished.read(folder)
    if earlier and not earlier.allows(folder, settings, earlier.changed_settings(settings)):
        earlier = None
    has_model = (folder / output.MODEL / MANIFEST).exists() and not settings.overwrite
    done = output.finished(folder, settings) if has_model else None
    if not done:
        output.check_writable(folder, settings)
    if not earlier:
        output.check_free(folder, settings)
    with ExitStack() as stack:
        claim = stack.enter_context(claimed(folder))
        job = _Job(settings, name or f"{settings.task}/{settings.model.name}", parent, claim, stack)
        return job.repeat(done) if done else job.train(earlier)


@dataclass(frozen=True)
class _Job:
    settings: Settings
    name: str
    parent: str | None
    claim: Claim
    stack: ExitStack

    @property
    def folder(self) -> Uri:
        return self.claim.folder

    def train(self, earlier: Unfinished | None) -> dict[str, Any]:
        """An earlier run is reopened only once it is sure to go on."""
        started, settings, folder = time.monotonic(), self.settings, self.folder
        run = None if earlier else self._open()
        self.stack.enter_context(session.connected())
        kind: Any = catalog.model(settings.task, settings.model.name)
        if is_neural := not issubclass(kind, ClassicalModel):
            wait = settings.train.wait_seconds
            Allotment.for_training(settings.train).check("train.workers", wait)
        sets, data = self._read()
        model = kind.untrained(settings.model, sets.train, settings.seed) if is_neural else None
        described = model.without_weights().files if model else {}
        files = {name: checksum(content) for name, content in described.items()}
        if earlier:
            changes = output.changed_data(earlier.data, data) or earlier.changed_files(files)
            earlier = earlier if earlier.allows(folder, settings, changes) else None
        if not earlier:
            output.check_free(folder, settings, data)
            self.claim.check()
            Checkpoints(folder).clear()
        run = run or self._open(earlier.run if earlier else None)
        Unfinished(run.id, output.shown(settings), data, settings.overwrite, files).write(folder)
        metrics = output.metrics_in(folder)
        made_by = [metrics.get(key) for key in ("run", "settings", "data")]
        if earlier and made_by == [earlier.run, output.digest(settings), data]:
            log.info("The model is trained already")
            predictor = Predictor.load(folder / output.MODEL)
        else:
            fitted = self._fit(kind, model, sets, data, run)
            self.claim.check()
            predictor, metrics = finishing.write_model(settings, sets, data, fitted, folder, run.id)
            metrics["seconds"] = round(time.monotonic() - started, 1)
        metrics = finishing.publish(settings, predictor, metrics, folder, run)
        if metrics["version"]:  # Until it is registered, a run is unfinished.
            (folder / output.UNFINISHED).remove()
        return metrics

    def repeat(self, done: dict[str, Any]) -> dict[str, Any]:
        """A finished run is not trained again. MLflow gets what it lacks of it."""
        settings, folder = self.settings, self.folder
        self.stack.enter_context(session.connected())
        output.check_free(folder, settings, self._read()[1])
        log.info(f"{folder} holds this run already. overwrite=true trains it again")
        if finishing.is_published(settings, done):
            send_kept(location.resolve(settings.tracking.uri), folder)
            return done
        predictor = Predictor.load(folder / output.MODEL)
        return finishing.publish(settings, predictor, done, folder, self._open(done["run"]))

    def _open(self, id_: str | None = None) -> Run:
        tracking, folder, run = self.settings.tracking, self.folder, None
        if id_:
            with suppress(UserError):  # The store may be another one now.
                run = Run.reopen(tracking.uri, id_, folder)
        run = self.stack.enter_context(run or self._start())
        run.params(flatten(output.shown(self.settings)) | {"output": folder})
        return run

    def _start(self) -> Run:
        """A sweep is a job in progress, so its cells start even while MLflow is down."""
        uri, experiment = self.settings.tracking.uri, self.settings.tracking.experiment
        try:
            return Run.start(uri, experiment, self.name, "train", self.parent, self.folder)
        except Unreachable:
            if not self.parent:
                raise
            return Run.untracked(uri)

    def _read(self) -> tuple[Sets, dict[str, str]]:
        stager = Stager(self.claim.scratch, RayMapper())
        return read_sets(self.settings, catalog.task(self.settings.task), stager)

    def _fit(self, kind: Any, model: Any, sets: Sets, data: dict[str, str], run: Run) -> Fitted:
        settings, scratch = self.settings, self.claim.scratch
        run.tags({f"data.{name}": fingerprint for name, fingerprint in data.items()})
        findings = audit(catalog.task(settings.task), sets.train, sets.validation)
        run.json("audit.json", findings)
        for warning in findings["warnings"]:
            log.warning(warning)
        if model:
            fitted = fit_neural(model, settings, sets, scratch, run)
        else:
            fitted = fit_classical(kind, settings, sets, scratch, data["train"])
        return replace(fitted, summary={**fitted.summary, "audit": findings})
