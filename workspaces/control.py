"""Erasing deleted rows from the control database's files."""

import time

from django.db import connection


def erase_deleted() -> None:
    """Empties SQLite's write-ahead log, which still has the pages that a deletion has zeroed.

    This kind of checkpoint takes the write lock, so it cannot race with a commit. PostgreSQL keeps
    old rows until it vacuums, and its own log for as long as it is set to.
    """
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        with connection.cursor() as cursor:
            for _ in range(100):
                if not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    return
                time.sleep(0.01)
