import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from computerd import doctor
from computerd.memory import of_host
from execution.admission import memory
from isolates import confine
from isolates.forkserver import KINDS
from isolates.pool import Pool
from operations import storage_check
from operations.health import why_no_broker
from operations.management.base import ServerCommand
from operations.worker import find_redis
from primitives.errors import DeskhandError


class Command(ServerCommand):
    help = "Say what this host can run and enforce. Starts a trial of each backend."

    def handle(self, **_: Any) -> None:
        findings = [
            *_server(),
            *_bucket(),
            *_isolates(),
            *doctor.examine(settings.CONTAINER, settings.DATA_DIR),
        ]
        for level, topic, text in findings:
            self.say(f"{level:<5} {topic:<12} {text}")
        if any(finding.level == doctor.FAULT for finding in findings):
            raise CommandError("Some commands cannot run on this host until the faults are mended.")


def _server() -> list[doctor.Finding]:
    free = shutil.disk_usage(settings.DATA_DIR).free >> 30
    database = (
        "DATABASE_URL" if os.environ.get("DATABASE_URL") else f"SQLite {sqlite3.sqlite_version}"
    )
    host = of_host()
    said = (
        f"{host.available >> 20} of {host.total >> 20} MiB available, "
        f"{memory.reserve(host) >> 20} kept in reserve"
    )
    return [
        doctor.judge(
            "data",
            free >= 1,
            f"{settings.DATA_DIR}, {free} GiB free",
            cure="Free some space, or move DESKHAND_DATA_DIR.",
        ),
        doctor.judge(
            "host memory",
            memory.room() >= memory.CONTAINER_BYTES,
            said,
            cure="Containers will wait for memory: stop other programs, or add more.",
        ),
        doctor.Finding(doctor.OK, "database", database),
        _broker(),
    ]


def _broker() -> doctor.Finding:
    if settings.REDIS_URL:
        return doctor.judge(
            "broker",
            not why_no_broker(),
            "REDIS_URL",
            otherwise="does not answer",
            cure="Check REDIS_URL, and for a private CA set DESKHAND_REDIS_CA_FILE.",
            level=doctor.FAULT,
        )
    redis = find_redis()
    text = redis or "no Redis: the worker runs in the web process"
    return doctor.judge("broker", bool(redis), text, cure="Install redis-server, or set REDIS_URL.")


def _bucket() -> Iterator[doctor.Finding]:
    problems = storage_check.problems()
    for problem in problems:
        yield doctor.Finding(
            doctor.FAULT if problem.is_fatal else doctor.WEAK, "bucket", problem.message
        )
    if settings.S3_BUCKET and not problems:
        yield doctor.Finding(
            doctor.OK, "bucket", f"{settings.S3_BUCKET}: write, read, list, delete"
        )


def _isolates() -> Iterator[doctor.Finding]:
    with closing(Pool(spares=0)) as pool:
        for kind in KINDS:
            try:
                pool.take(kind, settings.ISOLATE.memory_bytes).close()
            except DeskhandError as error:
                cure = "Install Deskhand again, in a new virtual environment."
                yield doctor.Finding(doctor.FAULT, kind, f"{error.message} {cure}")
            else:
                yield doctor.judge(
                    kind,
                    confine.has_filters(),
                    "starts, filtered",
                    otherwise="starts, with no filter on system calls",
                    cure="Install libseccomp2.",
                )
