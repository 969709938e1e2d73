"""The one reader of indexes, which the server also runs on files that an agent wrote."""

import struct

import pytest

from workspaces.store.git_index import ENTRY, read_entries


def version_4(*paths):
    entries = b"".join(bytes(ENTRY.size) + path + b"\0" for path in paths)
    return struct.pack("!4sII", b"DIRC", 4, len(paths)) + entries + bytes(20)


def test_a_path_is_spelt_by_the_one_before():
    index = version_4(b"\0d/a", b"\1b", b"\3e")

    assert [name for name, _, _ in read_entries(index)] == [b"d/a", b"d/b", b"e"]


@pytest.mark.parametrize(
    "paths",
    [[b"\0" + b"a" * 100_000, *[b"\0b"] * 1000], [b"\x80" * 5_000_000 + b"\1a"]],
    ids=["paths that unpack to too much", "a number with no end"],
)
def test_a_hostile_index_is_refused_at_once(paths):
    with pytest.raises(ValueError, match="too long"):
        list(read_entries(version_4(*paths)))
