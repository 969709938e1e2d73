"""A node's own limits, and the settings that stand in for a team's."""

import pytest

from tests.harness.server import checked
from tests.harness.teams import Team, is_running
from tests.replies import message, refusal

pytestmark = pytest.mark.container


@pytest.fixture(scope="module")
def small(make_server):
    limits = {"max_containers": 2, "max_running_total": 2, "team_max_storage_bytes": "1KiB"}
    with make_server("bubblewrap-fuse", **limits) as started:
        yield started


def test_the_longest_idle_container_is_stopped_and_isolates_keep_a_slot(small):
    team = Team(small)
    older, idlest = small.container_workspace(), team.container_workspace()
    third = small.container_workspace()
    for workspace in (older, idlest, older, third):
        workspace.sh("echo >> kept")

    assert [is_running(one) for one in (older, idlest, third)] == [True, False, True]
    assert (idlest.read("kept"), team.details("container.evict")) == (b"\n", [{"limit": "node"}])

    older.sh("sleep 99 &")
    third.begin("echo; sleep 99")
    assert refusal(response := idlest.post("/exec", source="true")) == (429, "EAGAIN")
    assert "2 containers at once (DESKHAND_MAX_CONTAINERS)" in message(response)

    older.begin("echo; sleep 99")
    assert "DESKHAND_MAX_RUNNING_TOTAL" in message(older.post("/exec", source="true"))
    light = team.workspace(backends=["shell"])
    light.sh("true")
    light.begin("echo; sleep 99")
    assert "DESKHAND_MAX_RUNNING_TOTAL" in message(light.post("/exec", source="true"))


def test_a_teams_own_limit_comes_before_the_setting(small):
    usual, roomy = Team(small), Team(small, max_storage_bytes=2000)
    refused = usual.api.put(usual.workspace().file_url("a"), content=bytes(1025))
    roomy.workspace().write("a", bytes(2000))

    assert "1024 bytes in all (DESKHAND_TEAM_MAX_STORAGE_BYTES)" in message(refused)
    assert checked(usual.api.get("/team"))["limits"] == {
        "running": None,
        "containers": None,
        "storage_bytes": 1024,
        "requests_per_minute": None,
    }
