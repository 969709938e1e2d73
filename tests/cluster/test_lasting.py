"""System files, templates and merges between nodes."""

import pytest

from tests.harness.server import Workspace, checked
from tests.harness.waiting import eventually
from tests.machine import CHECK, INSTALL, WORKING, saves

pytestmark = [pytest.mark.cluster, pytest.mark.container]


def test_a_failover_carries_the_system_files_and_a_merge_crosses_nodes(cluster, placed):
    _, home, away = placed
    away.sh(f"seq 9 > lines\n{INSTALL}", backend="container")
    eventually(lambda: saves(away))
    checked(away.api.post("/templates", json={"name": away.name, "workspace": away.name}))
    made = checked(away.post("/fork", name=f"{away.name}-fork"))
    fork = Workspace(away.api, made["name"], made["id"])
    home.kill()
    try:
        after = away.exec(f"sed -i 1s/1/parent/ lines; {CHECK}")
    finally:
        home.start()
    cluster.wait_until_settled()

    assert (after["stdout"], "system_files" in after["restarted"]["lost"]) == (WORKING, True)
    started = home.container_workspace(template=away.name)
    assert started.sh(CHECK) == WORKING
    fork.read("lines")
    cluster.home_of(fork).run("drain").check_returncode()
    away.read("lines")
    # Only the emptied node, which cannot be the parent's home, is then left to take the fork.
    cluster.sql("UPDATE cluster_node SET is_draining = NOT is_draining")
    try:
        fork.read("lines")
    finally:
        cluster.sql("UPDATE cluster_node SET is_draining = false")
    fork.sh("sed -i 9s/9/fork/ lines", backend="shell")
    checked(away.post("/merge", source=fork.name))

    assert cluster.home_of(fork) != cluster.home_of(away)
    assert away.read("lines").split()[::8] == [b"parent", b"fork"]
    assert checked(away.post("/merge", source=fork.name))["revision"] is None
    for one in (started, fork, away):
        checked(one.delete())
