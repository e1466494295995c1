"""The table in which a nightly search keeps its state."""

import numpy as np
import pyarrow as pa
import pytest

from raypan.search.watchlist.segments import MOST_DEAD, SegmentedTable
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import map_locally

SCHEMA = pa.schema({"key": pa.int64(), "a": pa.large_binary(), "b": pa.large_binary()})


def empty(folder):
    return SegmentedTable(Uri.of(folder), SCHEMA, 16, ["a", "b"])


def by_key(rows):
    return {row["key"]: row for row in rows.to_pylist()}


@pytest.mark.parametrize("seed", range(3))
def test_a_table_is_what_its_changes_made_it_and_earlier_versions_stay(seed, tmp_path):
    rng, table, expected, versions = seeded_rng("segments", seed), empty(tmp_path), {}, []

    def cell():
        return [None, b"", rng.bytes(9), rng.bytes(20_000)][rng.integers(4)]

    for night in range(25):
        keys = rng.choice(60, rng.integers(1, [4, 30][night % 5 == 0]), replace=False).tolist()
        rows = [{"key": key, "a": cell(), "b": cell()} for key in keys[rng.integers(2) :]]
        found = table.having("key", keys)
        assert by_key(table.with_cells(found)) == {
            k: expected.pop(k) for k in keys if k in expected
        }
        written = table.write(str(night), pa.Table.from_pylist(rows, SCHEMA))
        table = table.changed(found, written).compacted(str(night), map_locally, MOST_DEAD)
        expected |= {row["key"]: row for row in rows}
        versions.append((table, dict(expected)))
        assert len(table) == len(expected) >= (1 - MOST_DEAD) * sum(s.rows for s in table.segments)
    for version, rows in versions[::6]:
        assert by_key(version.read()) == rows


def test_small_segments_do_not_pile_up(tmp_path):
    table = empty(tmp_path)
    for key in range(40):
        written = table.write("a", pa.Table.from_pylist([{"key": key}], SCHEMA))
        table = table.changed(table.having("key", ()), written).compacted("a", map_locally, 0)
    assert len(table.segments) < 10 and sorted(by_key(table.read())) == list(range(40))


@pytest.mark.parametrize("suffix", ["rows", "cells"])
def test_a_file_that_was_cut_short_is_named(suffix, tmp_path):
    table = empty(tmp_path)
    rows = pa.table([np.arange(3), [b"abc"] * 3, [b"de"] * 3], schema=SCHEMA)
    table = table.changed(table.find(), table.write("a", rows))
    (file,) = tmp_path.glob(f"a/*.{suffix}")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(UserError, match=f"{file.name}: damaged"):
        table.read()
