"""A team's executions and containers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.server import checked
from tests.harness.teams import Team, accepted, ago, insert, is_running
from tests.harness.waiting import eventually
from tests.replies import message, refusal
from tests.toolkit.calling import use


def test_executions_are_counted_across_a_teams_workspaces(server):
    team = Team(server, max_running=2)
    spread = [team.workspace(backends=["shell"]) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda w: w.post("/exec", source="sleep 99", wait=False), spread))

    assert sorted(reply.status_code for reply in replies) == [202] * 2 + [429] * 4
    assert team.uses("running") == 2
    server.workspace().sh("true", backend="shell")
    for workspace, reply in zip(spread, replies, strict=True):
        if reply.is_success:
            checked(workspace.post(f"/executions/{reply.json()['id']}/kill"))
        else:
            assert "2 executions at once (its max_running)" in message(reply)
            assert reply.headers["Retry-After"] == "1"
    spread[0].sh("true")


def test_code_mode_gets_on_with_one_slot_and_no_container(server):
    workspace = Team(server, max_running=1, max_containers=0).workspace()
    code = """const run = (backend) => codemode.exec({command: "true", backend})
            .then((result) => result.exit_code, (error) => error.code);
        return Promise.all(["shell", "container", "shell", "container"].map(run))"""

    assert use(workspace, "code", code=code)["data"]["value"] == [0, "EAGAIN", 0, "EAGAIN"]


@pytest.mark.container
def test_a_teams_idle_container_makes_room_and_a_busy_one_does_not(container_server):
    team = Team(container_server, max_containers=1)
    one, other = team.container_workspace(), team.container_workspace()
    one.sh("true")
    other.sh("sleep 99 &")

    assert (is_running(one), team.uses("containers")) == (False, 1)
    assert team.details("container.evict") == [{"limit": "team"}]
    for refused in (one, other.using(team.client("exec"))):  # That needs one of its own.
        assert refusal(response := refused.post("/exec", source="true")) == (429, "EAGAIN")
        assert "1 containers at once (its max_containers)" in message(response)
    other.sh("true")
    checked(other.delete("/container"))
    assert team.uses("containers") == 0


@pytest.mark.container
def test_a_retry_of_autos_needs_a_slot_and_waits_for_one(container_server):
    team = Team(container_server, max_containers=1)
    busy, workspace = team.container_workspace(), team.workspace()
    busy.sh("sleep 99 &")
    refused = workspace.exec(script := "echo a >> f; echo a; cat none", timeout_ms=500)
    name = workspace.exec(script, wait=False)["id"]
    checked(busy.delete("/container"))

    assert (refused["status"], refused["error"]["code"], refused["stdout"]) == (
        "failed",
        "EAGAIN",
        "",
    )
    assert (workspace.outcome(name)["backend"], workspace.read("f")) == ("container", b"a\n")
    workspace.delete()


def test_auto_gives_the_shell_everything_if_the_team_may_run_no_container(server):
    workspace = Team(server, max_containers=0).workspace()
    for script in ("echo $((1)) >> f; cat none", "echo 2 >> f; cat none"):
        result = workspace.exec(script)
        assert (result["backend"], result["exit_code"], result["error"]) == ("shell", 1, None)
        assert "may run none" in result["backend_reason"]

    assert workspace.read("f") == b"1\n2\n"


@pytest.mark.container
def test_containers_of_other_nodes_count_until_they_lapse(container_server):
    server, table = container_server, "execution_container"
    team = Team(server, max_containers=1)
    workspace, far = team.container_workspace(), team.workspace().id.replace("-", "")
    row = {"name": f"{far}-container", "workspace_id": far, "is_asked_to_stop": False}
    insert(server, table, renewed_at=ago(0), **row)

    def change(column, value, workspace_id=far):
        server.sql(f"UPDATE {table} SET {column} = ? WHERE workspace_id = ?", value, workspace_id)

    def read(column, workspace_id=far):
        return server.sql(f"SELECT {column} FROM {table} WHERE workspace_id = ?", workspace_id)

    assert refusal(workspace.post("/exec", source="true")) == (429, "EAGAIN")
    assert read("is_asked_to_stop") == [(0,)]
    change("idle_since", ago(5))
    assert workspace.post("/exec", source="true").headers["Retry-After"] == "3"
    assert read("is_asked_to_stop") == [(1,)]
    change("renewed_at", ago(31))
    accepted(workspace, "true")

    near = workspace.id.replace("-", "")  # And this node does its part.
    eventually(lambda: read("idle_since", near) != [(None,)])
    change("is_asked_to_stop", True, near)
    eventually(lambda: team.details("container.evict"))
    assert not is_running(workspace)
