"""PostgreSQL's own programs, pointed at the control database."""

import os
import subprocess
from pathlib import Path

from django.db import connection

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


def dump(path: Path) -> None:
    _run("pg_dump", "--format=custom", "--file", path)


def load(path: Path) -> None:
    _run("pg_restore", "--single-transaction", path)
