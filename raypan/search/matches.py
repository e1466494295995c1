"""From candidates to rows of matches. A pair that looks alike for a wrong reason is no match."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core import guards
from raypan.corpus.records import flat
from raypan.corpus.store import Store
from raypan.scoring.work_files import read_table, write_table
from raypan.search.accounts import Accounts, stored_rows
from raypan.search.normalisation import FEWEST_ACCOUNTS
from raypan.search.tiles import Strip
from raypan.storage.uri import Uri
from raypan.text.passages import overlaps

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "rank": pa.int64(),
        "candidate": pa.string(),
        "score": pa.float64(),
        "match": pa.bool_(),
        "reason": pa.string(),
    }
)
TOO_FEW = f"a threshold takes at least {FEWEST_ACCOUNTS} different accounts, known and new together"
UNLIKE = "both accounts are far from the model's kind of text, which alone makes them look alike"

_FAR, _FAR_AMONG_THESE = 2.0, 3  # From the model's domain; and in medians of the known accounts.


@dataclass(frozen=True)
class MatchWriter:
    """Turns a strip's best candidates into rows, and says why a high score is no match."""

    new: Accounts
    known: Accounts
    vectors: Store
    top: int
    threshold: float | None

    def write_matches(self, item: tuple[Strip, Uri]) -> None:
        """Write `SCHEMA`'s columns and `source`. An account without candidates gets one row."""
        strip, file = item
        queries, best, _ = strip.best()
        rows, ranks = np.nonzero(np.isfinite(best.scores[:, : self.top]))
        scores = best.scores[rows, ranks].astype(np.float64).round(4)
        first = strip.queries[0].start
        own = self.new.details(np.arange(len(strip)) + first, None)
        numbers, places = np.unique(best.numbers[rows, ranks], return_inverse=True)
        others = self.known.details(numbers, ["id", "passages", "distance"])
        pairs = np.stack([queries[rows] - first, places], 1)
        is_high = scores > (-np.inf if self.threshold is None else self.threshold)
        reasons = np.full(len(pairs), None)
        reasons[is_high] = self._reasons(own, others, pairs[is_high])
        columns = {
            "rank": ranks + 1,
            "candidate": others["id"].take(places),
            "score": scores,
            "match": is_high & ~reasons.astype(bool),
            "reason": pa.array(reasons, pa.string()),
            "place": pairs[:, 0],
        }
        lone = np.setdiff1d(np.arange(len(own)), pairs[:, 0]).tolist()
        without = [{"rank": 1, "match": False, "reason": _lack(own, n), "place": n} for n in lone]
        table = pa.table(columns)
        table = pa.concat_tables([table, pa.Table.from_pylist(without, table.schema)])
        table = table.sort_by("place")
        for name in "id", "source":
            table = table.append_column(name, own[name].take(table["place"]))
        write_table(file, table.select([*SCHEMA.names, "source"]))

    def _reasons(self, own: pa.Table, others: pa.Table, pairs: np.ndarray) -> list[str | None]:
        """Why each pair of a row of `own` and one of `others` is no match, whatever its score."""
        if not len(pairs):
            return []
        sides = [table.select(["passages", "distance"]) for table in (own, others)]
        used, places = np.unique(pairs + np.array([0, len(own)]), return_inverse=True)
        accounts, pairs = pa.concat_tables(sides).take(used), places.reshape(-1, 2)
        shared = overlaps(self._sketches(accounts), pairs)
        are_far = accounts["distance"].to_numpy()[pairs].min(1) > self._far()
        otherwise = TOO_FEW if self.threshold is None else None
        return [
            f"the accounts share passages, about {share:.0%} of the smaller one's text"
            if share > guards.MOST_SHARED
            else otherwise or (UNLIKE if is_far else None)
            for share, is_far in zip(shared, are_far, strict=True)
        ]

    def _sketches(self, accounts: pa.Table) -> Sequence[np.ndarray]:
        """A passage's key is in the sketch too, so that a copy shows however short it is."""
        keys, owners = flat(accounts, "passages"), pc.list_parent_indices(accounts["passages"])
        parts: list[list[np.ndarray]] = [[] for _ in range(len(accounts))]
        for place, row in stored_rows(self.vectors, keys, "fault", "sketch"):
            if not row["fault"]:
                own = np.frombuffer(row["sketch"], np.uint64), keys[[place]].astype(np.uint64)
                parts[owners[place].as_py()] += own
        return [np.unique(np.concatenate(each)) for each in parts]

    def _far(self) -> float:
        """Where all accounts are unfamiliar to the model, normalisation has allowed for that."""
        sample = read_table(self.known.sample.details, ["distance", "is_judged"])
        usual = np.median(sample["distance"].filter(sample["is_judged"]).to_numpy())
        return max(_FAR, _FAR_AMONG_THESE * float(usual))


def _lack(accounts: pa.Table, place: int) -> str:
    if accounts["is_judged"][place].as_py():
        return "there is no other account to compare it with"
    first = accounts["left_out"][place][0].as_py()
    return f"the model can use none of its texts: row {first['id']!r} {first['reason']}"
