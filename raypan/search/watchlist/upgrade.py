"""Takes over the matches that a release without a state has published."""

from dataclasses import replace
from datetime import date
from typing import Any

import pyarrow as pa

from raypan.scoring.nightly.ledger import Ledger
from raypan.scoring.work_files import read_table
from raypan.search.watchlist import review
from raypan.search.watchlist.posts import name_key
from raypan.search.watchlist.state import State


def with_published(state: State, ledger: Ledger, folder: str) -> State:
    """Return the state with each account's latest matches, and the day on which each was raised."""
    seen = state.accounts.find().select(["id", "source", "is_named"]).to_pylist()
    numbered = {(each["id"], each["source"]) for each in seen if not each["is_named"]}
    pairs: dict[int, dict[str, Any]] = {}
    current: dict[int, list[dict[str, Any]]] = {}
    for entry in ledger.entries:
        files = (ledger.out / name for name in entry["files"] if name.startswith("date="))
        day, latest = date.fromisoformat(entry["date"]), dict[int, list[dict[str, Any]]]()
        tables = (read_table(file) for file in files if file.exists())
        for row in (
            row for t in tables for some in t.to_batches(2**14) for row in some.to_pylist()
        ):
            own = row["id"], row["source"]
            matches = latest.setdefault(name := name_key(*own[: 1 + (own in numbered)]), [])
            if row["match"]:
                pair = {"_name": name, "_candidate": (candidate := name_key(row["candidate"]))}
                first = pairs.setdefault(name ^ candidate, pair | {"first_raised": day})
                matches.append(row | pair | {"first_raised": first["first_raised"], "date": day})
        current |= latest
    raised = pa.Table.from_pylist([e | {"is_cleared": False} for e in pairs.values()], review.PAIRS)
    rows = pa.Table.from_pylist([row for own in current.values() for row in own], review.MATCHES)
    return replace(
        state,
        pairs=replace(state.pairs, segments=state.pairs.write(folder, raised)),
        matches=replace(state.matches, segments=state.matches.write(folder, rows)),
    )
