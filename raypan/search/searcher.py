"""From staged rows to matches: group, embed, pool, search. The mapper says where each step runs."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.records import Source
from raypan.corpus.store import Store
from raypan.scoring import embedding
from raypan.scoring.scorer import Scorer, reading, with_model
from raypan.search import passages
from raypan.search.accounts import Accounts, pool
from raypan.search.files import read_table
from raypan.search.grouping import Input
from raypan.search.index import Index
from raypan.search.matches import TOO_FEW, MatchWriter
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import Stage, call, prefetched

log = logging.getLogger(__name__)

MOST_CANDIDATES = 1000
_FILES_AT_ONCE = 4
_FEWEST_ALARMS = 1  # That the accounts at hand must be expected to raise, to show the rate.


@dataclass(frozen=True)
class Search:
    """What a user asks for. Without `known`, it is a search for duplicates within one table."""

    known: Source | None = None
    top: int = 10
    false_alarms: float = 0.05

    def __post_init__(self) -> None:
        if not isinstance(self.top, int) or not 1 <= self.top <= MOST_CANDIDATES:
            raise UserError(f"top must be from 1 to {MOST_CANDIDATES:,}, not {self.top!r}")
        if not isinstance(rate := self.false_alarms, float | int) or not 0 < rate < 1:
            raise UserError(f"false_alarms must be between 0 and 1, not {rate!r}")


@dataclass(frozen=True)
class Embedded:
    accounts: list[Accounts]  # For each input.
    vectors: Store  # Of their passages.
    count: int  # The passages that had no vector yet.


@dataclass(frozen=True)
class Matches:
    files: list[Uri]
    about: dict[str, Any]
    counts: Counter[str] = field(default_factory=Counter)

    def tables(self) -> Iterator[pa.Table]:
        """In the order of the new accounts. Reading them fills `counts`."""
        for table in prefetched(read_table, self.files, _FILES_AT_ONCE):
            first = table.filter(pc.equal(table["rank"], 1))
            flagged = table.filter(table["match"]).group_by(["source", "id"]).aggregate([])
            unjudged = first["candidate"].null_count
            withheld = len(table) - table["reason"].null_count - unjudged
            self.counts.update(flagged=len(flagged), unjudged=unjudged, withheld=withheld)
            yield table


@dataclass(frozen=True)
class Searcher:
    """`folder` is for this model's vectors. Those that it holds already are not made again."""

    scorer: Scorer
    folder: Uri
    gpu: bool | None = None  # For the search itself, whatever the model runs on.

    def embed(self, inputs: Sequence[Input], texts: Store) -> Embedded:
        scorer, folder = self.scorer, self.folder / "passages"
        accounts, earlier, batches = call(scorer.mapper, passages.plan, inputs, texts, folder)
        count = sum(map(len, batches))
        if len(earlier.keys):
            log.info(f"{len(earlier.keys):,} texts have a vector already, and {count:,} need one")
        predictor = scorer.expecting(len(texts.keys))
        written = scorer.map(
            "Embedded texts",
            batches,
            reading(passages.read_passages, texts),
            Stage(partial(passages.encode, predictor.without_weights())),
            with_model(passages.embed, predictor),
            Stage(partial(embedding.write_vectors, folder)),
        )
        vectors = Store.union([earlier, *written])
        present = {each.folder / name for each in accounts for name in each.folder.files()}
        missing = [one for each in accounts for one in each.with_sample if one.file not in present]
        list(scorer.mapper(missing, reading(pool, vectors)))
        return Embedded(accounts, vectors, count)

    def search(
        self, new: Accounts, known: Accounts, vectors: Store, search: Search, work: Uri
    ) -> Matches:
        """`work` is for this model's unfinished searches."""
        mapper, folder = self.scorer.mapper, work / digest_of(new.folder.name, known.folder.name)
        found = Index(new, known, folder, mapper, self.gpu).search(search.top, search.false_alarms)
        stem = digest_of(search.top, found.threshold)
        files = [folder / f"matches/{stem}-{n}.parquet" for n in range(len(found.strips))]
        present = set((folder / "matches").files())
        items = [
            each for each in zip(found.strips, files, strict=True) if each[1].name not in present
        ]
        writer = MatchWriter(new, known, vectors, search.top, found.threshold)
        list(mapper(items, Stage(writer.write_matches)))
        about = {"accounts": new.count, "known_accounts": known.count, "top": search.top}
        rate = {"false_alarms": search.false_alarms, "threshold": found.threshold}
        return Matches(files, about | rate | {"evidence": found.evidence})


def left_out(accounts: Accounts, table: str) -> Iterator[dict[str, str]]:
    """Each row whose text the model could not use."""
    read = partial(read_table, columns=["id", "left_out"])
    for details in prefetched(read, (each.details for each in accounts.shards), _FILES_AT_ONCE):
        for each in details.filter(
            pc.list_value_length(details["left_out"]).cast(pa.bool_())
        ).to_pylist():
            yield from ({"table": table, "account": each["id"]} | row for row in each["left_out"])


def warnings(about: dict[str, Any], left: object) -> list[str]:
    """`about` is a manifest, or a night's figures. `left` is where the unused texts are listed."""
    found = []
    if count := about.get("left_out"):
        found.append(f"the model could not use {count:,} of the texts: see {left}")
    if count := about.get("unjudged"):
        lack = 'got no candidate: see "reason"' if "top" in about else "got no vector"
        found.append(f"{count:,} of the accounts {lack}")
    if about.get("threshold", 0) is None:
        return [*found, f"candidates are ranked, but none is called a match: {TOO_FEW}"]
    if count := about.get("withheld"):
        found.append(
            f"{count:,} of the pairs are above the threshold and are not called a match, because"
            ' they share passages or are unlike the model\'s texts: see "reason"'
        )
    if "top" in about and about["evidence"] * about["false_alarms"] < _FEWEST_ALARMS:
        found.append(
            f"{about['evidence']:,} accounts are too few to show a rate of"
            f" {about['false_alarms']:g}, so the threshold is an extrapolation"
        )
    return found
