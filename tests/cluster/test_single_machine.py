"""`deskhand move`: from SQLite and local storage into a cluster."""

import os
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime

import httpx
import psycopg
import pytest

from tests.harness.cluster import Cluster
from tests.harness.http import DIRECT
from tests.harness.server import Server, checked
from tests.harness.waiting import eventually

pytestmark = pytest.mark.cluster

BUCKET = "moved"
ROWS = (
    "SELECT codename, id FROM auth_permission",
    "SELECT hash, time FROM audit_event",
    "SELECT name, updated_at FROM egress_policy",
    "SELECT digest, created_at FROM workspaces_token",
)


def fill(server):
    """Returns a workspace with history, its mount's number, and a deleted mount's."""
    (folder := server.data / "storage" / "reports").mkdir(parents=True)
    (folder / "q1.txt").write_text("mounted")
    (folder / os.fsdecode(b"not-utf8-\xff")).touch()
    (folder / "link").symlink_to("q1.txt")
    workspace = server.workspace(labels={"é": "\t\\"})
    workspace.exec("echo old | tee f", backend="shell", id="old")
    source = {"name": "reports", "kind": "storage", "location": "reports"}
    checked(server.api.post("/mount-sources", json=source))
    mount = checked(workspace.post("/mounts", path="m", source="reports"))
    assert workspace.read("m/q1.txt") == b"mounted"
    checked(server.api.post("/egress-policies", json={"name": "kept", "include": ["npm"]}))
    deleted = checked(workspace.post("/mounts", path="gone", source="reports"))
    checked(workspace.delete(f"/mounts/{deleted['id']}"))
    return workspace, mount["id"], deleted["id"]


def rows_in(path):
    def exact(value):
        return datetime.fromisoformat(value).replace(tzinfo=UTC) if type(value) is str else value

    with closing(sqlite3.connect(path)) as db:
        return [{(name, exact(value)) for name, value in db.execute(query)} for query in ROWS]


def refusal_of(server, *command):
    done = server.run(*command)
    assert done.returncode == 1, done.stdout
    return done.stderr


def kill_a_move_halfway(server, cluster):
    """With every table made and most filled: the move then waits for a lock that we hold."""
    cluster.sql(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';"
        "CREATE FUNCTION arm() RETURNS event_trigger LANGUAGE plpgsql AS "
        "'BEGIN IF to_regclass(''sharing_asset'') IS NOT NULL THEN CREATE OR REPLACE TRIGGER stall "
        "AFTER INSERT ON sharing_asset EXECUTE FUNCTION stall(); END IF; END';"
        "CREATE EVENT TRIGGER arm ON ddl_command_end WHEN TAG IN ('CREATE TABLE') "
        "EXECUTE FUNCTION arm()"
    )
    with psycopg.connect(cluster.database) as holder:
        holder.execute("SELECT pg_advisory_xact_lock(7)")
        with subprocess.Popen([*server.command, "move"], env=server.environment) as move:
            try:
                waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND objid = 7"
                eventually(lambda: move.poll() is not None or cluster.sql(waiting), 60)
                assert move.poll() is None
            finally:
                move.kill()
    cluster.sql("DROP EVENT TRIGGER arm")


def test_a_single_machine_moves_whole_even_if_interrupted(parts):
    s3, cluster = parts.storage.client, Cluster(parts, 0)
    s3.create_bucket(Bucket=BUCKET)
    with Server(isolate_spares=1) as server:
        workspace, mount, deleted_mount = fill(server)
        old_link = checked(workspace.post("/assets", path="f"))["url"]
        alone = server.environment
        server.environment = as_node = alone | cluster.environment
        as_node["DESKHAND_S3_BUCKET"] = BUCKET
        as_node["DESKHAND_S3_ENDPOINT_URL"] = parts.storage.settings["s3_endpoint_url"]
        assert "Stop it first" in refusal_of(server, "move")
        server.stop()
        before = rows_in(server.data / "control.sqlite3")

        assert "Run `deskhand move` first" in refusal_of(server, "token", "create", "--name", "x")
        cluster.sql("CREATE TABLE theirs ()")
        assert "is not empty" in refusal_of(server, "move")
        cluster.sql("DROP TABLE theirs")
        s3.put_object(Bucket=BUCKET, Key="reports/q1.txt", Body=b"another")
        assert "'reports/q1.txt' is not a copy" in refusal_of(server, "move")
        s3.delete_object(Bucket=BUCKET, Key="reports/q1.txt")
        s3.create_multipart_upload(Bucket=BUCKET, Key="reports/q1.txt")  # As a kill leaves it.
        kill_a_move_halfway(server, cluster)
        moved = server.run("move")

        assert (moved.returncode, moved.stdout.count("stays behind")) == (0, 2), moved.stderr
        assert not s3.list_multipart_uploads(Bucket=BUCKET).get("Uploads")
        for query, rows in zip(ROWS, before, strict=True):
            assert rows
            assert rows <= set(cluster.sql(query))
        assert "moved already" in server.run("move").stdout
        server.environment = alone
        assert "out of date" in refusal_of(server, "token", "create", "--name", "x")

        server.environment = as_node | {"DESKHAND_EVICT_SECONDS": "1"}
        (server.data / "storage").rename(server.folder / "unused")
        server.start()
        eventually(lambda: not list(server.data.glob("workspaces/*")))  # Now only in the bucket.
        assert (workspace.read("f"), workspace.execution("old")["stdout"]) == (b"old\n", "old\n")
        assert workspace.show()["labels"] == {"é": "\t\\"}
        checked(workspace.post(f"/mounts/{mount}/refresh"))
        assert workspace.read("m/q1.txt") == b"mounted"
        (asset,) = checked(workspace.get("/assets"))["results"]
        assert httpx.get(old_link, **DIRECT).content == b"old\n"  # It needs no way to the bucket.
        assert httpx.get(asset["url"], follow_redirects=True, **DIRECT).content == b"old\n"
        assert checked(workspace.post("/mounts", path="n", source="reports"))["id"] > deleted_mount
        assert checked(server.api.get("/audit/verify"))["ok"]
