import sqlite3
from contextlib import closing

from celery import shared_task
from django.conf import settings
from django.db import connection, transaction


@shared_task
def checkpoint() -> None:
    """Stands in for SQLite's own checkpoints where those could race with a commit."""
    if connection.vendor != "sqlite" or not settings.SQLITE_HAS_WAL_RACE:
        return
    # One connection holds the write lock, so that nobody commits while the other checkpoints.
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as other, transaction.atomic():
        other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
