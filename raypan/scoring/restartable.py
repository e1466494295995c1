"""The one restartable job. It publishes its result once, however often it is killed or repeated.

A command supplies the hooks that read an input, compute a result and write it. Whatever they keep
in the work folder is named by its content, so the next attempt goes on from there.
"""

import logging
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from raypan import __version__
from raypan.corpus import prepared_folder
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.reading.inventory import ReadReport
from raypan.corpus.records import Reject, Source
from raypan.scoring import formats
from raypan.scoring.output import MANIFEST, REJECTS, OutputDirectory
from raypan.scoring.scorer import cache_key
from raypan.scoring.session import JobOptions, Session
from raypan.storage.locations import persistent
from raypan.storage.uri import Uri
from raypan.tracking import location
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.notices import JobCode, Notice
from raypan.utils.pipeline import Mapper, call

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Manifest = dict[str, Any]
Corpora = Mapping[str, StoredCorpus]  # By role: "input", and for a search perhaps "known".
Written = tuple[list[str], Manifest]  # The files' names, and the figures that writing has counted.

# The entries that MLflow gets, of those that a manifest has.
_PARAMETERS = "known", "top", "false_alarms"
_METRICS = (
    *("input_records", "records", "rejects", "unjudged", "resumed", "seconds", "left_out"),
    *("embedded", "accounts", "known_accounts", "withheld", "flagged", "threshold"),
)


class RestartableJob(ABC, Generic[Result]):
    """Reads its sources, computes a result, and publishes it with a manifest."""

    command: str
    kind: str  # What its corpora hold, as a prepared corpus names its task.
    unit: str  # What their records are called.

    def __init__(self, session: Session, sources: Mapping[str, Source]) -> None:
        self.session, self.options, self.sources = session, session.options, sources
        folder, allowance = persistent(self.options.out, "-o"), self.options.max_rejects
        given = filter(None, [*sources.values(), self.options.reference])
        inputs = [place for source in given for place in (source.uri, source.texts)]
        settings, stamps = self.settings(), self.stamps()
        key = digest_of(settings, stamps, allowance)
        self.output = OutputDirectory(folder, inputs, self.command, key)
        self._target = _Target(self.output, settings, stamps, allowance)

    @abstractmethod
    def read(self, source: Source, builder: CorpusBuilder) -> StoredCorpus:
        """Read and check one source."""

    @abstractmethod
    def compute(self, corpora: Corpora) -> Result:
        """Compute what the work folder lacks, and return where the result is."""

    @staticmethod
    @abstractmethod
    def write(result: Result, options: JobOptions, folder: Uri) -> Written:
        """Write the result's files. This reads the whole result, so it runs as a task."""

    @abstractmethod
    def file_names(self) -> list[str]:
        """Return the files that `write` may write, whatever the input is."""

    @abstractmethod
    def stamps(self) -> Manifest:
        """Return the manifest's entries that change whenever a source's files do."""

    @abstractmethod
    def describe(self, corpora: Corpora) -> Manifest:
        """Return the command's own entries about what was read, with `input_fingerprint`."""

    @abstractmethod
    def notices(self, manifest: Manifest) -> list[Notice]:
        """Return the command's own warnings about a result."""

    def settings(self) -> Manifest:
        """Return the manifest's entries that decide the result, beside the sources."""
        scores = cache_key(self.session.predictor, self.options.runtime)
        return {"scores": scores, "form": self.options.form}

    def check(self, corpus: StoredCorpus) -> None:
        """Refuse a corpus before any work is spent on it."""

    def run(self) -> Manifest:
        """Publish the result unless it is there already, and return its manifest."""
        self.output.recover()
        if manifest := self._target.finished():
            log.info("Nothing to do: this model has been run on this input already")
            self.output.tidy()
            self.session.send_kept_results()
        else:
            rejects = [REJECTS] if self.options.max_rejects else []
            self.output.check([*self.file_names(), *rejects])
            with self.output.claimed():
                manifest = self._run_tracked()
        self._warn(manifest)
        return manifest

    def _run_tracked(self) -> Manifest:
        """A local job is tracked only if a tracking URI is named."""
        if self.options.local and not location.named(self.options.tracking_uri):
            return self._run_once()
        predictor = self.session.predictor
        name = f"{self.command} {predictor.task.name}/{predictor.model.settings.name}"
        run = self.session.start_run(self.command, name)
        manifest = self._run_once()
        run.params({key: manifest[key] for key in _PARAMETERS if key in manifest})
        metrics = {key: manifest[key] for key in _METRICS if manifest.get(key) is not None}
        computed = manifest["records"] - manifest.get("resumed", 0)
        run.metrics(metrics | {"records_per_second": computed / max(manifest["seconds"], 1e-3)})
        digest = manifest["input_fingerprint"]
        run.tags({"data": digest})
        run.dataset("scoring", self.options.source.uri, digest, manifest["input_records"])
        run.json(MANIFEST, manifest)
        return manifest

    def _run_once(self) -> Manifest:
        mapper = self.session.scorer.mapper  # A missing GPU is reported before any reading.
        try:
            return self._produce(mapper)
        except Exception:
            # The same job, submitted twice, has finished and cleared away what this one was using.
            if manifest := self._target.finished():
                return manifest
            raise

    def _produce(self, mapper: Mapper) -> Manifest:
        started, corpora = time.monotonic(), self._read_sources(mapper)
        rejects = [reject for corpus in corpora.values() for reject in corpus.rejects]
        records = sum(map(len, corpora.values()))
        description = {
            "raypan": __version__,
            "model": self.session.predictor.fingerprint(),
            "model_version": self.session.model_version,
            **{role: str(source.uri) for role, source in self.sources.items()},
            **self.describe(corpora),
            "input_records": records + len(rejects),
            "records": records,
            "rejects": len(rejects),
            **corpora["input"].read_report.for_manifest(),
        }
        for role in corpora.keys() - {"input"}:
            description[f"{role}_files"] = corpora[role].read_report.for_manifest()
        if manifest := self._target.reuse(description):
            return manifest
        write = partial(self.write, self.compute(corpora), self.options)
        description["seconds"] = time.monotonic() - started
        return call(mapper, self._target.publish, write, rejects, description)

    def _read_sources(self, mapper: Mapper) -> Corpora:
        """Keep each source as a prepared corpus, so that a job that resumes need not read it."""
        allowance = self.options.max_rejects
        key = self._target.stamps, allowance, self.kind
        folders = {role: self.output.work / "input" / digest_of(role, key) for role in self.sources}
        for stale in set(self.output.staged_inputs()) - set(folders.values()):
            stale.remove()
        corpora = {}
        try:
            for role, source in self.sources.items():
                corpus = self._read_source(source, CorpusBuilder(folders[role], mapper, allowance))
                if not len(corpus) + len(corpus.rejects):
                    raise UserError(f"{source.uri}: holds no {self.unit}")
                self.check(corpus)
                corpora[role], allowance = corpus, allowance - len(corpus.rejects)
        except UserError:
            for folder in folders.values():
                folder.remove()
            raise
        return corpora

    def _read_source(self, source: Source, builder: CorpusBuilder) -> StoredCorpus:
        for folder in source.uri, builder.folder:
            if (corpus := prepared_folder.find(folder, self.kind, False)) is not None:
                return corpus
        stamp, corpus = source.stamp(), self.read(source, builder)
        if source.stamp() != stamp:
            raise UserError(f"{source.uri}: changed while it was being read")
        prepared_folder.save(corpus, builder.folder, {"task": self.kind, "labelled": False})
        return corpus

    def _warn(self, manifest: Manifest) -> None:
        for role, source in self.sources.items():
            ReadReport.in_manifest(manifest.get(f"{role}_files", manifest)).warn(source.uri)
        notices = self.notices(manifest)
        if count := manifest["rejects"]:
            file = self.options.out / REJECTS
            notices.insert(0, JobCode.REJECTED(count=count, unit=self.unit, file=file))
        for notice in notices:
            log.warning(notice)


