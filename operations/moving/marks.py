"""Whether a data folder has been moved, and the starts that would split it from its database."""

from pathlib import Path

from django.conf import settings
from django.db import connection

from primitives.errors import DeskhandError
from workspaces.store.store import sync_folder


def _mark() -> Path:
    return Path(settings.DATA_DIR, "moved")


def has_moved() -> bool:
    return _mark().exists()


def note_moved() -> None:
    _mark().touch(0o600)
    sync_folder(settings.DATA_DIR)


def sqlite_file() -> Path | None:
    """The settings leave an empty one in any folder that was opened without DATABASE_URL."""
    path = Path(settings.DATA_DIR, "control.sqlite3")
    return path if path.exists() and path.stat().st_size else None


def require_matching_database() -> None:
    if connection.vendor == "sqlite" and has_moved():
        raise DeskhandError(
            "EINVAL",
            f"{settings.DATA_DIR} has been moved into a cluster, and its SQLite database is out "
            "of date. Set DATABASE_URL, REDIS_URL and DESKHAND_S3_BUCKET.",
        )
    # A new cluster would take the folder's checkpoints, and none of its rows.
    if settings.CLUSTER and sqlite_file() and not connection.introspection.table_names():
        advice = "Check DATABASE_URL" if has_moved() else "Run `deskhand move` first"
        raise DeskhandError(
            "EINVAL",
            f"The database is empty, and {settings.DATA_DIR} holds an installation. {advice}, "
            "or start a new cluster from an empty DESKHAND_DATA_DIR.",
        )
