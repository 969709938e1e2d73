"""A PostgreSQL server of the tests' own, on loopback."""

import atexit
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import psycopg

from tests.harness.ports import free_ports
from tests.harness.waiting import eventually

_NOBODY = 65534
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "fsync": "off",
    "full_page_writes": "off",
    "shared_buffers": "32MB",
    "timezone": "UTC",
}


def _programs() -> Path | None:
    """Debian keeps the server's programs off the PATH."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((p.parent for p in found), key=lambda p: float(p.parent.name), default=None)


def why_no_postgresql() -> str | None:
    return None if _programs() else "PostgreSQL is not installed"


class PostgreSQL:
    """Keyword arguments are its settings, such as `max_connections`."""

    def __init__(self, folder: Path, **settings: object) -> None:
        self.folder = folder
        self.port = 0
        self._settings = _SETTINGS | {"unix_socket_directories": folder} | settings
        self._password = secrets.token_hex(16)
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def url(self, database: str = "postgres", *, by_socket: bool = False) -> str:
        """The unix socket can be reached from another network namespace too."""
        host = quote(str(self.folder), safe="") if by_socket else "127.0.0.1"
        return f"postgres://deskhand:{self._password}@{host}:{self.port}/{database}"

    def new_database(self) -> str:
        return new_database(self.url())

    def _spawn(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        if (programs := _programs()) is None:
            raise RuntimeError(why_no_postgresql())
        # PostgreSQL refuses to run as root.
        identity: dict[str, Any] = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [programs / name, "-D", self.folder / "data", *arguments],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **(identity if os.geteuid() == 0 else {}),
            )

    def initialise(self) -> None:
        (self.folder / "password").write_text(self._password)
        if os.geteuid() == 0:
            for path in (self.folder, self.folder / "password"):
                os.chown(path, _NOBODY, _NOBODY)
        options = ("--username=deskhand", "--pwfile=password", "--auth=scram-sha-256")
        if self._spawn("initdb", *options, "--encoding=UTF8", "--locale=C", "--no-sync").wait():
            raise RuntimeError(f"initdb failed:\n{self.log}")
        self.folder.chmod(0o711)  # Servers of other users come by the socket, with the password.

    def start(self) -> None:
        """After `stop`, on the same port."""
        if not self.port:
            (self.port,) = free_ports(1)
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        self._process = process = self._spawn("postgres", f"--port={self.port}", *options)
        eventually(lambda: process.poll() is not None or self._answers())
        if process.poll() is not None:
            raise RuntimeError(f"PostgreSQL did not start:\n{self.log[-2000:]}")

    def _answers(self) -> bool:
        try:
            query(self.url(by_socket=True), "SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    def stop(self) -> None:
        """Ends every connection, as a restart by an admin does."""
        if self._process:
            self._process.send_signal(signal.SIGINT)
            self._process.wait(60)


def query(url: str, statement: str, *values: object) -> list[tuple[Any, ...]]:
    with psycopg.connect(url, autocommit=True, connect_timeout=10) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []


def new_database(server_url: str, *, like: str | None = None) -> str:
    """The DATABASE_URL of an empty database, or of a copy of the one at another URL."""
    name = f"d{secrets.token_hex(6)}"
    template = urlsplit(like).path[1:] if like else "template0"
    query(server_url, f"CREATE DATABASE {name} TEMPLATE {template}")
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()


@contextmanager
def postgresql_server(**settings: object) -> Iterator[PostgreSQL]:
    server = PostgreSQL(Path(tempfile.mkdtemp(prefix="deskhand-postgresql-")), **settings)
    try:
        server.initialise()
        server.start()
        yield server
    finally:
        server.stop()
        shutil.rmtree(server.folder, ignore_errors=True)


everything_url = ""


def use_for_everything() -> str:
    """Until this process ends, each `Server` gets a database of this server."""
    global everything_url
    atexit.register((stack := ExitStack()).close)
    everything_url = stack.enter_context(postgresql_server(max_connections=300)).url(by_socket=True)
    return everything_url
