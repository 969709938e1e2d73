"""From one machine into a cluster, and out again."""

import subprocess
from unittest.mock import patch

import pytest

from tests.harness.cluster import Cluster
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import refusal

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def grown(parts):
    """A single machine with a workspace, which is then started as a node."""
    settings = {"evict_seconds": 1, "keep_deleted_seconds": 1}
    with Cluster(parts, 1, cluster="false", **settings) as cluster:
        (node,) = cluster.nodes
        workspace = node.workspace()
        workspace.write("f", b"history")
        workspace.exec("echo old | tee f", backend="shell", id="old")
        node.stop()
        del node.environment["DESKHAND_CLUSTER"]
        node.start()
        yield cluster, node, workspace


def has_left(node):
    return eventually(lambda: not list(node.data.glob("workspaces/*")))


def test_an_adopted_workspace_leaves_the_disk_and_returns_on_use(grown):
    cluster, node, workspace = grown
    has_left(node)
    listed = checked(node.api.get("/workspaces"))["results"]
    due = "SELECT collect_at FROM cluster_replica WHERE workspace_id = %s"
    before = cluster.sql(due, workspace.id)
    workspace.show()
    eventually(lambda: cluster.home_of(workspace) is None)

    assert cluster.sql(due, workspace.id) == before != [(None,)]
    assert ([one["size"] for one in listed], cluster.home_of(workspace)) == ([4], None)
    assert (workspace.read("f"), workspace.execution("old")["stdout"]) == (b"old\n", "old\n")
    assert checked(node.api.get("/audit/verify"))["ok"]


def test_an_erased_workspace_leaves_no_replica(grown):
    cluster, node, _ = grown
    workspace = node.workspace()
    assert cluster.parts.objects(workspace.id)
    checked(workspace.delete())

    assert eventually(lambda: not cluster.parts.objects(workspace.id))
    assert has_left(node)


@pytest.mark.thorough
def test_a_backup_has_what_no_node_holds(grown, tmp_path):
    cluster, node, workspace = grown
    has_left(node)
    with patch.dict(node.environment, DATABASE_URL=cluster.database):  # It is past any pooler.
        node.run("backup", "create", str(tmp_path / "backup")).check_returncode()
    (alone,) = (second := Cluster(cluster.parts, 1, cluster="false")).nodes
    alone.environment["DATABASE_URL"] = second.database
    alone.run("backup", "restore", str(tmp_path / "backup")).check_returncode()
    with alone:
        assert workspace.using(alone.api).read("f") == b"old\n"
        assert checked(alone.api.get("/audit/verify"))["ok"]


@pytest.mark.thorough
def test_with_a_loss_window_a_crash_loses_only_that_and_says_so(grown):
    cluster, node, workspace = grown
    node.stop()
    hasty = cluster.make("hasty", cluster="true", unsafe_ship_seconds=600, evict_seconds=600)
    with hasty:
        mine = workspace.using(hasty.api)
        name = mine.exec("echo new > f", backend="shell")["id"]
        assert mine.read("f") == b"new\n"
        hasty.kill()
    cluster.sql("UPDATE cluster_node SET expires_at = now()")
    # Its parts as processes of their own.
    node.environment["DESKHAND_LEASE_SECONDS"] = "5"
    quiet = {"env": node.environment, "stdout": subprocess.DEVNULL}
    others = [
        subprocess.Popen([*node.command, "serve", "--only", role], **quiet)
        for role in ("worker", "jobs")
    ]
    try:
        node.start("--only", "web")
        assert workspace.sh("cat f", backend="shell") == "old\n"
        assert workspace.execution(name)["status"] == "lost"
        assert workspace.events(action="revision.lose")[0]["detail"] == {"first": 3, "last": 3}
        assert workspace.write("f", b"newer")["revision"] == 3
        node.api.patch(workspace.url, json={"expires_in": 1})
        assert eventually(lambda: workspace.get().is_error and refusal(workspace.get())) == (
            404,
            "ENOENT",
        )
    finally:
        for process in others:
            process.terminate()
        assert [process.wait(60) for process in others] == [0, 0]
