"""Bringing a data folder up to date, and what the first start creates."""

import secrets
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from audit import signing
from audit.models import Event
from cluster.models import Cluster, Node, Replica
from computerd.pool import sweep_spares
from execution import housekeeping
from execution.container_registry import containers_folder
from primitives.errors import DeskhandError
from sharing.services import artifacts
from workspaces.access import Actor
from workspaces.models import Team, Workspace, default_scopes
from workspaces.placement import placement
from workspaces.services import teams, tokens
from workspaces.services.housekeeping import recover_all, sign_checkpoints
from workspaces.store import locks

ADMIN = "admin"
NOT_FOUND = f"There is no installation in {settings.DATA_DIR} (DESKHAND_DATA_DIR)."
SERVER_LOCKS = {"web": "web.lock", "worker": "serve.lock", "jobs": "jobs.lock"}


def _is_behind() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def migrate() -> None:
    with locks.held(settings.DATA_DIR / "migrate.lock"), placement.migrating():
        _require_matching_database()
        # A migration may seal values, and must not do so with a stray key.
        placement.check_keys()
        if Event._meta.db_table in connection.introspection.table_names():
            _check_audit_key()
        if _is_behind():
            call_command("migrate", verbosity=0, interactive=False)
        placement.join()
        teams.default()


def moved_mark() -> Path:
    """Names the file that `deskhand move` leaves in the data folder."""
    return Path(settings.DATA_DIR, "moved")


def sqlite_file() -> Path | None:
    """Ignores the empty file that the settings make whenever DATABASE_URL is unset."""
    path = Path(settings.DATA_DIR, "control.sqlite3")
    return path if path.exists() and path.stat().st_size else None


def _require_matching_database() -> None:
    """Refuses a start that would split the data folder from its database."""
    if connection.vendor == "sqlite" and moved_mark().exists():
        raise DeskhandError(
            "EINVAL",
            f"{settings.DATA_DIR} has been moved into a cluster, and its SQLite database is out "
            "of date. Set DATABASE_URL, REDIS_URL and DESKHAND_S3_BUCKET.",
        )
    # A new cluster would take the folder's checkpoints, and none of its rows.
    if settings.CLUSTER and sqlite_file() and not connection.introspection.table_names():
        advice = "Check DATABASE_URL" if moved_mark().exists() else "Run `deskhand move` first"
        raise DeskhandError(
            "EINVAL",
            f"The database is empty, and {settings.DATA_DIR} holds an installation. {advice}, "
            "or start a new cluster from an empty DESKHAND_DATA_DIR.",
        )


def require_not_clustered() -> None:
    if not settings.CLUSTER and Replica.objects.filter(serial__gt=0).exists():
        raise DeskhandError(
            "EINVAL",
            "This database is a cluster's, whose workspaces are in its object storage. Set "
            "REDIS_URL and DESKHAND_S3_BUCKET, or restore a backup to go back to one machine.",
        )


def forget_the_cluster() -> None:
    """Makes a restored backup a single machine's, since it has every workspace's folder."""
    with locks.held(settings.DATA_DIR / "migrate.lock"):
        call_command("migrate", verbosity=0, interactive=False)
    with transaction.atomic():
        Workspace.objects.update(home=None, epoch=0)
        for model in (Replica, Node, Cluster):
            model.objects.all().delete()


def _check_audit_key() -> None:
    """Refuses the wrong key, because an event signed with it could never be taken back."""
    newest = Event.objects.order_by("-id").values_list("key_id", flat=True).first()
    if newest not in (None, signing.key_id()) and not settings.AUDIT_START_OVER:
        raise DeskhandError(
            "EINVAL",
            "The audit log was signed with another key. Set DESKHAND_AUDIT_KEY as for the "
            "server, or restore keys/audit. If the key is lost, see DESKHAND_AUDIT_START_OVER.",
        )


def settle() -> None:
    """Repairs whatever a crash, or a backup, caught half done. No worker may be running.

    It takes down leftover containers, settles active executions, writes missing events and deletes
    abandoned drafts. Only background work since its last timed commit is lost.
    """
    housekeeping.settle_everything()
    sweep_spares(containers_folder(), wait=True)
    recover_all()
    artifacts.repair_all()
    sign_checkpoints()


def require() -> None:
    """Raises if there is no installation, so that a check cannot pass in the wrong folder."""
    _require_matching_database()
    if Team._meta.db_table not in connection.introspection.table_names():
        raise DeskhandError("ENOENT", NOT_FOUND)
    if _is_behind():  # Its tables are an older release's.
        migrate()


def create_first_logins() -> tuple[str, str] | None:
    """Returns a new admin's password and an agent's token, unless there already is a user."""
    with placement.migrating(), transaction.atomic():
        if User.objects.exists():
            return None
        password = secrets.token_urlsafe(15)
        User.objects.create_superuser(ADMIN, password=password)
        teams.record_for_installation("system", "user.create", ADMIN)
        _, token = tokens.create(Actor("system", teams.default().id), "agent", default_scopes())
    return password, token
