"""Declaring a periodic task. Each app lists its own in its `tasks.py`."""

from collections.abc import Callable
from contextlib import nullcontext

from celery import current_app, shared_task, signature
from django.conf import settings

from workspaces.placement import placement
from workspaces.store import locks


def every(
    seconds: float,
    name: str,
    work: Callable[[], None],
    *,
    on_leader: bool = False,
    overlaps: bool = True,
) -> None:
    """Schedules `work`. With `on_leader`, one node runs it for the whole cluster. Without
    `overlaps`, a run is skipped while the previous one is still going."""

    @shared_task(name=name)
    def run() -> None:
        if on_leader and not placement.is_leader():
            return
        lock = settings.RUN_DIR / f"{name}.lock"
        with nullcontext(True) if overlaps else locks.held(lock, wait=False) as may_run:
            if may_run:
                work()

    current_app.add_periodic_task(seconds, signature(name), name=name, expires=seconds)
