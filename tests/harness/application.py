"""The ASGI application in the tests' own process, behind the same client as a `Server`.

It has no worker, gateway or periodic jobs, so it answers requests and runs no command.
"""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import httpx
from anyio.from_thread import BlockingPortal, start_blocking_portal
from django.core.management import call_command
from django.db import connection, transaction

from config.asgi import Router
from tests.harness.server import ALL_SCOPES, Api


class _Transport(httpx.BaseTransport):
    def __init__(self, portal: BlockingPortal) -> None:
        self._portal = portal
        self._asgi = httpx.ASGITransport(Router())

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        request.read()
        return self._portal.call(self._answer, request)

    async def _answer(self, request: httpx.Request) -> httpx.Response:
        response = await self._asgi.handle_async_request(request)
        body = httpx.ByteStream(await response.aread())
        return httpx.Response(response.status_code, headers=response.headers, stream=body)


class Application(Api):
    url = "http://localhost"

    def __init__(self, portal: BlockingPortal) -> None:
        super().__init__(_Transport(portal))
        self.admin_token = self.token(ALL_SCOPES)
        self.api = self.client(self.admin_token)

    def token(self, scopes: str, *arguments: str) -> str:
        printed = io.StringIO()
        call_command(
            "token", "create", "--name=test", "--scopes", scopes, *arguments, stdout=printed
        )
        return printed.getvalue().strip()


@contextmanager
def in_this_process() -> Iterator[Application]:
    """Its views run in other threads, so it commits for real, and the database is reset after."""
    reset = _resetting_sqlite if connection.vendor == "sqlite" else _resetting_postgresql
    with reset(), start_blocking_portal() as portal:
        yield Application(portal)


@contextmanager
def _resetting_sqlite() -> Iterator[None]:
    """Django's flush cannot do it, since the audit log refuses deletions."""
    with closing(sqlite3.connect(":memory:")) as before:
        connection.ensure_connection()
        connection.connection.backup(before)
        yield
        connection.ensure_connection()
        before.backup(connection.connection)


@contextmanager
def _resetting_postgresql() -> Iterator[None]:
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names(cursor)
        empty = [name for name in tables if not cursor.execute(f"TABLE {name} LIMIT 1").fetchall()]
    yield
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")  # No trigger fires.
        cursor.execute(f"TRUNCATE {', '.join(empty)}")
