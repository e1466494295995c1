"""A training job, from its settings to a registered model. Running it again loses nothing."""

import json
import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from raypan.cluster import session
from raypan.cluster.data import RayMapper
from raypan.cluster.resources import WorkerSpec
from raypan.config.recipes import flatten
from raypan.config.settings import Settings
from raypan.core import catalog
from raypan.core.classical import ClassicalModel
from raypan.core.ensemble import Ensemble
from raypan.core.model import ORIGIN, WEIGHTS
from raypan.core.predictor import MANIFEST, Predictor
from raypan.corpus.builder import CorpusBuilder
from raypan.storage import ownership
from raypan.storage.lock import OutputLock, locked
from raypan.storage.output_folder import checksums
from raypan.storage.uri import Uri
from raypan.tracking import location
from raypan.tracking.client import Unreachable
from raypan.tracking.loader import load_model
from raypan.tracking.outbox import send_kept
from raypan.tracking.run import Run
from raypan.training import export
from raypan.training.datasets import Datasets, SeenRecords, audit_datasets, read_datasets
from raypan.training.fit import FitResult, fit_classical, fit_neural
from raypan.training.output import results, unfinished
from raypan.training.output.checkpoints import Checkpoints
from raypan.training.output.unfinished import UnfinishedRun
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of

if TYPE_CHECKING:
    from raypan.training.parent import Parent

log = logging.getLogger(__name__)

_CONTEXTS = {"train": "training", "test": "testing"}  # As MLflow's pages know them.


def train(settings: Settings, cell: str | None = None, sweep: str | None = None) -> dict[str, Any]:
    """Run a job, and return what it writes to metrics.json.

    In a sweep, `cell` is the job's name, and `sweep` the id of the MLflow run above its own.
    """
    settings.data.check()
    tracking = settings.tracking
    location.check_registrable(tracking.uri, settings.registered_name, tracking.alias)
    folder = unfinished.folder_for(settings)
    earlier = UnfinishedRun.read(folder)
    if earlier and not earlier.allows(folder, settings, earlier.changed_settings(settings)):
        earlier = None
    has_model = (folder / results.MODEL / MANIFEST).exists() and not settings.overwrite
    done = results.finished(folder, settings) if has_model else None
    if not done:
        results.check_writable(folder, settings)
    if not earlier:
        results.check_free(folder, settings)
    name = " / ".join(filter(None, [tracking.run_name, cell]))
    name = name or f"{settings.task}/{settings.model.name}"
    with ExitStack() as stack:
        parent = _load_parent(settings, earlier, stack) if settings.train.init_from else None
        if done and parent:
            results.check_parent(folder, done, parent.facts())
        lock = stack.enter_context(locked(folder))
        ownership.remove(folder, ownership.named(folder, ownership.DRAFT, results.MODEL))
        job = _Job(settings, parent, name, sweep, lock, stack)
        return job.repeat(done) if done else job.train(earlier)


def _load_parent(settings: Settings, earlier: UnfinishedRun | None, stack: ExitStack) -> "Parent":
    from raypan.training.parent import Parent  # It needs torch, which a classical model does not.

    downloads = Path(stack.enter_context(TemporaryDirectory(prefix="raypan-")))
    return Parent.load(settings, earlier.pinned_parent(settings) if earlier else None, downloads)


