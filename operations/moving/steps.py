"""The order of a move. The single machine's data is only read until both copies are whole."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from django.conf import settings
from django.db import connection

from audit import signing
from audit.models import Event
from operations import environment, installation
from operations.backup import KEYS
from operations.moving import database, storage
from primitives.errors import DeskhandError
from workspaces.placement import placement
from workspaces.store import locks
from workspaces.store.store import sync_folder

Say = Callable[[str], None]


def move(say: Say) -> bool:
    """False if it had been moved already."""
    if not settings.CLUSTER:
        raise DeskhandError(
            "EINVAL",
            "Give the cluster's settings: a DATABASE_URL for PostgreSQL, REDIS_URL and "
            "DESKHAND_S3_BUCKET, and not DESKHAND_CLUSTER=false.",
        )
    with _server_stopped():
        is_new = not installation.moved_mark().exists()
        if is_new:
            _require_same_keys()
            with placement.migrating():
                path = installation.sqlite_file()
                _copy_both(path, say) if path else _copy_storage(say)
            installation.moved_mark().touch(0o600)
            sync_folder(settings.DATA_DIR)
        installation.migrate()  # Hands the audit checkpoints over.
    return is_new


@contextmanager
def _server_stopped() -> Iterator[None]:
    with ExitStack() as held:
        for name in installation.SERVER_LOCKS.values():
            if not held.enter_context(locks.held(settings.DATA_DIR / name, wait=False)):
                message = f"A server, or another move, is using {settings.DATA_DIR}. Stop it first."
                raise DeskhandError("EBUSY", message)
        yield


def _require_same_keys() -> None:
    """The cluster would insist on a wrong one for good, and could not read the secrets."""
    for setting, name in KEYS.items():
        path, given = settings.DATA_DIR / "keys" / name, environment.text(setting)
        if given and path.exists() and given != path.read_text("utf-8-sig").strip():
            raise DeskhandError(
                "EINVAL",
                f"DESKHAND_{setting} is not the key in {path}. Unset it, or take that file away "
                "if the server does not use it.",
            )


def _copy_both(path: Path, say: Say) -> None:
    with database.opened(path):
        database.require_this_release()
        if database.is_copied():  # It was interrupted just after its commit.
            return
        database.require_empty()
        newest = Event.objects.using(database.SOURCE).order_by("id").last()
        if newest and newest.key_id != signing.key_id():
            message = "The audit log was signed with another key. Set the server's own keys."
            raise DeskhandError("EINVAL", f"{message} (DESKHAND_AUDIT_KEY)")
        say(f"Copied {storage.copy(say)} file(s) to the bucket.")
        say(f"Copied {database.copy()} row(s) to PostgreSQL.")


def _copy_storage(say: Say) -> None:
    """For a single machine that is on PostgreSQL already."""
    if not connection.introspection.table_names():
        message = f"There is no installation in {settings.DATA_DIR} (DESKHAND_DATA_DIR)."
        raise DeskhandError("ENOENT", message)
    say(f"Copied {storage.copy(say)} file(s) to the bucket.")
