import os
from contextlib import closing

import pytest

from primitives.errors import DeskhandError
from tests.workspaces.store.writing import AUTHOR, read, write
from workspaces.store import fsck as checks
from workspaces.store.database import Database
from workspaces.store.fsck import fsck
from workspaces.store.schema import CHUNK_BYTES

D = "(SELECT ino FROM entries WHERE name = CAST('d' AS BLOB))"


@pytest.fixture
def filled(store):
    write(store, {b"d/f": b"text " * 100, b"big": os.urandom(2 * CHUNK_BYTES + 1)})
    write(store, {b"d/g": b"g"})
    store.edit(AUTHOR, lambda draft: draft.link(b"d/g", b"h"))
    assert fsck(store.db.path) == []
    return store


@pytest.mark.parametrize(
    ("invariant", "damage"),
    [
        (1, "PRAGMA application_id=7"),
        (2, "DELETE FROM revisions WHERE number = 0"),
        (2, "INSERT INTO snapshots VALUES ('s', 9, 0, '')"),
        (3, "UPDATE entries SET born = 9 WHERE name = CAST('h' AS BLOB)"),
        (3, "UPDATE inodes SET born = 0 WHERE ino = 1"),
        (4, "DELETE FROM inodes WHERE ino = 1 AND born = 0"),
        (5, "DELETE FROM inodes WHERE size = 500"),
        (5, f"UPDATE inodes SET kind = 1 WHERE ino = {D}"),
        (6, "UPDATE entries SET name = CAST('a/b' AS BLOB) WHERE name = CAST('h' AS BLOB)"),
        (7, "UPDATE inodes SET links = 1"),
        (8, "UPDATE entries SET parent = ino WHERE name = CAST('d' AS BLOB)"),
        (9, "UPDATE inodes SET mode = 65535 WHERE size = 500"),
        (10, "UPDATE revisions SET size = size + 1 WHERE number = 2"),
        (11, "DELETE FROM chunks WHERE length(data) = 1"),
        (11, "DELETE FROM manifests"),
        (11, "UPDATE manifests SET chunks = unhex(hex(substr(chunks, 33, 32)) || "
             "hex(substr(chunks, 1, 32)) || hex(substr(chunks, 65)))"),
        (13, "INSERT INTO held_entries VALUES (1, 1, x'61', -5)"),
        (12, "INSERT INTO staged VALUES (x'00', 5, 0)"),
        (12, "INSERT INTO drafts VALUES (5, 0); INSERT INTO staged SELECT hash, 5, 1 FROM chunks"),
    ],
)  # fmt: skip
def test_each_invariant_is_checked(filled, invariant, damage):
    filled.db.rows(damage)

    assert any(fault.startswith(f"I{invariant}:") for fault in fsck(filled.db.path))


@pytest.mark.parametrize("path", [b"d/f", b"big"])
def test_a_damaged_chunk_is_an_error_and_never_wrong_bytes(filled, path):
    filled.db.rows("UPDATE chunks SET data = zeroblob(length(data))")

    with pytest.raises(DeskhandError, match="damaged"):
        read(filled, path)


def test_its_work_grows_no_faster_than_the_store(store):
    def steps():
        counted = []
        with closing(Database(store.db.path)) as db:
            db._connection.set_progress_handler(lambda: bool(counted.append(1)), 1000)
            assert list(checks._check(db)) == []
        return len(counted)

    found = []
    for count in (500, 2000):
        for version in b"ab":
            write(store, {b"%d/%d" % (n // 5, n): b"%c%d" % (version, n) for n in range(count)})
        found.append(steps())

    assert found[1] < 6 * found[0]


def test_a_file_that_is_no_database_is_reported(tmp_path):
    (tmp_path / "store").write_bytes(os.urandom(50_000))

    assert fsck(tmp_path / "store")[0].startswith("I1:")
