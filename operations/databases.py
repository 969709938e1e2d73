"""The `DATABASES` setting."""

import os
from pathlib import Path
from typing import Any
from uuid import UUID

import dj_database_url

from operations import environment as env

_PATIENCE_SECONDS = 10
# Without these, a server that has vanished would keep its callers waiting for a quarter hour.
_TIMEOUTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}


def control(file: Path, has_wal_race: bool) -> dict[str, Any]:
    if url := os.environ.get("DATABASE_URL"):
        given = dict(dj_database_url.parse(url))
    else:
        given = {"ENGINE": "django.db.backends.sqlite3", "NAME": file}
        if not file.exists():
            file.touch(0o600)
    if given["ENGINE"] == "django.db.backends.postgresql":
        return _pooled(given, env.count("DATABASE_CONNECTIONS", 10))
    options = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; "
        "PRAGMA journal_size_limit=33554432; PRAGMA secure_delete=ON; "
        f"PRAGMA wal_autocheckpoint={0 if has_wal_race else 1000}",
    }
    return given | {"CONN_MAX_AGE": None, "OPTIONS": options}


def _pooled(given: dict[str, Any], size: int, **options: object) -> dict[str, Any]:
    pool = {
        "min_size": 0,
        "max_size": size,
        "max_idle": 60,
        "timeout": _PATIENCE_SECONDS,
        # Its pauses double. Giving up early lets the next caller try at once.
        "reconnect_timeout": 2,
    }
    options = _TIMEOUTS | given.get("OPTIONS", {}) | options | {"pool": pool}
    # A server-side cursor outlives its transaction, after which PgBouncer changes sessions.
    ours = {"ENGINE": "operations.postgresql", "DISABLE_SERVER_SIDE_CURSORS": True}
    return given | ours | {"CONN_MAX_AGE": 0, "OPTIONS": options}


def of_a_node(given: dict[str, Any], node_id: UUID) -> dict[str, Any]:
    """Returns a cluster node's three databases. `cluster.models` says what each is for."""
    # By this name, nodes end the transactions of one that has frozen.
    name = f"deskhand {node_id.hex}"
    sizes = {"default": given["OPTIONS"]["pool"]["max_size"], "replicas": 4, "leases": 2}
    return {alias: _pooled(given, size, application_name=name) for alias, size in sizes.items()}
