"""PostgreSQL's own programs, pointed at the control database."""

import os
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

from django.db import connection

from computerd import linux
from primitives.errors import DeskhandError


def require_direct() -> None:
    """Both programs empty their session's search path. Behind a pooler in transaction mode, other
    clients would inherit that session, and find no table."""
    if connection.vendor == "postgresql" and not _has_sessions_of_its_own():
        raise DeskhandError(
            "EINVAL",
            "DATABASE_URL leads to a pooler in transaction mode, whose sessions a backup or a "
            "restore would spoil. For this command, set it to PostgreSQL's own address.",
        )


def _has_sessions_of_its_own() -> bool:
    """A pooler soon gives two clients one session, or one client two."""
    wrapper: Any = connection
    connect = partial(wrapper.Database.connect, **wrapper.get_connection_params(), autocommit=True)
    with connection.wrap_database_errors, connect() as first, connect() as second:
        asked = [first, first, second, second] * 10
        seen = {(id(one), one.execute("SELECT pg_backend_pid()").fetchone()[0]) for one in asked}
    return len(seen) == len({pid for _, pid in seen}) == 2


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


def dump(path: Path) -> None:
    _run("pg_dump", "--format=custom", "--file", path)


def load(path: Path) -> None:
    _run("pg_restore", "--single-transaction", path)
