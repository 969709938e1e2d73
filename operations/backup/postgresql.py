"""PostgreSQL's own programs, pointed at the control database.

Both empty their session's search path. Behind a pooler such as PgBouncer, other clients inherit
that session, and then find no table.
"""

import os
import subprocess
from pathlib import Path

from django.db import connection, transaction

from computerd import linux
from primitives.errors import DeskhandError


def _run(name: str, *arguments: str | Path) -> None:
    if (program := linux.which(name)) is None:
        raise DeskhandError("EUNAVAILABLE", f"With PostgreSQL, this needs {name} on the PATH.")
    command, added = connection.client.settings_to_cmd_args_env(connection.settings_dict, [])
    *options, database = command[1:]
    done = subprocess.run(
        [program, *options, "--no-owner", "--no-privileges", f"--dbname={database}", *arguments],
        env=os.environ | (added or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if done.returncode:
        raise DeskhandError("EIO", f"{name} failed: {done.stderr.decode(errors='replace')[-500:]}")


def is_pooled() -> bool:
    """A pooler greets its client with a process id of its own making."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return bool(cursor.fetchone()[0] != connection.connection.info.backend_pid)


def dump(path: Path) -> None:
    _run("pg_dump", "--format=custom", "--file", path)


def load(path: Path) -> None:
    try:
        _run("pg_restore", "--single-transaction", path)
    finally:
        if is_pooled():
            _discard_sessions()


def _discard_sessions() -> None:
    """No server uses a database that is being restored, so its idle sessions are the pooler's."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("RESET ALL")
        cursor.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND usename = current_user AND state = 'idle'"
        )