@dataclass(frozen=True)
class _Target:
    """The result that a job is to publish. Unlike the job, it can be sent to a task."""

    output: OutputDirectory
    settings: Manifest
    stamps: Manifest
    max_rejects: int

    def finished(self) -> Manifest | None:
        """Return the result's manifest, if it is published."""
        return self._published(self.stamps)

    def reuse(self, description: Manifest) -> Manifest | None:
        """Return the published manifest, if only the sources' files differ, and no record."""
        content = {key: description[key] for key in ("input_fingerprint", "rejects")}
        if not (manifest := self._published(content)):
            return None
        log.info("The input's content has not changed, so the result still holds")
        amended = manifest | description
        return manifest if amended == manifest else self.output.amend(amended | self.stamps)

    def publish(
        self, write: Callable[[Uri], Written], rejects: Sequence[Reject], description: Manifest
    ) -> Manifest:
        """Write a draft and move it into place, unless the same job has been faster."""
        if manifest := self.finished():
            return manifest
        started, draft = time.monotonic(), self.output.work / f"draft-{uuid.uuid4().hex[:12]}"
        try:
            files, figures = write(draft)
            if rejects:
                formats.write_rejects(rejects, draft / REJECTS)
                files.append(REJECTS)
            figures["seconds"] = round(description["seconds"] + time.monotonic() - started, 3)
            manifest = description | figures | self.settings | self.stamps
            return self.finished() or self.output.publish(draft, files, manifest)
        finally:
            draft.remove()

    def _published(self, entries: Manifest) -> Manifest | None:
        manifest = self.output.published(self.settings | entries)
        return manifest if manifest and manifest["rejects"] <= self.max_rejects else None
