import sqlite3
from contextlib import closing

from django.conf import settings
from django.db import connection, transaction

from workspaces.periodic import every


def checkpoint() -> None:
    """Stands in for SQLite's own checkpoints where those could race with a commit."""
    # One connection holds the write lock, so that nobody commits while the other checkpoints.
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as other, transaction.atomic():
        other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


if connection.vendor == "sqlite" and settings.SQLITE_HAS_WAL_RACE:
    every(2, "operations.checkpoint", checkpoint)
