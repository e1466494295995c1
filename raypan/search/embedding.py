"""Embeds a stored table's accounts on a mapper, shard by shard, so that a job can resume."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core.predictor import Predictor
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment, beside
from raypan.corpus.records import flat
from raypan.corpus.store import Store
from raypan.scoring.scorer import Scorer, model_stage
from raypan.scoring.work_files import read_table, unwritten, write_table
from raypan.search import pooling, summaries
from raypan.search.accounts import Accounts, Shard
from raypan.search.grouping import Grouped
from raypan.storage.uri import Uri
from raypan.utils.pipeline import Block, Stage, call
from raypan.utils.progress import Progress

log = logging.getLogger(__name__)

# A long job takes larger shards, so that it has no more of them for the driver to schedule.
_FEWEST_PASSAGES, _MOST_PASSAGES, _MANY_SHARDS = 128, 1024, 256
_POSTS = "post_ids", "post_texts"

# From a shard's members to the summaries that their posts are added to, however short those are.
Earlier = Callable[[pa.Table], pa.Table] | None
_Encoded = tuple[Shard, pa.Table | None, pooling.Encoded]


@dataclass(frozen=True)
class EmbeddedAccounts:
    """A table's accounts, each with its summary or its vector."""

    accounts: Accounts
    kept: pa.Schema  # Their kept columns.
    figures: dict[str, Any]  # Of `Grouped`.
    count: int  # The passages that no earlier attempt had embedded.


def embed(scorer: Scorer, corpus: StoredCorpus, folder: Uri, is_search: bool) -> EmbeddedAccounts:
    """Give each account a summary for a search, or else its whole vector."""
    accounts, kept, figures = call(scorer.mapper, _plan, corpus.fragments, corpus.store, folder)
    count = embed_shards(scorer, accounts, corpus.store, is_search)
    return EmbeddedAccounts(accounts, kept, figures, count)


def shards_of(grouped: Grouped, store: Store, folder: Uri) -> Accounts:
    """Cut the accounts into shards of about as many passages, and write each shard's members."""
    ids, keys = grouped.posts["id"].cast(pa.large_string()), grouped.posts["text"].to_numpy()
    each = pooling.passages_in(store.lengths(keys))
    passages = np.add.reduceat(each, grouped.edges[:-1]).clip(1)
    size = np.clip(passages.sum() // _MANY_SHARDS, _FEWEST_PASSAGES, _MOST_PASSAGES)
    starts = np.flatnonzero(np.diff((passages.cumsum() - passages) // size)) + 1
    accounts, members = Accounts(folder, (*starts.tolist(), len(passages))), grouped.accounts
    for name, cells in zip(_POSTS, (ids.combine_chunks(), pa.array(keys)), strict=True):
        members = members.append_column(name, pa.LargeListArray.from_arrays(grouped.edges, cells))
    for shard in unwritten(accounts.shards, _members):
        write_table(_members(shard), members.slice(shard.start, shard.size))
    return accounts


def embed_shards(
    scorer: Scorer, accounts: Accounts, store: Store, is_search: bool, earlier: Earlier = None
) -> int:
    """Write the shards that are missing, and return how many passages those have."""
    missing, predictor = unwritten(accounts.shards), scorer.with_workload(len(store.keys)).predictor
    progress = Progress("Embedded accounts", sum(map(len, missing)))
    if done := accounts.count - progress.total:
        log.info(f"Resuming: {done:,} of {accounts.count:,} accounts are embedded already")
    stages = (
        Stage(partial(_read_posts, store, earlier), waits_for_storage=not store.is_local),
        Stage(partial(_encode, predictor.without_weights(), is_search)),
        model_stage(_embed, predictor),
        Stage(_write_accounts),
    )
    return sum(scorer.mapper(missing, *stages, on_done=progress.advance_by_size))


def _members(shard: Shard) -> Uri:
    return shard.file.parent / f"members-{shard.file.name}"


def _plan(
    fragments: Sequence[Fragment], store: Store, folder: Uri
) -> tuple[Accounts, pa.Schema, dict[str, Any]]:
    grouped = Grouped.of_fragments(fragments)
    kept = (each for each in grouped.accounts.schema if each.name.startswith(summaries.KEPT))
    return shards_of(grouped, store, folder), pa.schema(kept), grouped.figures


def _read_posts(store: Store, earlier: Earlier, shard: Shard) -> Block:
    members, (ids, texts) = read_table(_members(shard)), _POSTS
    columns = {
        "owner": pc.list_parent_indices(members[ids]),
        "id": pc.list_flatten(members[ids]),
        "text": store.column(flat(members, texts)),
    }
    return Block(pa.table(columns), (shard, earlier(members) if earlier else None))


def _encode(predictor: Predictor, is_search: bool, block: Block) -> _Encoded:
    shard, earlier = block.extra
    accounts: list[list[tuple[str, str]]] = [[] for _ in range(len(shard))]
    for owner, id_, text in zip(*(each.to_pylist() for each in block.rows.columns), strict=True):
        accounts[owner].append((id_, text))
    return shard, earlier, pooling.encode(predictor, accounts, is_search, earlier is not None)


def _embed(predictor: Predictor, item: _Encoded) -> Block:
    shard, earlier, encoded = item
    if encoded.is_search:
        rows = summaries.embed(predictor, encoded, earlier)
    else:
        rows = pooling.vectors(predictor, encoded)
    return Block(rows, (shard, sum(encoded.sizes)))


def _write_accounts(block: Block) -> int:
    shard, passages = block.extra
    members = read_table(_members(shard)).drop_columns(list(_POSTS))
    write_table(shard.file, beside(members, block.rows))
    return int(passages)
