import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.storage import lines
from raypan.storage.uri import Uri


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("lines") / "lines.txt"


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.text("ab\n\r\u2028é", max_size=30), st.integers(1, 40))
def test_byte_ranges_give_every_line_once_and_know_its_number(file, text, size):
    content = text.encode()
    file.write_bytes(content)
    uri, found = Uri.of(file), []
    for start in range(0, len(content), size):
        assert lines.lines_before(uri, start) == len(found)
        found += lines.lines(uri, "utf-8", start, start + size)
    with file.open("rb") as whole:
        assert found == list(whole)


def test_lines_longer_than_the_buffer_are_read_once(file, monkeypatch):
    monkeypatch.setattr(lines, "_BUFFER", 8)
    expected = [b"x" * size + b"\n" for size in (50, 0, 7, 8, 100, 3)]
    file.write_bytes(b"".join(expected))
    for size in (5, 8, 33):
        ranges = [(at, at + size) for at in range(0, file.stat().st_size, size)]
        assert [x for at in ranges for x in lines.lines(Uri.of(file), "utf-8", *at)] == expected
