"""The tables of a store. docs/store-format.md is their specification."""

from typing import Final

APPLICATION_ID: Final = 0x44534B48  # "DSKH"
FORMAT_VERSION: Final = 1
CHUNK_BYTES: Final = 256 * 1024
HASH_BYTES: Final = 32
FOREVER: Final = 2**62  # `died` of a row that is alive at the head.
RAW: Final = 0
ZSTD: Final = 1

TABLES: Final = f"""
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
