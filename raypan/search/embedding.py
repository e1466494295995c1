"""Embeds a stored table's accounts on a mapper, shard by shard, so that a job can resume."""

import logging
from collections.abc import Sequence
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
from raypan.scoring.scorer import Scorer, model_stage, read_stage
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
    missing, predictor = unwritten(accounts.shards), scorer.with_workload(len(corpus)).predictor
    progress, count = Progress("Embedded accounts", sum(map(len, missing))), 0
    if done := accounts.count - progress.total:
        log.info(f"Resuming: {done:,} of {accounts.count:,} accounts are embedded already")
    stages = (
        read_stage(_read_posts, corpus.store),
        Stage(partial(_encode, predictor.without_weights(), is_search)),
        model_stage(_embed, predictor),
        Stage(_write_accounts),
    )
    for shard, passages in zip(missing, scorer.mapper(missing, *stages), strict=True):
        progress.advance(len(shard))
        count += passages
    return EmbeddedAccounts(accounts, kept, figures, count)


def _members(shard: Shard) -> Uri:
    return shard.file.parent / f"members-{shard.file.name}"


def _plan(
    fragments: Sequence[Fragment], store: Store, folder: Uri
) -> tuple[Accounts, pa.Schema, dict[str, Any]]:
    """Cut the accounts into shards of about as many passages, and write each shard's members."""
    grouped = Grouped.of_fragments(fragments)
    keys, edges = grouped.posts["text"].to_numpy(), grouped.edges
    passages = np.add.reduceat(pooling.passages_in(store.lengths(keys)), edges[:-1]).clip(1)
    size = np.clip(passages.sum() // _MANY_SHARDS, _FEWEST_PASSAGES, _MOST_PASSAGES)
    starts = np.flatnonzero(np.diff((passages.cumsum() - passages) // size)) + 1
    accounts = Accounts(folder, (*starts.tolist(), len(passages)))
    members = grouped.accounts
    for name, column in ("rows", grouped.posts["id"].cast(pa.large_string())), ("texts", keys):
        cells = pa.array(column) if name == "texts" else column.combine_chunks()
        members = members.append_column(name, pa.LargeListArray.from_arrays(edges, cells))
    for shard in unwritten(accounts.shards, _members):
        write_table(_members(shard), members.slice(shard.start, shard.size))
    kept = pa.schema(each for each in members.schema if each.name.startswith(summaries.KEPT))
    return accounts, kept, grouped.figures


def _read_posts(store: Store, shard: Shard) -> Block:
    members = read_table(_members(shard), ["rows", "texts"])
    columns = {
        "owner": pc.list_parent_indices(members["rows"]),
        "id": pc.list_flatten(members["rows"]),
        "text": store.column(flat(members, "texts")),
    }
    return Block(pa.table(columns), shard)


def _encode(predictor: Predictor, is_search: bool, block: Block) -> tuple[Shard, pooling.Encoded]:
    accounts: list[list[tuple[str, str]]] = [[] for _ in range(len(block.extra))]
    for owner, id_, text in zip(*(each.to_pylist() for each in block.rows.columns), strict=True):
        accounts[owner].append((id_, text))
    return block.extra, pooling.encode(predictor, accounts, is_search)


def _embed(predictor: Predictor, item: tuple[Shard, pooling.Encoded]) -> Block:
    shard, encoded = item
    embed = summaries.embed if encoded.is_search else pooling.vectors
    return Block(embed(predictor, encoded), (shard, sum(encoded.sizes)))


def _write_accounts(block: Block) -> int:
    shard, passages = block.extra
    members = read_table(_members(shard)).drop_columns(["rows", "texts"])
    write_table(shard.file, beside(members, block.rows))
    return int(passages)
