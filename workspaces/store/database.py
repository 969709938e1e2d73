"""One connection to a store's SQLite file, with its failures turned into DeskhandError."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import apsw

from primitives.errors import DeskhandError, disk_full
from workspaces.store import schema

_BUSY_SECONDS = 120
_BUSY_STEP = 0.001


def damaged(what: str) -> DeskhandError:
    return DeskhandError("EIO", f"The workspace's store is damaged: {what}.")


def _translated(error: apsw.Error) -> Exception:
    is_short = getattr(error, "extendedresult", 0) == apsw.SQLITE_IOERR_SHMSIZE
    if is_short or isinstance(error, apsw.FullError):
        return disk_full()
    if isinstance(error, apsw.BusyError):
        return DeskhandError("EBUSY", "Another writer held the workspace for too long.")
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return damaged(str(error))
    if isinstance(error, apsw.IOError | apsw.CantOpenError):
        return DeskhandError("EIO", f"The workspace's store cannot be used: {error}.")
    return error


def _wait(attempts: int) -> bool:
    # SQLite's own handler backs off to 100 ms, which starves a small write beside an upload.
    time.sleep(_BUSY_STEP)
    return attempts < _BUSY_SECONDS / _BUSY_STEP


class Database:
    """It serves one thread at a time. No cursor outlives a call, so no reader holds up a
    checkpoint. It uses apsw, which bundles its SQLite: before 3.51.3, SQLite can corrupt a database
    when one connection checkpoints while another commits."""

    def __init__(self, path: Path, *, create: bool = False, is_store: bool = True) -> None:
        """A file that it creates has no journal. The caller turns on WAL, and syncs the file."""
        self.path = path
        flags = apsw.SQLITE_OPEN_READWRITE | (apsw.SQLITE_OPEN_CREATE if create else 0)
        try:
            self._connection = apsw.Connection(os.fspath(path), flags=flags)
        except apsw.Error as error:
            raise _translated(error) from error
        self._connection.set_busy_handler(_wait)
        if not is_store:
            return
        try:
            if create:
                self.rows("PRAGMA synchronous=OFF")
                self.rows("PRAGMA page_size=16384; PRAGMA auto_vacuum=INCREMENTAL")
                self.rows("PRAGMA journal_mode=OFF")
            else:
                self._check_format()
                self.rows("PRAGMA synchronous=FULL; PRAGMA journal_size_limit=33554432")
        except BaseException:
            self.close()
            raise

    def _check_format(self) -> None:
        if self.value("PRAGMA application_id") != schema.APPLICATION_ID:
            raise damaged("the file is not a Deskhand store")
        version = self.value("PRAGMA user_version")
        if not 0 < version <= schema.FORMAT_VERSION:
            raise DeskhandError(
                "EIO",
                f"The workspace's store has format {version}, and this Deskhand reads up to format "
                f"{schema.FORMAT_VERSION}. Upgrade Deskhand.",
            )
        if version < schema.FORMAT_VERSION:
            self.upgrade()

    def upgrade(self) -> None:
        with self.transaction():
            for script in schema.UPGRADES[self.value("PRAGMA user_version") :]:
                self.rows(script)
            self.rows(f"PRAGMA user_version={schema.FORMAT_VERSION}")

    def empty_log(self, *, wait: bool) -> None:
        """Moves the write-ahead log into the file, and cuts both to size. Readers delay that."""
        self.rows("PRAGMA wal_checkpoint(PASSIVE)")
        self._connection.set_busy_handler(_wait if wait else None)
        try:
            while self.value("PRAGMA wal_checkpoint(TRUNCATE)") and wait:
                time.sleep(_BUSY_STEP)
        finally:
            self._connection.set_busy_handler(_wait)

    def stored_bytes(self) -> int:
        return int(self.value("PRAGMA page_count") * self.value("PRAGMA page_size"))

    def copy_to(self, path: Path) -> None:
        """Copies the file as it is at one moment, while others go on writing."""
        try:
            with (
                closing(apsw.Connection(os.fspath(path))) as copy,
                copy.backup("main", self._connection, "main") as backup,
            ):
                backup.step()
        except apsw.Error as error:
            raise _translated(error) from error

    def rows(self, sql: str, bindings: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._connection.execute(sql, bindings).fetchall()
        except apsw.Error as error:
            raise _translated(error) from error

    def each(self, sql: str, bindings: Sequence[Any] = ()) -> Iterator[Any]:
        """Streams rows. Use it only in a transaction that holds up checkpoints anyway."""
        try:
            yield from self._connection.execute(sql, bindings)
        except apsw.Error as error:
            raise _translated(error) from error

    def value(self, sql: str, bindings: Sequence[Any] = ()) -> Any:
        rows = self.rows(sql, bindings)
        return rows[0][0] if rows else None

    def many(self, sql: str, bindings: Iterable[Sequence[Any]]) -> None:
        try:
            self._connection.executemany(sql, bindings)
        except apsw.Error as error:
            raise _translated(error) from error

    @contextmanager
    def transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        """Holds the write lock unless DEFERRED. Inside another transaction it joins that one."""
        if self._connection.in_transaction:
            yield
            return
        self.rows(f"BEGIN {mode}")
        try:
            yield
            self.rows("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.rows("ROLLBACK")

    def close(self) -> None:
        self._connection.close()