@dataclass(frozen=True)
class _Job:
    settings: Settings  # As the user gave them. They say whether two jobs are one run.
    parent: "Parent | None"
    name: str
    sweep: str | None
    lock: OutputLock
    stack: ExitStack

    @property
    def folder(self) -> Uri:
        return self.lock.folder

    @property
    def resolved(self) -> Settings:
        """Return the settings with all that the parent supplies."""
        return self.parent.settings if self.parent else self.settings

    @property
    def mapper(self) -> RayMapper:
        return RayMapper(wait_seconds=self.settings.train.wait_seconds)

    def train(self, earlier: UnfinishedRun | None) -> dict[str, Any]:
        """Train and publish a model. An earlier run is reopened only once it is sure to go on."""
        started, settings, folder = time.monotonic(), self.settings, self.folder
        run = None if earlier else self._open()
        self.stack.enter_context(session.connected())
        kind: Any = catalog.model(settings.task, settings.model.name).trainable()
        if is_neural := not issubclass(kind, ClassicalModel):
            wait = settings.train.wait_seconds
            WorkerSpec.for_training(settings.train).check("train.workers", wait)
        members = self._members(kind)
        seen = self.parent.seen_records() if self.parent else None
        if members:
            about = [each.metadata for each in members.values()]
            seen = SeenRecords("model.members", about, kind.fits_on_unseen)
        sets, data = self._read(seen)
        first, model, parent = self.lock.scratch / "first" / WEIGHTS, None, None
        if self.parent:
            log.info(f"Starting from {self.parent.name}")
            self.parent.warn(data)
            model, parent = self.parent.child(sets.train, first), self.parent.facts()
        elif is_neural:
            wanted = earlier.pinned(settings) if earlier else settings.model
            model = kind.untrained(wanted, sets.train, settings.seed, first)
        described = model.without_weights().files if model else {}
        files = checksums(described)
        if earlier:
            changes = results.changed_data(earlier.data, data)
            changes += results.changed_parent(earlier.parent, parent)
            changes = changes or earlier.changed_files(files, model.refitted_files if model else ())
            earlier = earlier if earlier.allows(folder, settings, changes) else None
        if not earlier:
            results.check_free(folder, settings, data)
            self.lock.check()
            Checkpoints(folder).clear()
        run = run or self._open(earlier.run if earlier else None)
        if commit := json.loads(described.get(ORIGIN, "{}")).get("commit"):
            run.tags({"backbone.commit": commit})
        if self.parent:
            run.starts_from(self.parent.predictor, self.parent.name)
        shown = results.shown(settings)
        UnfinishedRun(run.id, shown, data, settings.overwrite, files, commit, parent).write(folder)
        metrics = results.metrics_in(folder)
        made_by = [metrics.get(key) for key in ("run", "settings", "data")]
        if earlier and made_by == [earlier.run, results.digest(settings), data]:
            log.info("The model is trained already")
            predictor = Predictor.load(folder / results.MODEL, stored=True)
        else:
            fitted = self._fit(kind, model, members, sets, data, run)
            self.lock.check()
            origin: dict[str, Any] = {"run": run.id, "settings": results.digest(settings)}
            origin |= {"parent": parent} if parent else {}
            inherited = self.parent.predictor.metadata.trained_on if self.parent else None
            predictor, metrics = export.write_model(
                self.resolved, sets, data, fitted, folder, origin, inherited
            )
            metrics["seconds"] = round(time.monotonic() - started, 1)
        metrics = export.publish(settings, predictor, metrics, folder, run)
        if metrics["version"]:  # Until it is registered, a run is unfinished.
            (folder / results.UNFINISHED).remove()
        return metrics

    def repeat(self, done: dict[str, Any]) -> dict[str, Any]:
        """Send MLflow what it lacks of a finished run, which is not trained again."""
        settings, folder = self.settings, self.folder
        self.stack.enter_context(session.connected())
        results.check_free(folder, settings, self._read()[1])
        log.info(f"{folder} holds this run already. overwrite=true trains it again")
        if export.is_published(settings, done):
            send_kept(location.resolve(settings.tracking.uri), folder)
            return done
        predictor = Predictor.load(folder / results.MODEL, stored=True)
        return export.publish(settings, predictor, done, folder, self._open(done["run"]))

    def _open(self, id_: str | None = None) -> Run:
        tracking, folder, run = self.settings.tracking, self.folder, None
        if id_:
            with suppress(UserError):  # The store may be another one now.
                run = Run.reopen(tracking.uri, id_, folder)
        run = self.stack.enter_context(run or self._start())
        run.params(flatten(results.shown(self.resolved)) | {"output": folder})
        run.tags(tracking.tags, prefix="")
        return run

    def _start(self) -> Run:
        """A sweep is a job in progress, so its cells start even while MLflow is down."""
        uri, experiment = self.settings.tracking.uri, self.settings.tracking.experiment
        try:
            return Run.start(uri, experiment, self.name, "train", self.sweep, self.folder)
        except Unreachable:
            if not self.sweep:
                raise
            return Run.untracked(uri)

    def _read(self, seen: SeenRecords | None = None) -> tuple[Datasets, dict[str, str]]:
        task = catalog.task(self.settings.task)
        builder = CorpusBuilder(self.lock.scratch, self.mapper)
        return read_datasets(self.resolved, task, builder, self.mapper, seen)

    def _members(self, kind: Any) -> dict[str, Predictor]:
        """Load the members that decide the split, once, so that a moved alias cannot swap one."""
        settings = self.settings
        if not (issubclass(kind, Ensemble) and catalog.task(settings.task).remembers_records):
            return {}
        names = getattr(settings.model, "members", ())
        return {name: load_model(name, settings.tracking.uri)[0] for name in names}

    def _fit(
        self,
        kind: Any,
        model: Any,
        members: dict[str, Predictor],
        sets: Datasets,
        data: dict[str, str],
        run: Run,
    ) -> FitResult:
        settings, scratch = self.resolved, self.lock.scratch
        run.tags({f"data.{name}": fingerprint for name, fingerprint in data.items()})
        for name, corpus in sets.named().items():
            origin = name if name in data else "train"
            place = Uri.of(getattr(settings.data, origin))
            digest = digest_of(data[origin], name, settings.split.seed, len(corpus))
            run.dataset(_CONTEXTS.get(name, name), place, digest, len(corpus))
        findings = audit_datasets(catalog.task(settings.task), sets, self.mapper)
        run.json("audit.json", findings)
        for warning in findings["warnings"]:
            log.warning(warning)
        if model:
            fitted = fit_neural(model, settings, sets, scratch, run)
        else:
            fitted = fit_classical(kind, settings, sets, scratch, data["train"], members)
        return replace(fitted, summary={**fitted.summary, "audit": findings})
