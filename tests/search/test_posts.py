"""Which rows of a night are new posts, edits, or old ones."""

import pytest

from raypan.search.watchlist import posts
from raypan.search.watchlist.posts import Posts, Row
from raypan.search.watchlist.segments import SegmentedTable
from raypan.storage.uri import Uri
from raypan.utils.hashing import key_of, seeded_rng


def row(table, author, id_, text):
    return Row(key_of(author), key_of(id_), key_of(text), table, True, id_, author, 0)


def take(stored, tables):
    """Return the next version of the posts, the fresh rows, and the texts that accounts lost."""
    held = Posts.near(stored, [each for rows in tables.values() for each in rows])
    fresh = held.take(tables, ())
    return held.saved("folder"), fresh, held.removed


def current(stored):
    rows = stored.read().to_pylist()
    return sorted((r["account"], r["post"], r["text"]) for r in rows if r["is_current"])


@pytest.mark.parametrize("seed", range(6))
def test_dated_tables_give_the_latest_texts_in_any_order_and_however_often(seed, tmp_path):
    rng, tables, expected = seeded_rng("posts", seed), {}, {}
    for day in range(1, 8):
        name, drawn = f"date=2026-01-0{day}/a.csv", rng.integers([9, 3], size=(6, 2)).tolist()
        tables[name] = [row(name, f"a{post % 3}", f"p{post}", f"t{text}") for post, text in drawn]
        expected |= {each[:2]: each.text for each in tables[name]}
    stored, names = SegmentedTable(Uri.of(tmp_path), posts.SCHEMA, 8), list(tables)
    for name in rng.permutation(names).tolist():
        stored, _, _ = take(stored, {name: tables[name]})
    assert current(stored) == sorted((*key, text) for key, text in expected.items())
    for name in rng.permutation(names).tolist():
        stored, fresh, removed = take(stored, {name: tables[name]})
        assert not fresh and not removed


def test_a_row_changes_its_author_only_within_its_table(tmp_path):
    stored = SegmentedTable(Uri.of(tmp_path), posts.SCHEMA, 8)
    stored, _, _ = take(stored, {"a": [row("a", "ann", "1", "x")], "b": [row("b", "bo", "1", "y")]})
    stored, _, removed = take(stored, {"a": [row("a", "cy", "1", "x")]})
    assert removed == {key_of("ann"): {key_of("x")}}
    assert {each[0] for each in current(stored)} == {key_of("bo"), key_of("cy")}
