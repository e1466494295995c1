"""`raypan search` and `raypan embed` as jobs: their model, their cluster and their MLflow run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from raypan.cluster.mappers import open_mapper
from raypan.core.predictor import Predictor
from raypan.corpus.reading.inventory import ReadReport, names_in
from raypan.reports import matches_view
from raypan.scoring import job as scoring
from raypan.scoring.bulk import Manifest
from raypan.scoring.job import ScoringJob
from raypan.scoring.output import MANIFEST, REJECTS, OutputDirectory
from raypan.scoring.scorer import key_of_scores
from raypan.search.bulk import LEFT_OUT, BulkSearch, Format
from raypan.search.passages import embedder_of
from raypan.search.searcher import Search, Searcher, warnings
from raypan.storage.locations import persistent
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import call

log = logging.getLogger(__name__)

_FIGURES = """input_records records rejects left_out embedded accounts known_accounts unjudged
withheld flagged threshold seconds"""


def plan(
    job: ScoringJob, search: Search | None, form: Format, predictor: Predictor, model: str
) -> BulkSearch:
    """A table that is searched against itself is searched for duplicates."""
    embedder_of(predictor)
    sources, reference = {"input": job.source}, job.reference.uri if job.reference else None
    if search and search.known and search.known.uri.real != job.source.uri.real:
        sources["known"], known = search.known, search.known.uri
        if known.holds(job.source.uri) or job.source.uri.holds(known):
            raise UserError(f"{known}: the known accounts must be kept apart from {job.source.uri}")
    inputs = *(each.uri for each in sources.values()), reference
    output = OutputDirectory(persistent(job.out, "-o"), inputs, "search" if search else "embed")
    stamps = {role: digest_of(each.stamp(), names_in(each.uri)) for role, each in sources.items()}
    scores = key_of_scores(predictor, job.runtime)
    output = replace(output, key=digest_of(scores, stamps, search, form, job.max_rejects))
    return BulkSearch(sources, stamps, search, output, form, job.max_rejects, model, scores)


def run(job: ScoringJob, search: Search | None, form: Format = "parquet") -> Manifest:
    """Publishes matches, or without a `search` vectors, and returns the manifest."""
    predictor, model = scoring.load(job)
    bulk = plan(job, search, form, predictor, model)
    bulk.output.recover()
    if manifest := bulk.finished():
        log.info("Nothing to do: this model has been run on this input already")
        bulk.output.tidy()
        scoring.send_what_mlflow_missed(job)
    else:
        bulk.output.check([bulk.file, LEFT_OUT, *[REJECTS] * (job.max_rejects > 0)])
        manifest = _run(job, predictor, bulk)
    for role, source in bulk.sources.items():
        listed = manifest["known_files"] if role == "known" else manifest
        ReadReport.in_manifest(listed).warn(source.uri)
    if manifest["rejects"]:
        log.warning(f"{manifest['rejects']:,} rows were rejected: see {job.out / REJECTS}")
    for warning in warnings(manifest, job.out / LEFT_OUT):
        log.warning(warning)
    return manifest


def review_page(job: ScoringJob, search: Search, manifest: Manifest) -> str:
    """Of published matches. They hold no text, so the tables are read once more."""
    known = search.known if "known" in manifest else job.source
    assert known
    with open_mapper(job.local, None, job.wait_seconds) as mapper, job.out.scratch() as scratch:
        staged = matches_view.stage(job.source, known, scratch, mapper)
        return call(
            mapper, matches_view.render_page, job.out / manifest["files"][0], manifest, *staged
        )


@contextmanager
def open_searcher(job: ScoringJob, predictor: Predictor, bulk: BulkSearch) -> Iterator[Searcher]:
    with scoring.open_scorer(job, predictor) as scorer:
        yield Searcher(scorer, scorer.folder(bulk.output.work), job.runtime.gpu)


def _run(job: ScoringJob, predictor: Predictor, bulk: BulkSearch) -> Manifest:
    with scoring.tracked(job, bulk.output.command, predictor, bulk.model_version) as tracked:
        with open_searcher(job, predictor, bulk) as searcher:
            manifest = bulk.run(searcher)
        if tracked:
            tracked.params(
                {k: manifest[k] for k in ("known", "top", "false_alarms") if k in manifest}
            )
            tracked.metrics(
                {k: manifest[k] for k in _FIGURES.split() if manifest.get(k) is not None}
            )
            scoring.log_input(tracked, job, manifest)
            tracked.json(MANIFEST, manifest)
    return manifest
