"""`ws:*` modules: Python functions that agent code may call. They run on the host."""

import json
import logging
import threading
from collections.abc import Callable, Mapping
from contextvars import copy_context
from typing import Any

from isolates.calls import Reply, call
from isolates.limits import Limits
from primitives.errors import DeskhandError

log = logging.getLogger(__name__)

MAX_CONCURRENT = 16
Functions = Mapping[str, Mapping[str, Callable[..., Any]]]  # The keys are a module, then a name.


class TrustedCalls:
    """Each call gets a thread, so that it can overlap others and cannot outstay the timeout."""

    def __init__(self, functions: Functions, limits: Limits) -> None:
        self._functions, self._limits = functions, limits
        self._open = 0
        self._done: list[tuple[int, bytes]] = []

    def exports(self) -> dict[str, list[str]]:
        return {module: list(functions) for module, functions in self._functions.items()}

    @call
    def begin(self, number: int, module: str, name: str, data: bytes) -> None:
        function = self._functions.get(module, {}).get(name)
        if function is None or self._open >= MAX_CONCURRENT:
            raise ConnectionError("a call that the runtime would not make")
        self._limits.check("value_bytes", len(data))
        self._open += 1
        work = self._run, number, function, data
        threading.Thread(target=copy_context().run, args=work, daemon=True).start()

    @call
    def poll(self) -> Reply:
        """Returns the number and the outcome of a call that has ended, if any has."""
        if not self._done:
            return Reply(None, b"")
        self._open -= 1
        return Reply(*self._done.pop(0))

    def _run(self, number: int, function: Callable[..., Any], data: bytes) -> None:
        try:
            outcome = _encoded(value=function(*json.loads(data)))
            self._limits.check("value_bytes", len(outcome))
        except DeskhandError as error:
            outcome = _encoded(code=error.code, message=error.message)
        except BaseException:  # Its text could hold anything of the host's.
            log.exception("A function of a ws: module failed")
            outcome = _encoded(code="EIO", message="It failed; see the server's log.")
        self._done.append((number, outcome))


def _encoded(**fields: Any) -> bytes:
    # What replaces a lone surrogate happens to be its escape in JSON.
    return json.dumps(fields, allow_nan=False, ensure_ascii=False).encode(errors="backslashreplace")
