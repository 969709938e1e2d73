"""The pool of connections to PostgreSQL."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.cluster

IDLE_THREADS = """
import threading, django
from concurrent.futures import ThreadPoolExecutor
django.setup()
from django.db import connection, transaction

everyone = threading.Barrier(5, timeout=30)

def work(_):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        (pid,) = cursor.fetchone()
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    transaction.on_commit(lambda: None)
    everyone.wait()
    return pid

print(len(set(ThreadPoolExecutor(5).map(work, range(5)))))
"""


def run(url, tmp_path):
    environment = os.environ | {
        "DATABASE_URL": url,
        "DESKHAND_DATA_DIR": str(tmp_path),
        "DESKHAND_DATABASE_CONNECTIONS": "1",
        "DJANGO_SETTINGS_MODULE": "config.settings",
    }
    command = [sys.executable, "-c", IDLE_THREADS]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_a_thread_that_waits_holds_no_connection(parts, tmp_path):
    done = run(parts.postgresql.url(), tmp_path)

    assert (done.stdout, done.stderr) == ("1\n", "")


def test_a_wrong_password_is_named(parts, tmp_path):
    done = run(parts.postgresql.url().replace("deskhand:", "deskhand:wrong"), tmp_path)

    assert "password authentication failed" in done.stderr
