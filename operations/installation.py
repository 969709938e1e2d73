"""Bringing a data folder up to date, and what the first start creates."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection, connections, transaction
from django.db.migrations.executor import MigrationExecutor

from audit import checkpoints, signing
from audit.models import Event
from cluster import bucket, nodes
from cluster.models import REPLICAS, Cluster, Node, Replica
from execution import housekeeping
from operations.moving import marks
from primitives.errors import DeskhandError
from sharing.services import artifacts
from workspaces.access import Actor
from workspaces.models import Team, Workspace, default_scopes
from workspaces.services import teams, tokens
from workspaces.services.housekeeping import recover_all, sign_checkpoints
from workspaces.store import locks

ADMIN = "admin"
SERVER_LOCKS = {"web": "web.lock", "worker": "serve.lock", "jobs": "jobs.lock"}


def _is_behind() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def migrate() -> None:
    with locks.held(settings.DATA_DIR / "migrate.lock"), one_node_at_a_time():
        marks.require_matching_database()
        _check_keys()  # A migration may seal values, and must not do so with a stray key.
        if _is_behind():
            call_command("migrate", verbosity=0, interactive=False)
        if settings.CLUSTER:
            nodes.require_same_keys()
            bucket.require_ours()
            _share_with_the_cluster()
        teams.default()


def _check_keys() -> None:
    tables = connection.introspection.table_names()
    if settings.CLUSTER and Cluster._meta.db_table in tables and Cluster.objects.exists():
        nodes.require_same_keys()  # Its advice is the better one.
    if Event._meta.db_table in tables:
        _check_audit_key()


@contextmanager
def one_node_at_a_time() -> Iterator[None]:
    if not settings.CLUSTER:
        yield
        return
    with transaction.atomic(REPLICAS), connections[REPLICAS].cursor() as cursor:
        # Under another name, so that it is not taken for a stalled transaction of a dead node.
        cursor.execute("SET LOCAL application_name = 'deskhand start'")
        cursor.execute("SELECT pg_advisory_xact_lock(1, 1)")
        yield


def _share_with_the_cluster() -> None:
    """The checkpoints that this node kept as a single machine."""
    own, shared = checkpoints.shelves
    try:
        ours = {f"{team}.json" for team in Team.objects.values_list("id", flat=True)}
        names = own.names() if ours & {*own.names()} else []  # Or they are another installation's.
        if names:
            for name in {*names} - {*shared.names()}:
                shared.write(name, own.read(name))
        for path in (settings.AUDIT_CHECKPOINT_DIR / name for name in names):
            path.rename(path.with_suffix(".adopted"))
        teams.default()
    except OSError as error:
        raise DeskhandError("EUNAVAILABLE", str(error)) from error


def require_not_clustered() -> None:
    if not settings.CLUSTER and Replica.objects.filter(serial__gt=0).exists():
        raise DeskhandError(
            "EINVAL",
            "This database is a cluster's, whose workspaces are in its object storage. Set "
            "REDIS_URL and DESKHAND_S3_BUCKET, or restore a backup to go back to one machine.",
        )


def forget_the_cluster() -> None:
    """For a restored backup, which has every workspace's folder."""
    with locks.held(settings.DATA_DIR / "migrate.lock"):
        call_command("migrate", verbosity=0, interactive=False)
    with transaction.atomic():
        Workspace.objects.update(home=None, epoch=0)
        for model in (Replica, Node, Cluster):
            model.objects.all().delete()


def _check_audit_key() -> None:
    """An event signed with the wrong key could never be taken back."""
    newest = Event.objects.order_by("-id").values_list("key_id", flat=True).first()
    if newest not in (None, signing.key_id()) and not settings.AUDIT_START_OVER:
        raise DeskhandError(
            "EINVAL",
            "The audit log was signed with another key. Set DESKHAND_AUDIT_KEY as for the "
            "server, or restore keys/audit. If the key is lost, see DESKHAND_AUDIT_START_OVER.",
        )


def settle() -> None:
    """While no worker runs: mends whatever a crash, or a backup, caught half done."""
    housekeeping.settle_everything()
    recover_all()
    artifacts.clear_up()
    sign_checkpoints()


def require() -> None:
    """For checks, which must not pass just because they looked in the wrong folder."""
    marks.require_matching_database()
    if Team._meta.db_table not in connection.introspection.table_names():
        message = f"There is no installation in {settings.DATA_DIR} (DESKHAND_DATA_DIR)."
        raise DeskhandError("ENOENT", message)
    if _is_behind():  # Its tables are an older release's.
        migrate()


def create_first_logins() -> tuple[str, str] | None:
    """The admin's password and an agent's token, unless there already is a user."""
    with one_node_at_a_time(), transaction.atomic():
        if User.objects.exists():
            return None
        password = secrets.token_urlsafe(15)
        User.objects.create_superuser(ADMIN, password=password)
        teams.record_for_installation("system", "user.create", ADMIN)
        _, token = tokens.create(Actor("system", teams.default().id), "agent", default_scopes())
    return password, token
