"""A thread has a connection of the pool only for one statement, or one transaction.

Django would keep it until the request or the task ends. A few slow searches or long commands
would then use up the pool, or without a pool, the server's connections.
"""

import atexit
import select
from typing import Any
from weakref import WeakSet

from django.db.backends.postgresql import base
from django.db.backends.utils import CursorWrapper


class _Cursor(CursorWrapper):
    def close(self) -> None:
        try:
            self.cursor.close()
        finally:
            self.db.cursors.discard(self)
            self.db.release()


def _is_cut(connection: Any) -> bool:
    """An idle connection has something to read only if the server has ended it. Asking the
    server instead would double the round trips."""
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    return bool(poller.poll(0))


class DatabaseWrapper(base.DatabaseWrapper):
    pool: Any
    Database: Any

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.cursors: WeakSet[_Cursor] = WeakSet()
        self._is_connecting = False

    def release(self) -> None:
        is_needed = self.cursors or self.in_atomic_block or self._is_connecting
        if self.autocommit and not is_needed:
            self.close()

    def make_cursor(self, cursor: Any) -> CursorWrapper:
        self.cursors.add(wrapped := _Cursor(cursor, self))
        return wrapped

    def get_autocommit(self) -> bool:
        """Answers without connecting. Django would connect, and nothing would release that."""
        return self.connection is None or self.autocommit

    def set_autocommit(self, autocommit: bool, *arguments: Any, **options: Any) -> None:
        """Releases the connection, since Django ends each transaction with this call."""
        try:
            super().set_autocommit(autocommit, *arguments, **options)
        finally:
            self.release()

    def connect(self) -> None:
        self._is_connecting = True
        try:
            super().connect()
        finally:
            self._is_connecting = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        if self.pool and self.pool.closed:
            # The pool would answer a wrong password with a timeout.
            self.Database.connect(**conn_params).close()
            atexit.register(self.pool.close)
        while _is_cut(connection := super().get_new_connection(conn_params)) and self.pool:
            connection.close()
            self.pool.putconn(connection)
        return connection
