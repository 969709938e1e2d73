from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from django.db import connection

from audit import signing
from audit.models import Event
from operations import environment, installation
from operations.management.base import ServerCommand, local_actor_name
from operations.moving import database, storage
from primitives import disk
from workspaces import keyfiles
from workspaces.placement import placement
from workspaces.services.teams import record_for_installation
from workspaces.store import locks


class Command(ServerCommand):
    help = (
        "Copy a single machine's database and storage to the PostgreSQL and the bucket of a new "
        "cluster. Stop the server, and run this with its data folder and the cluster's settings."
    )

    def handle(self, **_: Any) -> None:
        if not settings.CLUSTER:
            raise CommandError(
                "Give the cluster's settings: a DATABASE_URL for PostgreSQL, REDIS_URL and "
                "DESKHAND_S3_BUCKET, and not DESKHAND_CLUSTER=false."
            )
        try:
            with _server_stopped():
                is_new = not installation.moved_mark().exists()
                if is_new:
                    self._move()
                installation.migrate()  # This hands the audit checkpoints over to the cluster.
        except OSError as error:
            raise CommandError(f"{error.filename}: {error.strerror}.") from error
        if not is_new:
            self.say(f"{settings.DATA_DIR} has been moved already.")
            return
        record_for_installation(local_actor_name(), "node.move", settings.NODE_NAME)
        self.say(f"{settings.DATA_DIR} is moved. Start it with these settings, before other nodes.")

    def _move(self) -> None:
        """Changes nothing in the single machine's data until both copies are whole."""
        _require_same_keys()
        with placement.migrating():
            if path := installation.sqlite_file():
                self._copy_storage_and_database(path)
            elif connection.introspection.table_names():  # It is on PostgreSQL already.
                self.say(f"Copied {storage.copy(self.say)} file(s) to the bucket.")
            else:
                raise CommandError(installation.NOT_FOUND)
        installation.moved_mark().touch(0o600)
        disk.sync(settings.DATA_DIR)

    def _copy_storage_and_database(self, path: Path) -> None:
        with database.opened(path):
            database.require_this_release()
            if database.is_copied():  # An earlier move was interrupted just after its commit.
                return
            database.require_empty()
            newest = Event.objects.using(database.SOURCE).order_by("id").last()
            if newest and newest.key_id != signing.key_id():
                message = "The audit log was signed with another key. Set the server's own keys."
                raise CommandError(f"{message} (DESKHAND_AUDIT_KEY)")
            self.say(f"Copied {storage.copy(self.say)} file(s) to the bucket.")
            self.say(f"Copied {database.copy()} row(s) to PostgreSQL.")


@contextmanager
def _server_stopped() -> Iterator[None]:
    with ExitStack() as held:
        for name in installation.SERVER_LOCKS.values():
            if not held.enter_context(locks.held(settings.DATA_DIR / name, wait=False)):
                message = f"A server, or another move, is using {settings.DATA_DIR}. Stop it first."
                raise CommandError(message)
        yield


def _require_same_keys() -> None:
    """Refuses a wrong key, which the cluster would keep for good though it opens no secret."""
    for setting, name in keyfiles.OF_SETTINGS.items():
        path, given = settings.DATA_DIR / keyfiles.FOLDER / name, environment.text(setting)
        if given and path.exists() and given != path.read_text("utf-8-sig").strip():
            raise CommandError(
                f"DESKHAND_{setting} is not the key in {path}. Unset it, or take that file away "
                "if the server does not use it."
            )
