import asyncio
import random
import re
import secrets
import socket
from collections import Counter

import httpx
import pytest

from tests.harness.http import DIRECT
from tests.harness.server import ALL_SCOPES, Workspace, checked
from tests.harness.waiting import eventually
from tests.isolates.shell.git import real
from tests.replies import refusal, server_sent_events
from tests.toolkit.calling import NAMES, list_with_settings

pytestmark = pytest.mark.cluster


def test_new_workspaces_go_to_the_least_loaded_node(cluster):
    made = [cluster.nodes[0].workspace() for _ in range(9)]
    counts = cluster.sql("SELECT count(*) FROM workspaces_workspace GROUP BY home")

    assert len(Counter(map(cluster.home_of, made))) == 3
    assert max(counts)[0] - min(counts)[0] <= 1
    for node in cluster.nodes:
        listed = checked(node.api.get("/workspaces", params={"limit": 1000}))["results"]
        assert {one["revision"] for one in listed if one["name"] == made[0].name} == {0}


def test_files_and_streams_pass_through_another_node(placed):
    at_home, _, away = placed
    data, name = random.Random(1).randbytes(5 << 20), b"odd \xff%2F?#"
    away.write(name, iter([data[:99], data[99:]]))
    part = away.api.get(away.file_url(name), headers={"Range": "bytes=5-9"})
    started = away.begin("echo one; sleep 99", backend="shell")
    with away.api.stream("GET", f"{away.url}/executions/{started}/events") as response:
        events = server_sent_events(response)
        first = next(events)
        checked(away.post(f"/executions/{started}/kill"))
        *_, last = events

    assert away.read(name) == at_home.read(name) == data
    assert (part.status_code, part.content) == (206, data[5:10])
    assert away.api.head(away.file_url(name)).headers["Content-Length"] == str(len(data))
    assert (first["data"], last["data"]["status"]) == ({"data": "one\n"}, "cancelled")
    assert refusal(away.get("/files/none")) == (404, "ENOENT")


def test_mcp_and_git_pass_through_another_node(cluster, placed, tmp_path):
    at_home, home, away = placed
    other = cluster.apart_from(home)
    headers = {"Authorization": f"Bearer {other.admin_token}"}
    entry = {"url": f"{other.url}/mcp/{away.name}", "headers": headers}
    artifact = checked(away.post("/artifacts", name="site"))
    remote = artifact["remote"].replace("://", f"://git:{artifact['token']}@")
    real.sh(
        f"git init -q; seq 999999 > a; git add a; git commit -qm 1; git push -q {remote} main",
        tmp_path / "a",
    )
    with pytest.raises(httpx.ReadTimeout):
        away.api.post(
            f"{away.url}/tools/exec", json={"command": "sleep 99", "backend": "shell"}, timeout=1
        )

    assert asyncio.run(list_with_settings({"mcpServers": {"deskhand": entry}})) == NAMES
    assert artifact["remote"].startswith(other.url)
    assert real.sh(f"git clone -q {remote} .; tail -1 a", tmp_path / "b") == "999999\n"
    assert eventually(lambda: checked(at_home.get("/executions"))["results"][0]["exit_code"] == 130)


def test_pages_and_the_admin_work_from_another_node(cluster, placed):
    at_home, home, _ = placed
    at_home.write("a.txt", b"on its home")
    name = at_home.begin("echo printed; sleep 99", backend="shell")
    ((pk,),) = cluster.sql("SELECT id FROM execution_execution WHERE name = %s", name)
    password = re.search(r"Password: +(\S+)", "".join(n.first_log for n in cluster.nodes))[1]
    with httpx.Client(base_url=cluster.apart_from(home).url, **DIRECT) as browser:

        def post(url, **fields):
            browser.get(url)
            return browser.post(
                url, data={"csrfmiddlewaretoken": browser.cookies["csrftoken"], **fields}
            )

        post("/login", username="admin", password=password)
        page = browser.get(f"/teams/default/workspaces/{at_home.name}/files/a.txt")
        post("/admin/execution/execution/", action="kill", _selected_action=pk)
        shown = browser.get(f"/admin/execution/execution/{pk}/change/")
        nodes = browser.get("/admin/cluster/node/").text
        homed = browser.get(re.search(r'href="([^"]+\?home=[^"]+)"', nodes)[1])

    assert "on its home" in page.text
    assert at_home.outcome(name)["status"] == "cancelled"
    assert '<div class="readonly">printed' in shown.text
    assert (re.findall(r">(node-\d)<", nodes), nodes.count(">ready<")) == (
        ["node-0", "node-1", "node-2"],
        3,
    )
    assert homed.status_code == 200


