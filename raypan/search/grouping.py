"""From rows to accounts, whether the rows hold texts or only the keys of stored ones."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus import kept
from raypan.corpus.fragments import Fragment
from raypan.search.accounts import NAMES
from raypan.search.pooling import Posts
from raypan.search.summaries import KEPT
from raypan.utils.hashing import digest_of


@dataclass(frozen=True)
class Grouped:
    """Accounts in the order of their first rows, and their current posts in the same order."""

    accounts: pa.Table  # `NAMES`, and the kept columns after `KEPT`.
    posts: pa.Table  # Each one's `id`, `is_numbered` and `text`.
    edges: np.ndarray  # Where each account's posts begin, and where the last one's end.
    edited: int  # The rows that a later one has replaced.
    disagreeing: dict[str, int]  # By kept column, the accounts whose rows have several values.

    @classmethod
    def of(cls, rows: pa.Table, own: pa.Table) -> Self:
        """Group rows of `id`, `is_numbered`, `author` and `text`, with their `own` kept columns.

        Of an account's rows with one id, the last replaces the others.
        """
        owners, ids = _numbered(pc.coalesce(rows["author"], rows["id"])), _numbered(rows["id"])
        ids = np.where(rows["is_numbered"].to_numpy(), len(rows) + np.arange(len(rows)), ids)
        posts = (owners * 2 * len(rows) + ids)[::-1]
        current = np.sort(len(rows) - 1 - np.unique(posts, return_index=True)[1])
        order = current[np.argsort(owners[current], kind="stable")]
        edges = np.r_[0, np.bincount(owners[order]).cumsum()]
        first = rows.select(["id", "is_numbered", "author"]).take(order[edges[:-1]])
        is_named = pc.or_(first["author"].is_valid(), pc.invert(first["is_numbered"]))
        accounts = pa.table([pc.coalesce(first["author"], first["id"]), is_named], schema=NAMES)
        disagreeing = {}
        for name, column in zip(own.column_names, own.columns, strict=True):
            values, disagreeing[name] = _last_values(column.take(order), owners[order])
            accounts = accounts.append_column(KEPT + name, values)
        table = rows.select(["id", "is_numbered", "text"]).take(order)
        return cls(accounts, table, edges, len(rows) - len(order), disagreeing)

    @classmethod
    def of_fragments(cls, fragments: Sequence[Fragment]) -> Self:
        """Group stored rows. Each post's `text` is then a key."""
        schema, rows, own = kept.schema(fragments), [], []
        for fragment in fragments:
            given = fragment.as_given()
            columns = {
                "id": fragment.numbered(given)["id"],
                "is_numbered": given["id"].is_null(),
                "author": pc.list_flatten(given["authors"]),
                "text": pc.list_flatten(given["texts"]),
            }
            rows.append(pa.table(columns))
            own.append(kept.read(fragment, schema))
        return cls.of(pa.concat_tables(rows), pa.concat_tables(own))

    @property
    def figures(self) -> dict[str, Any]:
        """Return what a user should be told of how the rows were grouped."""
        return {"edited": self.edited, "disagreeing": dict(+Counter(self.disagreeing))}

    def texts(self) -> list[Posts]:
        """Return each account's texts, after their rows' ids."""
        posts = list(zip(self.posts["id"].to_pylist(), self.posts["text"].to_pylist(), strict=True))
        return [posts[start:end] for start, end in zip(self.edges, self.edges[1:], strict=False)]


def added(figures: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Add up the figures of several tables."""
    disagreeing = sum((Counter(each["disagreeing"]) for each in figures), Counter[str]())
    return {"edited": sum(each["edited"] for each in figures), "disagreeing": dict(disagreeing)}


def identity(fragments: Iterable[Fragment]) -> str:
    """Return a digest of the rows and of their numbers, which name accounts that have no id."""
    return digest_of(
        [(fragment.digest, fragment.first_row, fragment.gaps) for fragment in fragments]
    )


def _numbered(names: pa.ChunkedArray) -> np.ndarray:
    """Number the names in the order in which they first appear."""
    coded = names.cast(pa.large_string()).combine_chunks().dictionary_encode()
    return np.asarray(coded.indices.to_numpy(), np.int64)


def _last_values(column: pa.ChunkedArray, owners: np.ndarray) -> tuple[pa.ChunkedArray, int]:
    """Each owner's last value that is not null, and how many owners have another value too."""
    filled = np.flatnonzero(~column.is_null(nan_is_null=True).to_numpy())
    last = np.full(owners[-1] + 1, -1)
    np.maximum.at(last, owners[filled], filled)
    earlier = filled[last[owners[filled]] != filled]
    sides = (column.take(rows).to_pylist() for rows in (earlier, last[owners[earlier]]))
    differ = np.array([one != other for one, other in zip(*sides, strict=True)], bool)
    return column.take(pa.array(last, mask=last < 0)), len(np.unique(owners[earlier[differ]]))
