"""Nodes with data folders of their own, and PostgreSQL, Redis and S3, all on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self
from urllib.parse import urlsplit
from uuid import UUID

import psutil

from tests.harness import s3
from tests.harness.certificates import Certificates, make_certificates
from tests.harness.ports import free_ports
from tests.harness.postgresql import PostgreSQL, postgresql_server, query
from tests.harness.server import Server, Workspace
from tests.harness.waiting import eventually

KEYS = {name: f"{name} of a test cluster" for name in ("secret_key", "audit_key", "secrets_key")}


class Service:
    """A program that listens on a port, and does so again after `stop`."""

    def __init__(self, *command: str) -> None:
        (self.port,) = free_ports(1)
        self._command = [word.format(port=self.port) for word in command]

    def start(self) -> None:
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.process = subprocess.Popen(self._command, cwd=tempfile.gettempdir(), **quiet)
        eventually(self._answers, 60)

    def _answers(self) -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


def redis_with_tls(certificates: Certificates) -> Service:
    options = "--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no".split()
    files = ["--tls-cert-file", certificates.certificate, "--tls-key-file", certificates.key]
    return Service("redis-server", *options, *files, "--save", "")


def find_pgbouncer() -> str | None:
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class PgBouncer(Service):
    """It is in transaction mode. Sessions take turns, so that whatever depends on one fails."""

    def __init__(self, postgresql: PostgreSQL) -> None:
        configuration, users = postgresql.folder / "pgbouncer.ini", postgresql.folder / "users"
        as_user = ["-u", "nobody"] * (os.geteuid() == 0)
        super().__init__(str(find_pgbouncer()), *as_user, str(configuration))
        self._behind = postgresql.port
        users.write_text(f'"deskhand" "{urlsplit(postgresql.url()).password}"\n')
        configuration.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgresql.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {users}\n"
            "pool_mode = transaction\nserver_round_robin = 1\n"
            "max_client_conn = 500\nserver_login_retry = 1\n"
        )

    def url(self, direct: str) -> str:
        return direct.replace(f":{self._behind}/", f":{self.port}/")


class Parts:
    """With `as_hosted`, nodes reach PostgreSQL through PgBouncer, and Redis over TLS."""

    def __init__(self, *, as_hosted: bool = False) -> None:
        self._as_hosted = as_hosted

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # Django sets each session's time zone, unless the server's is UTC already.
            self.postgresql = stack.enter_context(postgresql_server(timezone="Asia/Tokyo"))
            self.s3 = Service(
                sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "{port}"
            )
            self.pgbouncer = PgBouncer(self.postgresql) if self._as_hosted else None
            if self._as_hosted:
                certificates = make_certificates(self.postgresql.folder)
                self.redis = redis_with_tls(certificates)
                self.redis_environment = {
                    "REDIS_URL": f"rediss://127.0.0.1:{self.redis.port}",
                    "DESKHAND_REDIS_CA_FILE": certificates.ca,
                }
            else:
                options = "--bind", "127.0.0.1", "--port", "{port}", "--save", ""
                self.redis = Service("redis-server", *options)
                self.redis_environment = {"REDIS_URL": f"redis://127.0.0.1:{self.redis.port}"}
            for service in filter(None, (self.redis, self.s3, self.pgbouncer)):
                service.start()
                stack.callback(service.stop)
            self.storage = s3.bucket_at(f"http://127.0.0.1:{self.s3.port}")
            self._open = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def objects(self, workspace_id: str) -> dict[str, int]:
        """The keys of a workspace's replica, with their sizes."""
        pages = self.storage.client.get_paginator("list_objects_v2").paginate(Bucket=s3.BUCKET)
        found = (one for page in pages for one in page.get("Contents", ()))
        return {one["Key"]: one["Size"] for one in found if UUID(workspace_id).hex in one["Key"]}

    def shipped(self, workspace_id: str) -> bytes:
        get = self.storage.client.get_object
        keys = self.objects(workspace_id)
        return b"".join(get(Bucket=s3.BUCKET, Key=key)["Body"].read() for key in keys)


class Cluster:
    """Keyword arguments are every node's settings."""

    def __init__(self, parts: Parts, size: int, **settings: object) -> None:
        self.parts, self.database = parts, parts.postgresql.new_database()
        url = parts.pgbouncer.url(self.database) if parts.pgbouncer else self.database
        self.environment = parts.storage.environment | parts.redis_environment
        self.environment["DATABASE_URL"] = url
        self.settings = KEYS | parts.storage.settings | {"cluster": "true"}
        # Spares would cost every node's start, and few tests of a cluster run many commands.
        self.settings |= {"container_spares": 0, "isolate_spares": 1} | settings
        self.nodes = [self.make(f"node-{number}") for number in range(size)]

    def make(self, name: str, **settings: object) -> Server:
        return Server(self.environment, is_new=True, node_name=name, **self.settings | settings)

    def __enter__(self) -> Self:
        """All at once, on an empty database."""
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(Server.start, self.nodes))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Server.__exit__, self.nodes))

    def sql(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        return query(self.database, statement, *values)

    def home_of(self, workspace: Workspace) -> Server | None:
        urls = self.sql(
            "SELECT url FROM workspaces_workspace w JOIN cluster_node n ON n.id = home "
            "WHERE w.id = %s",
            workspace.id,
        )
        return next((node for node in self.nodes if [(node.url,)] == urls), None)

    def apart_from(self, *nodes: Server | None) -> Server:
        return next(node for node in self.nodes if node not in nodes)

    def wait_until_settled(self) -> None:
        """Until every node could take over from another."""
        lease = float(str(self.settings.get("lease_seconds", 15)))
        query = (
            "SELECT 1 FROM cluster_node WHERE is_ready AND expires_at > now() "
            "AND alive_since < now() - make_interval(secs => %s)"
        )
        eventually(lambda: len(self.sql(query, lease / 2)) == len(self.nodes), 60)


@contextmanager
def frozen(node: Server) -> Iterator[None]:
    processes = node.processes()
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()
