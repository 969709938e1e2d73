import os
import shutil
import sqlite3
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from computerd import checkup
from config.management.base import ServerCommand
from config.supervisor import find_redis


class Command(ServerCommand):
    help = "Say what this host can run and enforce. Starts a trial container to find out."

    def handle(self, **_: Any) -> None:
        findings = [*_server(), *checkup.examine(settings.CONTAINER, settings.DATA_DIR)]
        for level, topic, text in findings:
            self.say(f"{level:<5} {topic:<12} {text}")
        if any(finding.level == checkup.FAULT for finding in findings):
            raise CommandError("Commands cannot run on this host until the faults are mended.")


def _server() -> list[checkup.Finding]:
    free = shutil.disk_usage(settings.DATA_DIR).free >> 30
    redis = "REDIS_URL" if settings.REDIS_URL else find_redis()
    database = (
        "DATABASE_URL" if os.environ.get("DATABASE_URL") else f"SQLite {sqlite3.sqlite_version}"
    )
    return [
        checkup.judge("data", free >= 1, f"{settings.DATA_DIR}, {free} GiB free"),
        checkup.judge("database", True, database),
        checkup.judge(
            "broker", bool(redis), redis or "no Redis: the worker runs in the web process"
        ),
    ]
