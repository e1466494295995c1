"""A night that searches: the accounts with new posts, and those that a new known one may match."""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from raypan import documents
from raypan.core.text_vectors import embedder_of
from raypan.corpus import accounts
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment
from raypan.corpus.reading.inventory import NotRead, names_in
from raypan.corpus.records import Source
from raypan.scoring import formats
from raypan.scoring.nightly import arrivals, kept_columns
from raypan.scoring.nightly.arrivals import Arrival
from raypan.scoring.nightly.batch import Batch, Outcome
from raypan.scoring.nightly.job import NightlyJob
from raypan.scoring.nightly.ledger import Entry, History, Ledger
from raypan.scoring.session import Session
from raypan.search import embedding, matches, results, summaries
from raypan.search.accounts import Accounts
from raypan.search.results import Matches
from raypan.search.searcher import Search, find_matches, read_accounts
from raypan.search.watchlist import intake, known, posts, review, state, upgrade
from raypan.search.watchlist.intake import Intake, Plan
from raypan.search.watchlist.notices import WatchCode
from raypan.search.watchlist.page import NewMatches
from raypan.search.watchlist.publishing import Publisher
from raypan.search.watchlist.recall import Recall
from raypan.search.watchlist.state import State
from raypan.storage import ownership
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.notices import Notice, counted

log = logging.getLogger(__name__)

_LEFT_OUT = "_left_out"

T = TypeVar("T")


@dataclass(frozen=True)
class Watch:
    """The options that only a nightly search has."""

    cleared: Source | None = None
    page: Uri | None = None  # It is recorded, so that `forget` finds it.
    rebuilds: bool = False


class NightlySearch(NightlyJob):
    """Keeps a watch list: the known accounts, those that the inbox has had, and their matches."""

    def __init__(self, session: Session, search: Search, watch: Watch) -> None:
        super().__init__(session)
        assert search.known
        self.search, self.known, self.watch = search, search.known, watch
        self.task_name, self.unit = state.TASK, "texts"
        self.layout = _WithMailboxes(self.layout)
        self.lists.append(_LEFT_OUT)
        self.places["known"] = known = self.known.uri
        self.params = {"top": search.top, "false_alarms": search.false_alarms, "known": known}
        embedder_of(session.predictor)
        matches.check_names(self.options.source.keep)
        inbox, out = self.options.source.uri, self.options.out
        for other in inbox, out:
            if other.holds(known) or known.holds(other):
                raise UserError(f"{known}: the known accounts must be kept apart from {other}")
        for own, what in (watch.page, "--html"), (watch.cleared and watch.cleared.uri, "--cleared"):
            if own and (inbox.holds(own) or known.holds(own)):
                raise UserError(f"{what} {own}: must be outside the inbox and the known accounts")
        if watch.page and out.holds(watch.page) and not _is_ignored(watch.page, out):
            log.warning(WatchCode.PAGE_INSIDE(page=watch.page, out=out))
        ownership.check_folder(state.root_of(out))
        self.cleared = review.read_cleared(watch.cleared) if watch.cleared else []

    def columns(self) -> list[str]:
        return [*review.MATCHES.names, "_segment", "_row"]

    def prepare(self, ledger: Ledger, outcome: Outcome) -> bool:
        if ledger.latest("state") is None and not ledger.is_stale():
            ownership.check(ledger.out, [review.CURRENT], ())
        state.tidy(ledger)
        self.state = State.read(ledger)
        self.known_stamp = digest_of(self.known.stamp(), names_in(self.known.uri))
        self.uncleared = review.uncleared(self.state.pairs, self.cleared)
        facts, page = self.state.facts, self.watch.page
        if facts.known_dataset:
            outcome.datasets["known"] = dict(facts.known_dataset)
        reasons = (
            self.known_stamp != facts.known_stamp,
            self.uncleared,
            self.watch.rebuilds,
            page and str(page) not in facts.pages,
            not (ledger.out / review.CURRENT).exists(),
        )
        self.is_due = bool(ledger.entries) and any(reasons)
        return self.is_due

    def new_batch(self, ledger: Ledger, history: History, scratch: Uri, outcome: Outcome) -> Batch:
        keeps = bool(self.options.source.keep)
        return _SearchBatch(ledger, history, self.session.scorer, scratch, outcome, keeps, self)

    def new_matches(self, day: str, show: Callable[[NewMatches], T]) -> T:
        """Return what `show` makes of the matches that were first raised on this day."""
        while True:
            ledger, inbox = Ledger.read(self.options.out), self.options.source
            try:
                with ledger.work.scratch() as scratch:
                    builder = CorpusBuilder(scratch, self.session.mapper)
                    shown = show(NewMatches(ledger, day, self.layout, inbox, self.known, builder))
                if not ledger.is_stale():  # Or `forget` may have removed one of the accounts.
                    return shown
            except (OSError, UserError):
                if not ledger.is_stale():
                    raise

    def notices(self, outcome: Outcome) -> list[Notice]:
        figures = outcome.search
        if not figures.get("accounts"):
            figures = {"left_out": figures.get("left_out")}
        return results.notices(figures, self.options.out / _LEFT_OUT)


