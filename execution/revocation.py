"""Ends the commands and jobs of tokens that are revoked or have expired.

A thread of each web process polls the control database, and is sent no message. It therefore needs
no Redis, and also notices an expiry, an edit in the admin and another node's work.
"""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from django.db import close_old_connections, connection

from computerd import client
from execution import lifecycle
from execution.admission import local, running
from execution.container_registry import containers_folder, workspace_id_in
from execution.services import executions
from workspaces.models import Workspace
from workspaces.services import tokens
from workspaces.withdrawal import CHECK_SECONDS

log = logging.getLogger(__name__)

# Containers are asked in every round for this long after a token has ended, since a command may
# leave a job just then. Otherwise they are asked once in this time.
_RECENTLY = timedelta(seconds=30)


class Enforcer:
    def __init__(self) -> None:
        self._under_way: dict[Hashable, threading.Thread] = {}
        self._audited: set[int] = set()
        self._asked_at = self._logged_at = -math.inf

    def run_for_ever(self) -> None:
        while True:
            self._guarded(self._check)
            time.sleep(CHECK_SECONDS)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            close_old_connections()
            work()
        except Exception as error:  # The next round tries again.
            if time.monotonic() - self._logged_at > 60:  # An outage would fill the log.
                self._logged_at = time.monotonic()
                log.warning("The work of revoked tokens could not be checked: %r", error)

    def _in_thread(self, key: Hashable, work: Callable[[], None]) -> None:
        """A container or a worker that does not answer holds up only itself."""

        def run() -> None:
            self._guarded(work)
            self._under_way.pop(key, None)
            connection.close()

        if not ((earlier := self._under_way.get(key)) and earlier.is_alive()):
            self._under_way[key] = thread = threading.Thread(target=run, daemon=True)
            thread.start()

    def _check(self) -> None:
        active = dict(running.on_this_node().values_list("pk", "actor"))
        self._audited.intersection_update(active)
        ended = _ended(active.values())
        for pk, actor in active.items():
            if actor in ended:
                self._in_thread(pk, partial(self._kill, pk, ended[actor]))
        is_due = time.monotonic() - self._asked_at > _RECENTLY.total_seconds()
        if is_due or tokens.any_ended_within(_RECENTLY):
            self._asked_at = time.monotonic()
            for name in local.running():
                self._in_thread(name, partial(_kill_jobs, name))

    def _kill(self, pk: int, why: dict[str, str]) -> None:
        """It sends SIGKILL, since a second of grace would be a second more of access."""
        if (execution := lifecycle.load(pk)) is None or execution.is_final:
            return
        executions.cancel(execution, signal.SIGKILL)
        if pk not in self._audited:
            self._audited.add(pk)
            detail = {"signal": signal.SIGKILL.name, **why}
            execution.workspace.record_event("exec.kill", execution=execution.name, detail=detail)


def _ended(actors: Iterable[str]) -> dict[str, dict[str, str]]:
    """Returns an event's detail for each of these actors whose work must end."""
    return {name: {"token": name, "reason": why} for name, why in tokens.ended(actors).items()}


def _kill_jobs(container: str) -> None:
    folder = containers_folder() / container
    with suppress(client.NotRunning):
        for actor, why in _ended(client.ask(folder, "job_owners")).items():
            if count := client.ask(folder, "kill_jobs_of_actor", actor=actor):
                for workspace in Workspace.objects.filter(pk=workspace_id_in(container)):
                    workspace.record_event("process.kill", detail={"processes": count, **why})
