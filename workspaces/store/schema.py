"""The tables of a store. docs/store-format.md is their specification."""

from typing import Final

APPLICATION_ID: Final = 0x44534B48  # "DSKH"
FORMAT_VERSION: Final = 2
CHUNK_BYTES: Final = 256 * 1024
HASH_BYTES: Final = 32
FOREVER: Final = 2**62  # This is `died` in a row that is alive at the head.
RAW: Final = 0
ZSTD: Final = 1

_FIRST: Final = f"""
CREATE TABLE revisions (
    number INTEGER PRIMARY KEY,
    time_ns INTEGER NOT NULL,
    size INTEGER NOT NULL,
    entries INTEGER NOT NULL,
    next_ino INTEGER NOT NULL,
    actor TEXT NOT NULL,
    operation TEXT NOT NULL,
    target BLOB,
    execution TEXT,
    detail TEXT NOT NULL,
    conflicts TEXT NOT NULL
) STRICT;
CREATE INDEX revisions_by_execution ON revisions (execution) WHERE execution IS NOT NULL;

CREATE TABLE inodes (
    ino INTEGER NOT NULL,
    died INTEGER NOT NULL,
    born INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    mode INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    size INTEGER NOT NULL,
    data BLOB NOT NULL,
    links INTEGER NOT NULL,
    PRIMARY KEY (ino, died)
) STRICT, WITHOUT ROWID;
CREATE INDEX inodes_by_birth ON inodes (born);

CREATE TABLE entries (
    parent INTEGER NOT NULL,
    name BLOB NOT NULL,
    died INTEGER NOT NULL,
    born INTEGER NOT NULL,
    ino INTEGER NOT NULL,
    PRIMARY KEY (parent, name, died)
) STRICT, WITHOUT ROWID;
CREATE INDEX entries_by_inode ON entries (ino, died, born);
CREATE INDEX entries_by_birth ON entries (born);
CREATE INDEX entries_by_death ON entries (died) WHERE died < {FOREVER};

CREATE TABLE chunks (
    id INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    codec INTEGER NOT NULL,
    data BLOB NOT NULL
) STRICT;

CREATE TABLE manifests (
    id INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    chunks BLOB NOT NULL
) STRICT;

CREATE TABLE drafts (id INTEGER PRIMARY KEY, base INTEGER NOT NULL) STRICT;

CREATE TABLE staged (
    hash BLOB NOT NULL,
    draft INTEGER NOT NULL,
    fresh INTEGER NOT NULL,
    PRIMARY KEY (hash, draft)
) STRICT, WITHOUT ROWID;
"""

_HISTORY: Final = """
CREATE TABLE snapshots (
    name TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    time_ns INTEGER NOT NULL,
    actor TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX snapshots_by_revision ON snapshots (revision);

CREATE TABLE held (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    execution TEXT NOT NULL UNIQUE,
    actor TEXT NOT NULL,
    size INTEGER NOT NULL,
    base INTEGER NOT NULL,
    expires_ns INTEGER NOT NULL
) STRICT;

CREATE TABLE held_inodes (
    held INTEGER NOT NULL,
    ino INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    mode INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    size INTEGER NOT NULL,
    data BLOB NOT NULL,
    links INTEGER NOT NULL,
    PRIMARY KEY (held, ino)
) STRICT, WITHOUT ROWID;

CREATE TABLE held_entries (
    held INTEGER NOT NULL,
    parent INTEGER NOT NULL,
    name BLOB NOT NULL,
    ino INTEGER NOT NULL,
    PRIMARY KEY (held, parent, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE state (
    unswept INTEGER NOT NULL,
    purged INTEGER NOT NULL,
    erased INTEGER NOT NULL
) STRICT;
INSERT INTO state VALUES (0, 0, 0);
"""

# Each takes a store from the format of its index to the next. A released one never changes.
UPGRADES: Final = (_FIRST, _HISTORY)
