"""From rows to accounts. This reads names and keys, and neither a text nor a vector.

The model embeds passages. A passage is one text, or several short texts of one account, joined.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raypan.corpus.fragments import Fragment
from raypan.corpus.records import flat
from raypan.corpus.store import Store
from raypan.scoring.work_files import write_table
from raypan.search.accounts import Accounts
from raypan.storage.uri import Uri
from raypan.utils.hashing import digest_of, key_of

_SHORT, _JOINED = 500, 2000  # Characters. Shorter texts are joined, into about this many or more.

_Name = tuple[str, str | None]  # An author and None, or a lone row's id and its input's name.
_Rows = list[tuple[int, int, str]]  # Each text's key, its length and its row's id.
_MEMBERS = pa.schema(
    {
        "number": pa.int64(),
        "id": pa.string(),
        "source": pa.string(),
        "key": pa.int64(),
        "passages": pa.list_(pa.int64()),
        "rows": pa.list_(pa.list_(pa.string())),  # For each passage, the ids of its rows.
    }
)


@dataclass(frozen=True)
class Input:
    """Stored rows, and the folder for their accounts. Each fragment has the name of its input."""

    fragments: Mapping[Fragment, str]
    folder: Uri
    only: Mapping[Fragment, str] | None = None  # The accounts of these rows are all that is wanted.


def identity(fragments: Iterable[Fragment]) -> str:
    """Return a digest of the rows and of their numbers, which name accounts that have no id."""
    return digest_of(
        [(fragment.digest, fragment.first_row, fragment.gaps) for fragment in fragments]
    )


def group(given: Input, store: Store, passages: dict[int, Sequence[int]]) -> Accounts:
    """Write each shard's members, and add to `passages` the keys of each passage's texts."""
    sources = {name: source for name, source, _ in _rows(given.only or given.fragments, store)}
    rows: dict[_Name, _Rows] = {name: [] for name in sources}
    for name, _, row in _rows(given.fragments, store):
        if name in rows:
            rows[name].append(row)
    accounts, names = Accounts(given.folder, len(rows)), list(rows)
    for shard in accounts.shards:
        members = []
        for number, name in enumerate(names[shard.start : shard.start + shard.size], shard.start):
            own = _passages(rows.pop(name))
            passages |= {key: tuple(texts) for key, texts in own.items()}
            ids = [[id_ for each in texts.values() for id_ in each] for texts in own.values()]
            cells = number, name[0], sources[name], _key_of(sorted(own)), list(own), ids
            members.append(dict(zip(_MEMBERS.names, cells, strict=True)))
        write_table(shard.members, pa.Table.from_pylist(members, _MEMBERS))
    return accounts


def _rows(
    fragments: Mapping[Fragment, str], store: Store
) -> Iterator[tuple[_Name, str, tuple[int, int, str]]]:
    for fragment, source in fragments.items():
        table = fragment.read()
        keys, ids = flat(table, "texts"), table["id"].to_pylist()
        columns = flat(table, "authors"), keys.tolist(), store.lengths(keys).tolist(), ids
        for author, key, length, id_ in zip(*columns, strict=True):
            yield (author, None) if author else (id_, source), source, (key, length, id_)


def _passages(rows: _Rows) -> dict[int, dict[int, list[str]]]:
    """By its key, each passage's distinct texts with their rows. The rows' order has no effect."""
    ids: dict[int, list[str]] = {}
    for key, _, id_ in sorted(rows):
        ids.setdefault(key, []).append(id_)
    short = dict(sorted((key, length + 1) for key, length, _ in rows if length < _SHORT))
    total, before = sum(short.values()), 0
    joined: dict[int, list[int]] = {}
    for key, length in short.items():
        joined.setdefault(before * max(total // _JOINED, 1) // total, []).append(key)
        before += length
    groups = [*([key] for key in ids if key not in short), *joined.values()]
    return {_key_of(keys): {key: ids[key] for key in keys} for keys in groups}


def _key_of(keys: list[int]) -> int:
    return keys[0] if len(keys) == 1 else key_of(np.array(keys, np.int64).tobytes())
