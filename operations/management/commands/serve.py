import multiprocessing
import os
import signal
import socket
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.management.base import CommandError
from django.db import DatabaseError

from computerd import linux
from computerd.runtimes import delegation
from egress import authority
from egress.gateway import server as gateway
from execution import backends, housekeeping
from execution.backends.container import CHOICE
from operations import image, installation, storage_check, web, worker
from operations.backup import leftovers
from operations.cli import lasting_imports
from operations.health import why_not_started
from operations.management.base import ServerCommand
from operations.management.supervisor import STOP_SIGNALS, Child
from operations.observability import process_slots, startup
from operations.worker import find_redis
from sharing import internal
from workspaces.placement import placement
from workspaces.services.housekeeping import recover_all
from workspaces.store import locks

_PREDECESSOR_SECONDS = 2
_FAILED_STARTS = 4
_LOCKS = installation.SERVER_LOCKS


class Command(ServerCommand):
    help = "Migrate, then run the web server, broker, worker and gateway until SIGTERM."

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
        startup.start("serve")
        self._roles = only
        self._is_stopping = False
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGTERM:
                signal.signal(number, lambda *_: setattr(self, "_is_stopping", True))
        if only != set(_LOCKS) and not (settings.REDIS_URL or find_redis()):
            raise CommandError("--only needs Redis: set REDIS_URL, or install redis-server.")
        self._private_fds = [*process_slots.held, *map(_lock, sorted(only, reverse=True))]
        # A bad CA file fails here, once, and not in a loop of restarts.
        authority.trusted_by_containers()
        listener = _listen(host, port) if "web" in only else None
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        name = f"[{name}]" if ":" in name else name
        url = f"http://{name}:{listener.getsockname()[1] if listener else port}"
        settings.SERVED_URL, settings.SUPERVISOR_PID = url, os.getpid()
        settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, name]

        if "worker" in only:
            delegation.enter_leaf()
        with lasting_imports():
            admin.autodiscover()  # This imports most of the code, once for all children.
        if not Child("start", self._prepare).run():
            sys.exit(1)
        children = self._children(listener)
        try:
            self._supervise(children)
        finally:
            self._stop(children)

    def _prepare(self) -> None:
        storage_check.require_usable()
        installation.migrate()
        installation.require_not_clustered()
        if logins := installation.create_first_logins():
            self._welcome(settings.SERVED_URL, *logins)
        placement.start(settings.SERVED_URL if "web" in self._roles else None)
        if "worker" in self._roles:
            CHOICE.forget()
            leftovers.clear_restores()
            installation.settle()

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

    def _children(self, listener: socket.socket | None) -> dict[str, Child]:
        children, redis = dict[str, Child](), find_redis()

        def add(name: str, work: Callable[[], None]) -> None:
            unneeded = [listener.fileno()] if listener and name != "web" else []
            children[name] = Child(name, partial(_run, name, work), self._private_fds + unneeded)

        if "worker" in self._roles:
            if redis and not settings.REDIS_URL:
                children["redis"] = Child("redis", partial(_become_redis, redis))
            add("gateway", partial(gateway.run, internal))
        elif "jobs" in self._roles:
            add("jobs", worker.schedule)
        if listener:
            add("web", partial(web.run, listener))
            children["web"].after_death = Child("repair", recover_all).run
        if not (redis or settings.REDIS_URL):
            self.say(
                "Neither redis-server nor valkey-server is on the PATH, so the worker runs inside "
                "the web process, on Celery's memory transport."
            )
            settings.CELERY_BROKER_URL = "memory://localhost"
            settings.CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.005}
        elif "worker" in self._roles:
            add("worker", partial(worker.run, schedules="jobs" in self._roles))
        return children

    def _is_ready(self) -> bool:
        if "worker" in self._roles and why_not_started():
            return False
        if "web" not in self._roles:
            return True
        with suppress(DatabaseError):
            return placement.is_taking_work(needs_worker="worker" in self._roles)
        return False

    def _announce(self) -> None:
        while not self._is_ready():
            time.sleep(0.05)
        if "web" not in self._roles:
            self.say(f"Deskhand is running: {', '.join(sorted(self._roles))}.")
            return
        url = settings.SERVED_URL
        self.say(f"Deskhand is ready at {url} (API reference: {url}/api/v1/docs)")

    def _check_backends(self) -> None:
        """It runs beside the server, since a trial container or a build takes a while."""
        if image.is_wanted():
            image.prepare_for_server(self.say)
        for name, backend in backends.catalog().items():
            if reason := backend.why_unavailable():
                self.say(f"The {name} backend cannot run commands yet. {reason}")

    def _supervise(self, children: dict[str, Child]) -> None:
        waiting, failures = Child("ready", self._announce).start(), 0
        checking = Child("backends", self._check_backends, self._private_fds)
        if "worker" in self._roles:
            checking.start()
        try:
            while not self._is_stopping:
                failures += sum(child.ensure_running() for child in children.values())
                if waiting.is_alive() and failures >= _FAILED_STARTS:
                    raise CommandError("The server could not start; the log above says why.")
                multiprocessing.active_children()  # This reaps those that ran once.
                time.sleep(0.1)
        finally:
            waiting.kill()
            checking.interrupt()

    def _stop(self, children: dict[str, Child]) -> None:
        """The web server outlasts the executions, so that their clients get a final status. The
        next start repeats any step here that fails."""
        if "worker" in children:
            children["worker"].stop()
        if "worker" in self._roles:
            Child("stop", housekeeping.settle_everything).run()
        for child in reversed(children.values()):
            child.stop()
        if "worker" in self._roles:
            Child("stop", installation.settle).run()
        Child("stop", partial(placement.stop, resign="web" in self._roles)).run()


def _run(process: str, work: Callable[[], None]) -> None:
    linux.raise_descriptor_limit()
    startup.start(process)
    try:
        work()
    finally:
        startup.stop()


def _lock(role: str) -> int:
    fd = locks.acquire_within(settings.DATA_DIR / _LOCKS[role], _PREDECESSOR_SECONDS)
    if fd is None:
        raise CommandError(f"Another `deskhand serve` is using {settings.DATA_DIR}.")
    return fd


def _roles(text: str) -> set[str]:
    if not (roles := {*text.split(",")}) <= _LOCKS.keys():
        raise ArgumentTypeError(f"give some of {', '.join(_LOCKS)}")
    return roles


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


def _become_redis(program: str) -> None:
    # It keeps nothing on disk: the database knows which executions still need a task.
    options = {"port": "0", "unixsocket": str(settings.REDIS_SOCKET), "unixsocketperm": "600"}
    options |= {"save": "", "dir": str(settings.RUN_DIR), "logfile": "redis.log"}
    os.execv(program, [program, *(x for k, v in options.items() for x in (f"--{k}", v))])
