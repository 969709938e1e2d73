import logging
import os
import signal
import socket
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from django.db import DatabaseError, close_old_connections

from egress import authority
from execution import backends, housekeeping
from operations import installation
from operations.backup import leftovers
from operations.health import why_not_started
from operations.management.base import ServerCommand
from operations.supervisor import Child, find_redis
from workspaces.placement import placement
from workspaces.services.housekeeping import recover_all
from workspaces.store import locks

log = logging.getLogger(__name__)

_PYTHON = [sys.executable, "-P", "-m", "operations.cli"]
_PREDECESSOR_SECONDS = 2
_FAILED_STARTS = 4
_LOCKS = installation.SERVER_LOCKS


class Command(ServerCommand):
    help = "Migrate, then run the web server, broker, worker and gateway until SIGTERM."
    process = "serve"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
        parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
        parser.add_argument(
            "--only",
            type=_roles,
            default=set(_LOCKS),
            metavar="ROLES",
            help="some of web, worker and jobs; run the rest with another `serve`",
        )

    def handle(self, host: str, port: int, only: set[str], **_: Any) -> None:
        self._roles = only
        self._is_stopping = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGTERM:
                signal.signal(number, lambda *_: setattr(self, "_is_stopping", True))
        if only != set(_LOCKS) and not (settings.REDIS_URL or find_redis()):
            raise CommandError("--only needs Redis: set REDIS_URL, or install redis-server.")
        for role in sorted(only, reverse=True):
            if locks.acquire_within(settings.DATA_DIR / _LOCKS[role], _PREDECESSOR_SECONDS) is None:
                raise CommandError(f"Another `deskhand serve` is using {settings.DATA_DIR}.")
        # A bad CA file fails here, once, and not in a loop of restarts.
        authority.trusted_by_containers()
        listener = _listen(host, port) if "web" in only else None
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        name = f"[{name}]" if ":" in name else name
        url = f"http://{name}:{listener.getsockname()[1] if listener else port}"

        installation.migrate()
        installation.require_not_clustered()
        if logins := installation.create_first_logins():
            self._welcome(url, *logins)
        placement.start(url if listener else None)
        if "worker" in only:
            leftovers.clear_restores()
            installation.settle()
        children = self._children(listener, name, url)
        try:
            self._supervise(children, url)
        finally:
            self._stop(children)

    def _welcome(self, url: str, password: str, token: str) -> None:
        self.say(
            f"Deskhand keeps its data and keys in {settings.DATA_DIR}.\n"
            "These are shown only once:\n\n"
            f"  Sign in at:  {url}/\n"
            f"  Username:    {installation.ADMIN}\n"
            f"  Password:    {password}\n"
            f"  Agent token: {token}\n\n"
            "Make a workspace:\n\n"
            f"  curl -H 'Authorization: Bearer {token}' {url}/api/v1/workspaces "
            """-d '{"name": "demo"}'\n"""
        )

    def _children(self, listener: socket.socket | None, host: str, url: str) -> dict[str, Child]:
        shared = {
            "DESKHAND_SUPERVISOR_PID": str(os.getpid()),
            "DESKHAND_ALLOWED_HOSTS": ",".join([*settings.ALLOWED_HOSTS, host]),
            "DESKHAND_SERVED_URL": url,
            "DESKHAND_JOBS_APART": str("jobs" not in self._roles),
            "CELERY_SKIP_CHECKS": "1",
        }
        children, redis = dict[str, Child](), find_redis()

        def add(name: str, *arguments: str, **more: Any) -> None:
            children[name] = Child(name, [*_PYTHON, name, *arguments], shared, **more)

        if "worker" in self._roles:
            if redis and not settings.REDIS_URL:
                children["redis"] = _private_redis(redis)
            add("gateway")
        elif "jobs" in self._roles:
            add("jobs")
        if listener:
            fd = listener.fileno()
            add("web", str(fd), pass_fds=(fd,), after_death=lambda: _clean_up(recover_all))
        if not (redis or settings.REDIS_URL):
            self.say(
                "Neither redis-server nor valkey-server is on the PATH, so the worker runs inside "
                "the web process, on Celery's memory transport."
            )
            children["web"].environment = shared | {"DESKHAND_BROKER": "memory://localhost"}
        elif "worker" in self._roles:
            add("worker")
        return children

    def _is_ready(self) -> bool:
        if "worker" in self._roles and why_not_started():
            return False
        if "web" not in self._roles:
            return True
        with suppress(DatabaseError):
            return placement.is_taking_work(needs_worker="worker" in self._roles)
        return False

    def _supervise(self, children: dict[str, Child], url: str) -> None:
        is_ready, failures = False, 0
        while not self._is_stopping:
            failures += sum(child.ensure_running() for child in children.values())
            if not is_ready and failures >= _FAILED_STARTS:
                raise CommandError("The server could not start; the log above says why.")
            if not is_ready and self._is_ready():
                is_ready = True
                if "web" not in self._roles:
                    self.say(f"Deskhand is running: {', '.join(sorted(self._roles))}.")
                    continue
                for name, backend in backends.catalog().items():
                    if reason := backend.why_unavailable():
                        self.say(f"The {name} backend cannot run commands yet. {reason}")
                self.say(f"Deskhand is ready at {url} (API reference: {url}/api/v1/docs)")
            time.sleep(0.1)

    def _stop(self, children: dict[str, Child]) -> None:
        """The web server outlasts the executions, so that their clients get a final status."""
        if "worker" in children:
            children["worker"].stop()
        if "worker" in self._roles:
            _clean_up(housekeeping.settle_everything)
        for child in reversed(children.values()):
            child.stop()
        if "worker" in self._roles:
            _clean_up(installation.settle)
        _clean_up(lambda: placement.stop(resign="web" in self._roles))


def _roles(text: str) -> set[str]:
    if not (roles := {*text.split(",")}) <= _LOCKS.keys():
        raise ArgumentTypeError(f"give some of {', '.join(_LOCKS)}")
    return roles


def _clean_up(work: Callable[[], None]) -> None:
    """Only logs a failure, because trouble with the database must not end the supervisor."""
    try:
        close_old_connections()
        work()
    except Exception:
        log.exception("Clearing up failed. The next start does it again.")


def _listen(host: str, port: int) -> socket.socket:
    """Binds the port in the supervisor, so that connections wait while the web process restarts."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    deadline = time.monotonic() + _PREDECESSOR_SECONDS
    while True:
        try:
            listener = socket.create_server((host, port), family=family, backlog=2048)
        except (OSError, OverflowError) as error:
            if time.monotonic() > deadline:
                raise CommandError(f"Cannot listen on {host}, port {port}: {error}") from error
            time.sleep(0.05)
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener


def _private_redis(program: str) -> Child:
    # It keeps nothing on disk: the database knows which executions still need a task.
    options = {"port": "0", "unixsocket": str(settings.REDIS_SOCKET), "unixsocketperm": "600"}
    options |= {"save": "", "dir": str(settings.RUN_DIR), "logfile": "redis.log"}
    return Child("redis", [program, *(x for k, v in options.items() for x in (f"--{k}", v))], {})
