"""The Celery worker, with the scheduler of periodic tasks beside it."""

import shutil
import threading
import warnings
from typing import Any

from celery import beat, signals
from celery import current_app as app
from celery.exceptions import SecurityWarning
from django.conf import settings

from execution import runner
from execution.admission import memory_guard
from workspaces.store import locks

_SPARE_THREADS = 16  # Periodic tasks must run even when every execution slot is taken.


def find_redis() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def _on_ready(schedules: bool = True) -> None:
    runner.warm_up()
    memory_guard.start()
    locks.acquire(settings.WORKER_LOCK, wait=True)
    if schedules:
        threading.Thread(target=schedule, daemon=True).start()


class _Scheduler(beat.Scheduler):
    """Unlike Celery's default scheduler, it keeps no file."""

    def adjust(self, n: float, drift: float = 0) -> float:
        """Celery wakes 10 ms early and spins, which would be half of an idle server's work."""
        return n


def schedule() -> None:
    app.loader.import_default_modules()  # Each app's tasks add themselves to the schedule.
    beat.Service(app, 1, scheduler_cls=_Scheduler).start()


def _options() -> dict[str, Any]:
    without = {f"without_{name}": True for name in ("gossip", "mingle", "heartbeat")}
    slots = settings.MAX_RUNNING_TOTAL + settings.ISOLATE_RESERVED
    # Threads suffice, because a task only waits for a backend, which enforces its own limits. The
    # slots are doubled because in Code Mode each execution may have one child past the limit.
    return {"pool_cls": "threads", "concurrency": 2 * slots + _SPARE_THREADS, **without}


def run(*, schedules: bool) -> None:
    # Mounting needs root. Celery's objection is to pickled tasks, which are not accepted.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    signals.worker_shutting_down.connect(lambda **_: runner.stop(), weak=False)
    signals.worker_ready.connect(lambda **_: _on_ready(schedules), weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # Django's settings stand.
    app.Worker(quiet=True, **_options()).start()


def run_in_background() -> None:
    """Runs the worker in a thread, for the memory transport, which reaches no other process."""
    app.loader.import_default_modules()
    worker = app.WorkController(ready_callback=lambda _: _on_ready(), **_options())
    threading.Thread(target=worker.start, daemon=True).start()
