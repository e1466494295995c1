"""All that a nightly search remembers. A ledger entry names the version that it leaves.

Each attempt at a batch writes into a folder of its own, so that a kill or a lost race changes
nothing. The files that the latest version does not name are removed afterwards.
"""

import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

import pyarrow as pa

from raypan.scoring.nightly.ledger import FOLDER, Ledger
from raypan.scoring.output import MODEL_WORK
from raypan.search import summaries
from raypan.search.accounts import NAMES
from raypan.search.summaries import KEPT
from raypan.search.watchlist import posts, review, segments
from raypan.search.watchlist.segments import Segment, SegmentedTable
from raypan.storage import ownership
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.pipeline import Mapper

TASK = "search"

_KEY = pa.field("account", pa.int64())
# `stale` counts the replaced posts that are still in the account's summary.
SEEN = pa.schema([_KEY, *NAMES, ("source", pa.string()), ("stale", pa.int64())])
SCORES = pa.schema([_KEY, ("best", pa.float64())])  # Of each account's first candidate.
_KNOWN = pa.schema([_KEY, *NAMES, ("texts_hash", pa.int64()), ("values_hash", pa.int64())])
_ACCOUNTS_IN_A_SEGMENT, _ROWS_IN_A_SEGMENT = 8192, 2**19
_VERSION = "version.json"
_OWN_FILE = re.compile(
    rf"(\d{{8}})-[0-9a-f]{{12}}/({segments.FILE}|{re.escape(_VERSION)}|{ownership.DRAFT})"
)


@dataclass(frozen=True)
class Facts:
    """What a state was made from, and which pages show it."""

    model: str | None = None  # Its `model_key`.
    model_version: str | None = None
    known_stamp: str | None = None
    known_dataset: Mapping[str, Any] = field(default_factory=dict)
    known_kept: str | None = None  # The types of the known accounts' kept columns.
    pages: Sequence[str] = ()


@dataclass(frozen=True)
class State:
    """One version of a watch list's tables."""

    facts: Facts
    accounts: SegmentedTable  # Those that the inbox has had.
    posts: SegmentedTable
    known: SegmentedTable
    known_posts: SegmentedTable
    pairs: SegmentedTable  # Those that were ever raised or cleared.
    matches: SegmentedTable  # The current ones.
    scores: SegmentedTable
    forgotten: SegmentedTable

    @classmethod
    def read(cls, ledger: Ledger) -> Self:
        """Return the latest version, which is empty where the ledger names none."""
        root, name = root_of(ledger.out), ledger.latest("state")
        stored = (root / name).existing().read_json() if name else {}
        large = [each.name for each in summaries.SCHEMA if "binary" in str(each.type)]

        def accounts(own: pa.Schema) -> SegmentedTable:
            schema = pa.schema([*own, *summaries.SCHEMA])
            return SegmentedTable(root, schema, _ACCOUNTS_IN_A_SEGMENT, large)

        rows = posts.SCHEMA, posts.SCHEMA, review.PAIRS, review.MATCHES, SCORES, posts.FORGOTTEN
        own, known, *others = (SegmentedTable(root, each, _ROWS_IN_A_SEGMENT) for each in rows)
        facts = Facts(**stored.get("facts", {}))
        empty = cls(facts, accounts(SEEN), own, accounts(_KNOWN), known, *others)
        return empty._with(
            {
                name: replace(table, segments=[Segment(**each) for each in stored.get(name, ())])
                for name, table in empty._tables().items()
            }
        )

    def write(self, folder: str, mapper: Mapper, most_dead: float = segments.MOST_DEAD) -> str:
        """Compact the tables and write this version. Return its name, for a ledger entry."""
        stored: dict[str, Any] = {"facts": asdict(self.facts)}
        for name, table in self._tables().items():
            stored[name] = list(map(asdict, table.compacted(folder, mapper, most_dead).segments))
        (self.accounts.root / folder / _VERSION).write_json(stored)
        return f"{folder}/{_VERSION}"

    def _tables(self) -> dict[str, SegmentedTable]:
        return {each.name: getattr(self, each.name) for each in fields(self)[1:]}

    def _with(self, tables: Mapping[str, Any]) -> Self:
        return replace(self, **tables)


def root_of(out: Uri) -> Uri:
    """Return the folder of a data set's state."""
    return out / FOLDER / "state"


def new_folder(ledger: Ledger) -> str:
    """Return a folder in the root for one attempt at the next batch."""
    return f"{ledger.batch:08}-{uuid.uuid4().hex[:12]}"


def tidy(ledger: Ledger) -> None:
    """Remove the earlier versions' files, and the vectors that an earlier release kept.

    A later version has only this one's files and those of later batches, so any run may do it.
    """
    if not (name := ledger.latest("state")):
        return
    root, vectors = root_of(ledger.out), ledger.out / FOLDER / "vectors"
    used = {name, *(f for table in State.read(ledger)._tables().values() for f in table.files())}
    found = filter(None, map(_OWN_FILE.fullmatch, root.listing(recursive=True)))
    ownership.remove(root, {each[0] for each in found if int(each[1]) < ledger.batch} - used)
    ownership.remove(vectors, ownership.named(vectors, MODEL_WORK))
    vectors.remove_if_empty()


def known_accounts(out: Uri) -> tuple[pa.Table, str] | None:
    """Return a nightly search's known accounts and its model's key, or None for another folder."""
    while (ledger := Ledger.read(out)).latest("task") == TASK:
        try:
            state = current_state(ledger)
            rows = state.known.read()
        except (OSError, UserError):
            if ledger.is_stale():  # A night has replaced this version meanwhile.
                continue
            raise
        kept = [name for name in rows.column_names if name.startswith(KEPT)]
        return rows.select([*NAMES.names, *summaries.SCHEMA.names, *kept]), state.facts.model or ""
    return None


def current_state(ledger: Ledger) -> State:
    """Return the latest state, and refuse a data set to which no night has given one yet."""
    if ledger.latest("state") is None:
        raise UserError(
            f"{ledger.out}: was written by an earlier raypan. Run its `raypan nightly` command"
            " once, which upgrades it even if nothing is new, and then try again"
        )
    return State.read(ledger)
