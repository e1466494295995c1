"""From candidates to rows of matches. A pair that looks alike for a wrong reason is no match."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.core import guards
from raypan.corpus import kept
from raypan.search import summaries
from raypan.search.nearest import Candidates
from raypan.search.normalisation import FEWEST_ACCOUNTS
from raypan.search.summaries import KEPT
from raypan.search.threshold import Threshold
from raypan.utils.errors import UserError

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
CANDIDATE = "candidate_"  # Before the name of a known account's kept column.
TOO_FEW = f"a threshold takes at least {FEWEST_ACCOUNTS} different accounts, known and new together"
UNLIKE = "both accounts are far from the model's kind of text, which alone makes them look alike"

_FAR, _FAR_AMONG_THESE = 2.0, 3  # From the model's domain; and in medians of the known accounts.


@dataclass(frozen=True)
class Judge:
    """Turns the best candidates into rows, and says why a high score is no match."""

    top: int
    threshold: float | None
    far: float

    def matches(
        self, own: pa.Table, start: int, found: Candidates, take: Callable[[np.ndarray], pa.Table]
    ) -> pa.Table:
        """Return rows for these new accounts, numbered from `start`. `take` reads known ones.

        Beside `SCHEMA` and the kept columns, a row has both accounts' numbers, and whether the
        new one `is_known` too. An account without candidates gets one row.
        """
        rows, ranks = np.nonzero(np.isfinite(found.best.scores[:, : self.top]))
        scores = found.best.scores[rows, ranks].astype(np.float64).round(4)
        numbers, theirs = np.unique(found.best.numbers[rows, ranks], return_inverse=True)
        others, places = take(numbers), found.queries[rows] - start
        is_high = scores > (-np.inf if self.threshold is None else self.threshold)
        reasons = np.full(len(rows), None)
        reasons[is_high] = self._reasons(own, places[is_high], others, theirs[is_high])
        columns = {
            "rank": ranks + 1,
            "score": scores,
            "match": is_high & ~reasons.astype(bool),
            "reason": pa.array(reasons, pa.string()),
            "place": places,
            "theirs": theirs,
        }
        lone = np.setdiff1d(np.arange(len(own)), places)
        without = [
            {"rank": 1, "match": False, "reason": _lack(row), "place": place}
            for place, row in zip(lone.tolist(), own.take(lone).to_pylist(), strict=True)
        ]
        table = pa.table(columns)
        table = pa.concat_tables([table, pa.Table.from_pylist(without, table.schema)])
        table, is_known = table.sort_by("place"), np.zeros(len(own), bool)
        is_known[found.queries[found.are_known] - start] = True
        places, theirs = table["place"].to_numpy(), table["theirs"]
        result = dict(zip(table.column_names, table.columns, strict=True))
        result |= {"id": own["id"].take(places), "candidate": others["id"].take(theirs)}
        result = {name: result[name] for name in SCHEMA.names}
        result |= {"number": places + start, "candidate_number": pa.array(numbers).take(theirs)}
        result |= {name: own[name].take(places) for name in kept_in(own)}
        result |= {_of_candidate(name): others[name].take(theirs) for name in kept_in(others)}
        return pa.table(result | {"is_known": is_known[places]})

    def _reasons(
        self, own: pa.Table, places: np.ndarray, others: pa.Table, theirs: np.ndarray
    ) -> list[str | None]:
        """Why each pair of a row of `own` and one of `others` is no match, whatever its score."""
        columns = ["sketch", "marks", "distance"]
        sides = own.select(columns).take(places), others.select(columns).take(theirs)
        are_far = np.minimum(*(each["distance"].to_numpy() for each in sides)) > self.far
        otherwise = TOO_FEW if self.threshold is None else None
        return [
            f"the accounts share passages, about {share:.0%} of the smaller one's text"
            if share > guards.MOST_SHARED
            else otherwise or (UNLIKE if is_far else None)
            for share, is_far in zip(summaries.shared(*sides), are_far, strict=True)
        ]


def far_among(sample: pa.Table) -> float:
    """Return the distance from the model's domain beyond which two accounts cannot match.

    Where all known accounts are unfamiliar to the model, normalisation has allowed for that.
    """
    usual = float(np.median(sample["distance"].to_numpy())) if len(sample) else 0
    return max(_FAR, _FAR_AMONG_THESE * usual)


def none_to_search(known: pa.Table) -> UserError:
    """Return the error for known accounts of which none is judged."""
    first = known[:1].to_pylist()
    if not first:
        return UserError("no account can be searched: none is known")
    cause = "".join(f". Row {row['id']!r} {row['reason']}" for row in _left_out(first[0])[:1])
    return UserError(f"no account can be searched: the model can use none of their texts{cause}")


def figures(
    new: int, known: int, top: int, false_alarms: float, threshold: Threshold
) -> dict[str, Any]:
    """Return a search's figures, before its rows are counted."""
    asked = {"accounts": new, "known_accounts": known, "top": top, "false_alarms": false_alarms}
    return asked | {"threshold": threshold.score, "evidence": threshold.evidence}


def check_names(keep: Mapping[str, str]) -> None:
    """Refuse kept columns that are named like one of the matches' others."""
    kept.check_names(keep, [*SCHEMA.names, *(CANDIDATE + name for name in keep)])


def kept_in(table: pa.Table | pa.Schema) -> list[str]:
    """Return the names of the kept columns, each after `KEPT`."""
    names = table.names if isinstance(table, pa.Schema) else table.column_names
    return [name for name in names if name.startswith(KEPT)]


def schema_of(new: pa.Schema, known: pa.Schema) -> pa.Schema:
    """Return the columns of the matches between accounts that have these kept columns."""
    return pa.schema([*SCHEMA, *new, *(each.with_name(_of_candidate(each.name)) for each in known)])


def published(table: pa.Table, schema: pa.Schema = SCHEMA) -> pa.Table:
    """Return only the columns of a result, and the kept ones by the user's names."""
    names = list(dict.fromkeys([*schema.names, *kept_in(table)]))
    return table.select(names).rename_columns([name.removeprefix(KEPT) for name in names])


def _of_candidate(name: str) -> str:
    return KEPT + CANDIDATE + name.removeprefix(KEPT)


def _left_out(account: Mapping[str, Any]) -> list[dict[str, str]]:
    return account.get("left_out") or []


def _lack(account: Mapping[str, Any]) -> str:
    if not account["weight"]:
        cause = "".join(f": row {row['id']!r} {row['reason']}" for row in _left_out(account)[:1])
        return f"the model can use none of its texts{cause}"
    if account["characters"] < account["least"]:
        return "its texts are too short so far: the model needs {least:,} characters".format(
            **account
        )
    return "there is no other account to compare it with"
