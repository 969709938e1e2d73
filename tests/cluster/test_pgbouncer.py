"""What would depend on a session. With --thorough, this folder's other tests use PgBouncer too."""

import subprocess
import sys
from contextlib import ExitStack

import psycopg
import pytest

from tests.harness.cluster import PgBouncer, find_pgbouncer
from tests.harness.server import Server, checked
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


def search_paths(url):
    """Asks several sessions at once, and so leaves that many in the pool."""
    with ExitStack() as stack:
        held = [stack.enter_context(psycopg.connect(url)) for _ in range(SESSIONS)]
        return {one.execute("SHOW search_path").fetchone()[0] for one in held}


@pytest.fixture
def pooled(parts, pgbouncer):
    """Makes a server on an empty database, whose statements go to several sessions in turn."""

    def make():
        search_paths(url := pgbouncer.url(parts.postgresql.new_database()))
        return Server({"DATABASE_URL": url}, isolate_spares=1)

    return make


def test_rows_are_iterated_and_dated_alike_in_every_session(pooled):
    with ExitStack() as stack:
        stack.push(server := pooled())
        environment = server.environment | {"DJANGO_SETTINGS_MODULE": "config.settings"}
        command = [sys.executable, "-c", ITERATING]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert (done.stdout, done.stderr) == ("UTC\nUTC\n", "")


@pytest.mark.thorough
@pytest.mark.parametrize("is_dumped_directly", [False, True])
def test_a_backup_and_its_restore_spoil_no_session(parts, pooled, tmp_path, is_dumped_directly):
    direct = {"DATABASE_URL": parts.postgresql.new_database()} if is_dumped_directly else None
    with Server(direct) if direct else pooled() as server:
        workspace = server.workspace(labels={"é": "\t\\"})
        workspace.sh("echo kept | tee f", backend="shell", id="old")
        usual, before = search_paths(url := server.environment["DATABASE_URL"]), workspace.events()
        server.run("backup", "create", str(tmp_path / "backup")).check_returncode()
        assert search_paths(url) == usual
    with ExitStack() as stack:
        stack.push(restored := pooled())
        done = restored.run("backup", "restore", str(tmp_path / "backup"))
        assert done.returncode == 0, done.stderr
        assert search_paths(restored.environment["DATABASE_URL"]) == usual
        restored.start()
        workspace = workspace.using(restored.client(server.admin_token))

        assert workspace.events()[: len(before)] == before
        assert (workspace.read("f"), workspace.execution("old")["stdout"]) == (b"kept\n", "kept\n")
        assert workspace.show()["labels"] == {"é": "\t\\"}
        assert workspace.sh("cat f", backend="shell") == "kept\n"
        assert checked(restored.api.get("/audit/verify"))["ok"]
        with pytest.raises(psycopg.IntegrityError, match="append-only"):
            restored.sql("DELETE FROM audit_event")
