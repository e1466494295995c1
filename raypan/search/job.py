"""`raypan search` and `raypan embed` as a restartable job."""

from raypan.core.text_vectors import embedder_of
from raypan.corpus import accounts, kept
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.reading.inventory import names_in
from raypan.corpus.records import Source
from raypan.scoring.restartable import Corpora, Manifest, RestartableJob, Written
from raypan.scoring.session import JobOptions, Session
from raypan.search import matches, results, searcher
from raypan.search.grouping import identity
from raypan.search.results import SearchResult
from raypan.search.searcher import Search, read_accounts, tables_of
from raypan.storage.uri import Uri
from raypan.utils.hashing import digest_of
from raypan.utils.notices import Notice

LEFT_OUT = "_left_out.jsonl"


class SearchJob(RestartableJob[SearchResult]):
    """Publishes matches, or without a `search` the input's vectors."""

    kind, unit = "accounts", "rows"

    def __init__(self, session: Session, search: Search | None) -> None:
        self.search, self.command = search, "search" if search else "embed"
        super().__init__(
            session, tables_of(session.options.source, search.known if search else None)
        )
        embedder_of(session.predictor)
        if search:
            matches.check_names(session.options.source.keep)
        else:
            kept.check_names(session.options.source.keep, results.VECTORS.names)
        accounts.check_columns(*self.sources.values())

    def read(self, source: Source, builder: CorpusBuilder) -> StoredCorpus:
        return read_accounts(source, builder)

    def compute(self, corpora: Corpora) -> SearchResult:
        scorer = self.session.scorer
        return searcher.run(scorer, corpora, self.search, scorer.folder(self.output.work))

    @staticmethod
    def write(result: SearchResult, options: JobOptions, folder: Uri) -> Written:
        file = folder / f"{result.name}.{options.form}"
        result.write(file)
        has_unused = result.write_left_out(folder / LEFT_OUT)
        return [file.name, LEFT_OUT] if has_unused else [file.name], result.figures

    def file_names(self) -> list[str]:
        kind = results.Matches if self.search else results.Vectors
        return [f"{kind.name}.{self.options.form}", LEFT_OUT]

    def settings(self) -> Manifest:
        settings = super().settings() | {"command": self.command}
        if self.search:
            settings |= {"top": self.search.top, "false_alarms": self.search.false_alarms}
        return settings

    def stamps(self) -> Manifest:
        sources = self.sources.items()
        return {"stamp": {role: digest_of(s.stamp(), names_in(s.uri)) for role, s in sources}}

    def describe(self, corpora: Corpora) -> Manifest:
        return {"input_fingerprint": digest_of([identity(c.fragments) for c in corpora.values()])}

    def notices(self, manifest: Manifest) -> list[Notice]:
        return results.notices(manifest, self.options.out / LEFT_OUT)
