"""`raypan score` as a restartable job."""

from collections import Counter

import pyarrow as pa

from raypan.core.task import Task
from raypan.corpus import kept, prepared_folder
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.reading.inventory import names_in
from raypan.corpus.records import Source
from raypan.scoring import formats
from raypan.scoring.output import OutputDirectory
from raypan.scoring.restartable import Corpora, Manifest, RestartableJob, Written
from raypan.scoring.session import JobOptions, Session
from raypan.scoring.shards import Answers
from raypan.storage.uri import Uri
from raypan.utils.notices import JobCode, Notice
from raypan.utils.pipeline import call


def score(options: JobOptions) -> Manifest:
    """Run the job in a session of its own, and return its manifest."""
    with Session(options) as session:
        return ScoreJob(session).run()


class ScoreJob(RestartableJob[Answers]):
    """Publishes an answer for every record of the input."""

    command = "score"

    def __init__(self, session: Session) -> None:
        super().__init__(session, {"input": session.options.source})
        self.task = session.predictor.task
        self.kind, self.unit = self.task.name, self.task.unit
        kept.check_names(self.options.source.keep, self.task.answer_schema.names)

    def read(self, source: Source, builder: CorpusBuilder) -> StoredCorpus:
        return self.task.stage(source, builder, False)

    def check(self, corpus: StoredCorpus) -> None:
        source = self.options.source
        if source.keep and prepared_folder.manifest_at(source.uri):
            call(self.session.mapper, kept.check_prepared, source, corpus.fragments)
        if self.options.form == "pan":
            call(self.session.mapper, _check_pan_files, self.output, self.task, corpus)

    def compute(self, corpora: Corpora) -> Answers:
        corpus, keep = corpora["input"], self.options.source.keep
        answers = self.session.scorer.score_shards(corpus, self.output.work)
        if not keep:
            return answers
        found = call(self.session.mapper, kept.schema, corpus.fragments)
        kinds = dict(zip(found.names, found.types, strict=True))
        return answers.with_kept(pa.schema({name: kinds.get(name, pa.null()) for name in keep}))

    @staticmethod
    def write(result: Answers, options: JobOptions, folder: Uri) -> Written:
        counts = Counter(unjudged=0, doubted=0)
        tables = (table for _, table in result.read(counts))
        files = formats.write(
            result.task, tables, folder, options.form, options.source, result.kept
        )
        return files, {**counts, "resumed": result.resumed}

    def file_names(self) -> list[str]:
        return formats.names(self.task, self.options.form)

    def settings(self) -> Manifest:
        return super().settings() | {"keep": list(self.options.source.keep) or None}

    def stamps(self) -> Manifest:
        return {"stamp": self.options.source.stamp(), "names": names_in(self.options.source.uri)}

    def describe(self, corpora: Corpora) -> Manifest:
        texts = self.options.source.texts
        return {
            "task": self.task.name,
            "texts": texts and str(texts),
            "input_fingerprint": corpora["input"].fingerprint(),
        }

    def notices(self, manifest: Manifest) -> list[Notice]:
        found = []
        if count := manifest["unjudged"]:
            found.append(JobCode.NO_ANSWER(count=count, unit=self.unit))
        if count := manifest.get("doubted"):
            found.append(JobCode.DOUBTED(count=count))
        return found


def _check_pan_files(output: OutputDirectory, task: Task, corpus: StoredCorpus) -> None:
    output.check(task.pan_files(corpus))