def _is_ignored(file: Uri, out: Uri) -> bool:
    inside = file.real.path[len(out.real.path) :]
    return "/_" in inside or "/." in inside


@dataclass(frozen=True)
class _WithMailboxes:
    """The layout of an inbox that may hold mailboxes beside its tables."""

    tables: arrivals.Layout

    def group_inputs(self, files: Sequence[str]) -> dict[str, list[str]]:
        mailboxes = {name: [name] for name in files if documents.is_mailbox(name)}
        return self.tables.group_inputs(files) | mailboxes

    def why_ignored(self, name: str) -> NotRead:
        return self.tables.why_ignored(name)


@dataclass
class _SearchBatch(Batch):
    """Each step leaves the next version of `state`, which counts only once it is committed."""

    job: NightlySearch

    def __post_init__(self) -> None:
        super().__post_init__()
        self.state, self.folder = self.job.state, state.new_folder(self.ledger)
        self.work, self.mapper = self.scorer.folder(self.ledger.work), self.scorer.mapper
        self.model = summaries.model_key(self.scorer.predictor)
        self.upgrades = bool(self.ledger.entries) and self.state.facts.model is None
        self.rebuilds = self.job.watch.rebuilds or self.state.facts.model != self.model
        self.known_kept = kept_columns.stored(self.state.facts.known_kept)
        self.embedded: list[tuple[str, Accounts]] = []  # Each after its table's role.
        self.counts = Counter[str]()
        self.plan: Plan | None = None

    def read(self, source: Source) -> StoredCorpus:
        return accounts.build(source, self.builder)

    def take(self, arrived: Sequence[Arrival], allowance: int) -> None:
        with self.builder.deferring():
            read = self._without_clashes(self.read_all(arrived, allowance), allowance)
        if not (read or self.job.is_due):
            return
        self._check_kept([arrival.source for arrival, _ in read])
        names = [self.history.source_of(arrival.name) for arrival, _ in read]
        fragments = self._read_again(self.history.inputs.keys() - names) if self.rebuilds else {}
        for name, (_, corpus) in zip(names, read, strict=True):
            fragments |= dict.fromkeys(corpus.fragments, name)
        self.widen_kept(list(fragments))
        inputs = self.history.inputs
        earlier = {each["fingerprint"] for each in inputs.values()}
        copies = [n for n, (_, c) in zip(names, read, strict=True) if c.fingerprint() in earlier]
        answered = [self.ledger.seen / each["seen"] for each in inputs.values() if self.upgrades]
        given = fragments, copies, self.kept, self.rebuilds, answered
        planned = Intake(self.state, self.folder, self.work, *given).plan
        plan = self.builder.call(planned, self.builder.store, None)
        if isinstance(plan, set):
            older = list(self._read_again(plan))
            plan = self.builder.call(planned, self.builder.store, older)
        assert isinstance(plan, Plan)
        self._check_loss(plan, set(fragments.values()))
        for name, (arrival, corpus) in zip(names, read, strict=True):
            fresh = plan.records[name]
            self.record(arrival, corpus, {"records": fresh, "unchanged": len(corpus) - fresh})
        self.plan, self.counts = plan, plan.counts

    def publish(self, header: Entry) -> bool:
        if not (plan := self.plan):
            return super().publish(header)
        ledger, day = self.ledger, header["date"]
        changes = self._update_known()
        self._update_accounts(plan)
        if self.upgrades:
            self.state = self.builder.call(upgrade.with_published, self.state, ledger, self.folder)
        new_known = known.NO_NAMES if self.upgrades or not changes else changes.new
        outdated = self._withdraw(plan, changes)
        searches = self._search(plan, new_known, outdated)
        schema = review.schema_of(self.kept, self.known_kept)
        origin = {"model": printable(header["model_version"]), "batch": ledger.batch}
        given = schema, origin, date.fromisoformat(day), new_known, outdated
        write, drafts = Publisher(self.state, self.folder, *given).write, dict[str, Uri]()
        self.state, figures = self.builder.call(write, searches, self.drafts / "answers")
        if figures["accounts"]:
            ledger.publish_schema(schema)
            drafts[ledger.answers_name(day)] = self.drafts / "answers"
        if left_out := self.builder.call(_write_left_out, self.embedded, self.drafts / "unused"):
            drafts[ledger.list_name(_LEFT_OUT, day)] = self.drafts / "unused"
        self._report(searches, figures | {"left_out": left_out, "new_known": len(new_known)})
        return self._commit(header, drafts, schema)

    @cached_property
    def _earlier(self) -> dict[str, Arrival]:
        """The inputs in the inbox that an earlier night has read, in the order of those nights."""
        inbox, history = self.job.options.source, self.history
        every = arrivals.present(self.job.layout, inbox, self.ledger.out)
        found = {history.source_of(each.name): each for each in every}
        unready = {*self.outcome.waiting, *self.outcome.failed}
        return {n: found[n] for n in history.inputs if n in found and found[n].name not in unready}

    def _read_again(self, names: Collection[str]) -> dict[Fragment, str]:
        """Read those of these earlier inputs that are still there. Their rejects are listed."""
        self.builder.allowance, fragments = sys.maxsize, dict[Fragment, str]()
        with self.builder.deferring():
            for name in (each for each in self._earlier if each in names):
                log.info(f"{name}: reading it again, to embed earlier accounts anew")
                fragments |= dict.fromkeys(self.read(self._earlier[name].source).fragments, name)
        return fragments

    def _without_clashes(
        self, read: list[tuple[Arrival, StoredCorpus]], allowance: int
    ) -> list[tuple[Arrival, StoredCorpus]]:
        """Check the rows without an author against the authors of all nights."""
        fragments, checked = [each for _, corpus in read for each in corpus.fragments], []
        authors = self.builder.call(_clashing, self.state, fragments) if read else set()
        self.builder.allowance = allowance
        for arrival, corpus in read:
            try:
                checked.append((arrival, accounts.without_clashes(corpus, authors, self.builder)))
            except UserError as error:
                self.fail(arrival, error)
        return checked

    def _check_kept(self, sources: Sequence[Source]) -> None:
        """A column that neither side has had yet must be in tonight's tables or the known ones."""
        had = {*self.kept.names, *self.known_kept.names}
        keep = {name: own for name, own in self.job.known.keep.items() if name not in had}
        if keep and sources:
            every = (replace(each, keep=keep) for each in (*sources, self.job.known))
            accounts.check_columns(*every)

    def _check_loss(self, plan: Plan, tables: Collection[str]) -> None:
        """Another model cannot use the stored summaries, and may have been named by mistake."""
        gone = [name for name in self.history.inputs if name not in tables]
        if self.upgrades and gone:
            self.outcome.warnings.append(WatchCode.NOT_UPGRADED(count=len(gone), name=gone[0]))
        if self.rebuilds and plan.counts["lost"] and not self.job.watch.rebuilds:
            raise UserError(
                f"{self.ledger.out}: was made with the model {self.state.facts.model_version}."
                " Another must embed its accounts again, and the inbox no longer has"
                f" {counted(plan.counts['lost'], 'post')} of theirs",
                "Put their tables back, use that model, or give --rebuild to drop those posts",
            )

    def _update_known(self) -> known.Changes | None:
        job, before = self.job, self.state
        if not self.rebuilds and job.known_stamp == before.facts.known_stamp:
            return None
        self.builder.allowance, stamp = job.options.max_rejects, job.known.stamp()
        corpus = read_accounts(job.known, self.builder)
        if job.known.stamp() != stamp:
            raise UserError(f"{job.known.uri}: changed while it was being read")
        corpus.read_report.warn(job.known.uri)
        self.rejects += corpus.rejects
        if job.known.keep:
            call = self.builder.call
            self.known_kept = call(kept_columns.widened, self.known_kept, corpus.fragments)
        given = corpus.fragments, corpus.store, self.known_kept, self.folder, self.work
        changes = self.builder.call(known.changes, before, *given, self.rebuilds)
        new = self._embed("known", [changes.embedded])
        table = intake.stored(before.known, changes.replaced, new, self.folder, self.mapper)
        uri, fingerprint = str(job.known.uri), corpus.fingerprint()
        described = {"uri": uri, "fingerprint": fingerprint, "rows": len(corpus)}
        self.outcome.datasets["known"] = described
        facts = replace(before.facts, known_stamp=job.known_stamp, known_dataset=described)
        facts = replace(facts, known_kept=kept_columns.as_text(self.known_kept))
        self.state = replace(before, facts=facts, known=table, known_posts=changes.posts)
        self.counts["forgotten"] += changes.forgotten
        return changes

    def _update_accounts(self, plan: Plan) -> None:
        before = self.state.accounts
        new = self._embed("input", [plan.changed, plan.others])
        table = intake.stored(before, plan.replaced, new, self.folder, self.mapper)
        scores = self.state.scores.changed(self.state.scores.having("account", plan.emptied))
        self.state = replace(self.state, accounts=table, posts=plan.posts, scores=scores)

    def _embed(self, role: str, planned: Sequence[Accounts | None]) -> list[Accounts]:
        earlier = partial(intake.earlier_summaries, self.state.accounts)
        for each in (found := [each for each in planned if each]):
            given = self.builder.store, True, earlier if role == "input" else None
            self.counts["embedded"] += embedding.embed_shards(self.scorer, each, *given)
            self.embedded.append((role, each))
        return found

    def _withdraw(self, plan: Plan, changes: known.Changes | None) -> np.ndarray:
        """End the matches that are cleared or have lost an account. Return whom to search anew."""
        pairs, current = self.state.pairs, self.state.matches
        uncleared = (
            review.uncleared(pairs, self.job.cleared) if self.upgrades else self.job.uncleared
        )
        if unknown := [each for each, was_raised in uncleared.items() if not was_raised]:
            assert self.job.watch.cleared
            about = {"file": self.job.watch.cleared.uri, **unknown[0]._asdict()}
            self.outcome.warnings.append(WatchCode.NEVER_RAISED(count=len(unknown), **about))
        keys = np.array([a ^ b for each in uncleared for a, b in each.sides()], np.int64)
        ended = [
            review.among(current, keys),
            current.having("_candidate", changes.gone if changes else ()),
            current.having("_name", np.array(plan.emptied, np.int64) >> 1),
        ]
        for rows in ended:
            current = current.changed(rows)
        if changes and not self.rebuilds:
            ended.append(current.having("_candidate", posts.names_of(changes.replaced["account"])))
        pairs = review.with_cleared(pairs, uncleared, self.folder)
        self.state = replace(self.state, pairs=pairs, matches=current)
        return np.concatenate([each["_name"].to_numpy() for each in ended])

    def _search(
        self, plan: Plan, new_known: np.ndarray, outdated: np.ndarray
    ) -> list[tuple[Matches, bool]]:
        """Search for the changed accounts by themselves, so that they score as in `search`."""
        recalls = not self.rebuilds and (len(new_known) or len(outdated))
        if not (plan.changed or plan.others or recalls):
            return []
        given = self.state.known, self.known_kept, self.scratch / "known"
        candidates, others = self.builder.call(known.searchable, *given), plan.others
        if recalls:
            threshold = (self.ledger.latest("search") or {}).get("threshold")
            recall = Recall(self.state, candidates, new_known, threshold, self.scratch / "recall")
            others = recall.accounts(self.mapper, outdated, plan.changed, self.kept)
        searches, gpu = list[tuple[Matches, bool]](), self.job.options.runtime.gpu
        for each, is_new in (plan.changed, True), (others, False):
            if each and each.count:
                work = self.scratch / f"search-{len(searches)}"
                found = find_matches(self.mapper, each, candidates, self.job.search, work, gpu)
                searches.append((found, is_new))
        return searches

    def _report(self, searches: Sequence[tuple[Matches, bool]], figures: dict[str, Any]) -> None:
        search, counts, warnings = self.job.search, self.counts, self.outcome.warnings
        latest = searches[0][0].figures if searches else self.ledger.latest("search") or {}
        self.outcome.search = {
            **figures,
            **{key: counts[key] for key in ("embedded", "edited", "forgotten")},
            "known_accounts": len(self.state.known),
            "seen_accounts": len(self.state.accounts),
            "current": len(self.state.matches),
            "top": search.top,
            "false_alarms": search.false_alarms,
            "threshold": latest.get("threshold"),
            "evidence": latest.get("evidence", 0),
        }
        for each, is_new in searches:
            if not is_new:
                self.outcome.search["earlier_threshold"] = each.figures["threshold"]
        if counts["restarted"]:
            warnings.append(WatchCode.RESTARTED(count=counts["restarted"], posts=counts["lost"]))
        for key, code in ("stale", WatchCode.STALE), ("forgotten", WatchCode.FORGOTTEN):
            warnings += [code(count=counts[key])] if counts[key] else []

    def _commit(self, header: Entry, drafts: dict[str, Uri], schema: pa.Schema) -> bool:
        facts, page = self.state.facts, self.job.watch.page
        pages = list(dict.fromkeys([*facts.pages, *([str(page)] if page else [])]))
        facts = replace(facts, model=self.model, model_version=header["model_version"], pages=pages)
        current = {review.CURRENT: self.drafts / "current"}
        self.builder.call(review.write_current, self.state.matches, schema, *current.values())
        self.rejects = posts.unnamed(self.rejects, self.state.forgotten)
        version = replace(self.state, facts=facts).write(self.folder, self.mapper)
        if is_first := self.commit({**header, "state": version}, drafts, current):
            with suppress(OSError, UserError):  # A later run may be at work there already.
                state.tidy(Ledger.read(self.ledger.out))
        return is_first


def _clashing(held: State, fragments: Sequence[Fragment]) -> set[str]:
    """Return the authors, of tonight or of before, after which a row without one is named."""
    names = {row.id for row in posts.rows_of(dict.fromkeys(fragments, "")) if not row.author}
    keys = (posts.account_key(posts.name_key(name), True) for name in names)
    earlier = held.accounts.having("account", keys)["id"].to_pylist()
    return names & {*earlier, *accounts.authors_in(fragments)} if names else set()


def _write_left_out(embedded: Sequence[tuple[str, Accounts]], file: Uri) -> int:
    tables = ((role, t) for role, each in embedded for t in each.tables(["id", "left_out"]))
    if rows := [row for role, table in tables for row in results.left_out(role, table)]:
        formats.write_lines(iter(rows), file)
    return len(rows)
