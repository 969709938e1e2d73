"""What would depend on a session. With --thorough, this folder's other tests use PgBouncer too."""

import subprocess
import sys
from contextlib import ExitStack

import psycopg
import pytest

from tests.harness.cluster import PgBouncer, find_pgbouncer
from tests.harness.server import Server
from tests.parts import need

pytestmark = pytest.mark.cluster

SESSIONS = 4
ITERATING = """
import django
django.setup()
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

(recorder := MigrationRecorder(connection)).ensure_schema()
for number in range(5):
    recorder.record_applied("app", str(number))
rows = recorder.migration_qs.iterator(1)
print(*{row.applied.tzname() for row in rows})
with connection.cursor() as cursor:
    print(*{cursor.execute("SHOW timezone").fetchone()[0] for _ in range(9)})
"""


@pytest.fixture(scope="module")
def pgbouncer(parts):
    need(None if find_pgbouncer() else "PgBouncer is not installed")
    (service := PgBouncer(parts.postgresql)).start()
    yield service
    service.stop()


def fill_pool(url):
    with ExitStack() as stack:
        for _ in range(SESSIONS):
            stack.enter_context(psycopg.connect(url)).execute("SELECT 1")


@pytest.fixture
def pooled(parts, pgbouncer):
    """Makes a server on an empty database, whose statements go to several sessions in turn."""

    def make():
        fill_pool(url := pgbouncer.url(parts.postgresql.new_database()))
        return Server({"DATABASE_URL": url}, isolate_spares=1)

    return make


def test_rows_are_iterated_and_dated_alike_in_every_session(pooled):
    with ExitStack() as stack:
        stack.push(server := pooled())
        environment = server.environment | {"DJANGO_SETTINGS_MODULE": "config.settings"}
        command = [sys.executable, "-c", ITERATING]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert (done.stdout, done.stderr) == ("UTC\nUTC\n", "")


def test_a_backup_does_not_go_through_the_pooler(pooled, tmp_path):
    with ExitStack() as stack:
        stack.push(server := pooled())
        restored = server.run("backup", "restore", str(tmp_path / "backup"))
        server.run("token", "create", "--name", "installs", "--scopes", "read").check_returncode()
        created = server.run("backup", "create", str(tmp_path / "backup"))

    assert (restored.returncode, created.returncode, [*tmp_path.glob("backup")]) == (1, 1, [])
    assert restored.stderr == created.stderr
    assert "set it to PostgreSQL's own address" in created.stderr
