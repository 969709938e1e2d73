import subprocess

import pytest

from tests.harness.server import checked
from tests.harness.teams import Team
from tests.harness.waiting import eventually
from tests.parts import need_program
from tests.replies import message, refusal
from tests.sharing.clients import Artifact
from workspaces.quotas.windows import Windows


def test_rest_mcp_and_git_share_one_rate_that_spares_kills(server):
    team = Team(server, max_requests_per_minute=5)
    workspace = team.workspace()
    artifact = Artifact(workspace)
    name = workspace.exec("sleep 99", backend="shell", wait=False)["id"]
    refs = f"{artifact.url}/info/refs?service=git-upload-pack"
    assert team.api.get(refs).status_code == 200
    assert team.uses("requests_per_minute") == 5

    mcp = team.api.post(f"{server.url}/mcp/{workspace.name}", json={})
    for response in (workspace.get(), mcp, team.api.get(refs), team.api.put("/workspaces")):
        assert response.status_code == 429
        assert "5 requests a minute (its max_requests_per_minute)" in response.text
        assert 1 <= int(response.headers["Retry-After"]) <= 60
    assert checked(workspace.post(f"/executions/{name}/kill"))["status"] == "cancelled"
    assert workspace.delete("/container").is_success
    assert server.api.get("/workspaces").is_success


def test_a_flood_of_refusals_is_only_counted(server):
    team = Team(server, max_requests_per_minute=1)
    checked(team.api.get("/team"))
    for _ in range(80):
        assert refusal(response := team.api.get("/team")) == (429, "EAGAIN")

    assert "1 requests a minute" in message(response)
    assert 30 <= len(team.details("team.throttle")) <= 60  # The minute may have turned.


@pytest.fixture
def redis(tmp_path_factory):
    socket = tmp_path_factory.mktemp("redis") / "s"
    options = ["--port", "0", "--unixsocket", socket, "--save", "", "--dir", socket.parent]
    with subprocess.Popen([need_program("redis-server"), *options]) as process:
        try:
            eventually(socket.exists)
            yield process, f"redis+socket://{socket}?virtual_host=1"
        finally:
            process.kill()


def test_nodes_count_together_in_redis_and_alone_without_it(redis):
    process, url = redis
    one, other = Windows(url), Windows(url)
    assert [bool(node.spend("team", 2)) for node in (one, other, one)] == [False, False, True]
    assert (other.spent("team", 2), other.spend("another", 2)) == (2, 0)

    process.kill()
    process.wait()
    for node in (one, Windows(url)):
        assert [bool(node.spend("team", 2)) for _ in range(3)] == [False, False, True]
