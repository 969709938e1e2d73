"""Keeps sandboxes that grow after their admission from using up this node's memory.

Idle containers are stopped as soon as the reserve is touched. Once half of it is gone, the
sandbox that uses most is ended. It runs in the worker, which has the isolates.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from django.db import connection

from computerd import client
from computerd import memory as host_memory
from execution.admission import containers, local, memory
from execution.container_registry import containers_folder
from isolates import host as isolates
from primitives.errors import DeskhandError
from workspaces.store import locks

log = logging.getLogger(__name__)

End = Callable[[DeskhandError], None]

_BYTES_A_SECOND = 4 << 30  # The next check comes before this pace could reach the reserve.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 1
_LEAST_WORTH_ENDING = 32 << 20
_RELEASE_SECONDS = 2

_is_evicting = threading.Event()


def start() -> None:
    """There are two threads, since one must keep watch while the other stops a container."""
    for duty in ((1, _stop_idle), (1 / 2, _end_largest)):
        threading.Thread(target=_watch, args=duty, daemon=True).start()


def _watch(share_of_reserve: float, relieve: Callable[[], None]) -> None:
    while True:
        pause: float = _LONGEST_PAUSE
        with _logging_faults():
            if (room := memory.room(share_of_reserve)) < 0:
                relieve()
            pause = min(max(room / _BYTES_A_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        time.sleep(pause)


@contextmanager
def _logging_faults() -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("Memory could not be freed")


def _stop_idle() -> None:
    try:
        if not (idle := local.longest_idle(containers.unused())):
            time.sleep(_LONGEST_PAUSE / 2)
        for name in idle:
            _is_evicting.set()
            if memory.room() < 0:
                local.evict(name, "memory")
    finally:
        _is_evicting.clear()
        connection.close()


def _end_largest() -> None:
    host = host_memory.of_host(with_swap=True)
    # Idle containers get the time that a further quarter of the reserve gives them.
    if host.available >= memory.reserve(host) // (4 if _is_evicting.is_set() else 2):
        return
    sandboxes = dict(_sandboxes())
    pid, size = max(host_memory.used_by(sandboxes), key=lambda found: found[1], default=(0, 0))
    deadline = time.monotonic() + _RELEASE_SECONDS
    if size < _LEAST_WORTH_ENDING:  # Something else has the memory.
        time.sleep(_LONGEST_PAUSE / 4)
        return
    message = (
        f"The server was running out of memory, and this sandbox used the most: {size} bytes. "
        "It was stopped (DESKHAND_MEMORY_RESERVE_BYTES)."
    )
    error = DeskhandError("ENOMEM", message)
    threading.Thread(target=sandboxes[pid], args=(error,), daemon=True).start()
    while time.monotonic() < deadline:  # Otherwise the same shortage would end another.
        time.sleep(_SHORTEST_PAUSE)
        if dict(host_memory.used_by([pid])).get(pid, 0) < _LEAST_WORTH_ENDING:
            break


def _sandboxes() -> Iterator[tuple[int, End]]:
    """Yields each one's pid and a way to end it. Containers outlive a worker, so they are found
    by their folders."""
    for pid, run in list(isolates.running.items()):
        yield pid, partial(_end_isolate, run)
    for path in containers_folder().glob(f"*/{client.PID_FILE}"):
        with suppress(OSError, ValueError):
            if locks.is_held(client.lock_path(path.parent)):
                yield int(path.read_text()), partial(_end_container, path.parent)


def _end_isolate(run: isolates.Run, error: DeskhandError) -> None:
    run.end(isolates.Ending.failure(error))


def _end_container(folder: Path, error: DeskhandError) -> None:
    with _logging_faults(), suppress(client.NotRunning):
        client.ask(folder, "abort", code=error.code, message=error.message)
        local.record_eviction(folder.name, {"limit": "memory", "busy": True})
    connection.close()