@pytest.mark.container
def test_a_team_s_limits_count_on_all_nodes(cluster):
    node = cluster.nodes[0]
    api = node.client(node.token(ALL_SCOPES, "--team", "fair"))
    node.sql(
        "UPDATE workspaces_team SET max_containers = 1, max_storage_bytes = 1000 WHERE name = ?",
        "fair",
    )
    by_home = {}
    while len(by_home) < 2:
        made = checked(api.post("/workspaces", json={"name": secrets.token_hex(4)}))
        workspace = Workspace(api, made["name"], made["id"])
        by_home[cluster.home_of(workspace)] = workspace
    here, there = by_home.values()
    here.sh("head -c 600 /dev/zero > f; sleep 99 &", backend="container")

    assert refusal(api.put(there.file_url("x"), content=bytes(500))) == (507, "EDQUOT")
    assert refusal(there.post("/exec", source="true", backend="container")) == (429, "EAGAIN")


def test_any_node_makes_a_token_for_one_workspace(cluster, placed):
    _, home, away = placed
    api = cluster.apart_from(home).client_with("read", workspace=away.name)

    assert away.using(api).show()["id"] == away.id


def test_the_home_stops_what_runs_in_a_workspace_whose_deletion_it_never_heard_of(cluster, placed):
    at_home, *_ = placed
    name = at_home.begin("echo up; sleep 25", backend="shell")
    cluster.sql("UPDATE workspaces_workspace SET deleted_at = now() WHERE id = %s", at_home.id)
    query = "SELECT status FROM execution_execution WHERE name = %s AND finished_at IS NOT NULL"

    assert eventually(lambda: cluster.sql(query, name)) == [("cancelled",)]


@pytest.mark.thorough
def test_a_request_does_not_hang_on_a_link_that_is_cut(cluster, placed):
    _, home, away = placed
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        cluster.sql("UPDATE cluster_node SET url = %s WHERE url = %s", url, home.url)
        try:
            reply = away.api.put(away.file_url("f"), content=b"")
        finally:
            cluster.sql("UPDATE cluster_node SET url = %s WHERE url = %s", home.url, url)

    assert refusal(reply) == (503, "EUNAVAILABLE")


def test_the_link_and_the_keys_are_checked(cluster, placed):
    at_home, home, _ = placed
    forged = {"Deskhand-Forwarded": "e30:1:x"}
    call = httpx.post(f"{home.url}/cluster/call", json=[], headers=forged, **DIRECT)
    stranger = cluster.make("stranger", secrets_key="another")
    refused = stranger.run("serve", "--port", "0")
    stranger.__exit__()
    cluster.parts.storage.client.create_bucket(Bucket="another")
    astray = cluster.make("astray", s3_bucket="another")
    misplaced = astray.run("serve", "--port", "0")
    astray.__exit__()

    assert refusal(at_home.api.get(at_home.url, headers=forged)) == refusal(call) == (403, "EACCES")
    assert "DESKHAND_SECRETS_KEY is not the cluster's" in refused.stderr
    assert "The bucket another is not the cluster's" in misplaced.stderr


def test_revoking_on_one_node_ends_a_stream_and_a_command_on_the_others(cluster, placed):
    at_home, home, _ = placed
    relay, third = (node for node in cluster.nodes if node is not home)
    made = checked(third.api.post("/tokens", json={"name": "t"}))
    away = at_home.using(relay.client(made["token"]))
    own, others = (one.begin("echo one; sleep 999", backend="shell") for one in (away, at_home))
    with away.api.stream("GET", f"{away.url}/executions/{others}/events") as response:
        next(events := server_sent_events(response))
        checked(third.api.delete(f"/tokens/{made['id']}"))

        assert list(events) == []
    assert at_home.outcome(own)["status"] == "cancelled"
    assert at_home.execution(others)["status"] == "running"
    checked(at_home.post(f"/executions/{others}/kill"))
