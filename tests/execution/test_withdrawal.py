"""What is under way ends when its access is withdrawn. No command here would end by itself."""

import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from deskhand import Deskhand
from execution.models import Execution
from execution.revocation import Enforcer
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import refusal, server_sent_events
from workspaces.access import Actor
from workspaces.services import teams, tokens, workspaces

LARGE = 64 << 20  # It is more than the sockets on the way can hold.
FOR_EVER = "echo begun; sleep 999; echo late > late"


class Agent:
    def __init__(self, server, workspace, **fields):
        made = checked(server.api.post("/tokens", json={"name": "a#1\n", **fields}))
        self.server, self.id, self.secret = server, made["id"], made["token"]
        self.workspace = workspace.using(server.client(self.secret))

    def revoke(self, **params):
        checked(self.server.api.delete(f"/tokens/{self.id}", params=params))


@contextmanager
def following(workspace, name):
    with workspace.api.stream("GET", f"{workspace.url}/executions/{name}/events") as response:
        events = server_sent_events(response)
        assert next(events)["data"] == {"data": "begun\n"}
        yield events


def statuses(workspace):
    return [one["status"] for one in checked(workspace.get("/executions"))["results"]]


def jobs(workspace):
    return sorted(job["command"] for job in checked(workspace.get("/processes"))["results"])


def over_mcp(agent, tool, arguments):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    call["params"] = {"name": tool, "arguments": arguments}
    url = f"{agent.server.url}/mcp/{agent.workspace.name}{'/code' * (tool == 'code')}"
    accept = {"Accept": "application/json, text/event-stream"}
    return agent.workspace.api.post(url, json=call, headers=accept).text


def test_revoking_ends_its_commands_and_streams_and_no_others(server, workspace):
    agent = Agent(server, workspace)
    own, others = (one.begin(FOR_EVER, backend="shell") for one in (agent.workspace, workspace))
    with following(agent.workspace, others) as events, ThreadPoolExecutor() as pool:
        # Repeating an id waits for that execution.
        repeat = {"source": FOR_EVER, "backend": "shell", "id": others}
        waiting = pool.submit(agent.workspace.post, "/exec", **repeat)
        eventually(lambda: len(workspace.events(action="exec.start")) == 3)
        agent.revoke()

        assert list(events) == []
        assert refusal(waiting.result()) == (401, "EAUTH")
    assert workspace.outcome(own)["status"] == "cancelled"
    assert workspace.execution(others)["status"] == "running"
    (event,) = eventually(lambda: workspace.events(action="exec.kill"))
    assert (event["actor"], event["execution"]) == ("system", own)
    assert event["detail"]["reason"] == "revoked"
    checked(workspace.delete())


def test_revoking_ends_code_mode_and_calls_over_mcp(server, workspace):
    agent = Agent(server, workspace)
    command = {"command": FOR_EVER, "backend": "shell"}
    code = f"await codemode.exec({json.dumps(command)}).catch(() => 0); for (;;);"
    with ThreadPoolExecutor() as pool:
        pool.submit(over_mcp, agent, "exec", command)
        pool.submit(over_mcp, agent, "code", {"code": code})
        eventually(lambda: statuses(workspace) == ["running"] * 3)
        agent.revoke()

    assert eventually(lambda: statuses(workspace) == ["cancelled"] * 3)
    assert workspace.paths() == []


@pytest.mark.container
def test_revoking_or_expiry_ends_its_jobs_and_no_others(container_server):
    workspace = container_server.container_workspace()
    revoked, expiring, rotated = (Agent(container_server, workspace) for _ in range(3))
    for number, agent in enumerate((revoked, expiring, rotated), 1):
        agent.workspace.sh(f"trap '' TERM; setsid sleep 99{number} >/dev/null 2>&1 &")
    running = revoked.workspace.begin(f"trap '' TERM; {FOR_EVER}")
    eventually(lambda: jobs(workspace) == ["sleep 991", "sleep 992", "sleep 993"])
    rotated.revoke(keep_running=True)
    revoked.revoke()

    assert workspace.outcome(running)["status"] == "cancelled"
    eventually(lambda: jobs(workspace) == ["sleep 992", "sleep 993"])
    expire = "UPDATE workspaces_token SET expires_at = CURRENT_TIMESTAMP WHERE id = ?"
    container_server.sql(expire, expiring.id)
    eventually(lambda: jobs(workspace) == ["sleep 993"])
    rotated.revoke()
    eventually(lambda: len(workspace.events(action="process.kill")) == 3)
    assert (jobs(workspace), workspace.paths()) == ([], [])
    reasons = [event["detail"]["reason"] for event in workspace.events(action="process.kill")]
    assert sorted(reasons) == ["expired", "revoked", "revoked"]


def test_a_queued_command_is_ended_with_no_worker(db):
    actor = Actor("test", teams.default().id)
    place, (token, _) = workspaces.create(actor, name="w"), tokens.create(actor, "t", ["exec"])
    for name in (str(token), "user:ann"):
        Execution.objects.create(
            workspace=place, name=name, actor=name, may_write=True, active_in=place.id
        )
    tokens.revoke(actor, token.pk)
    enforcer = Enforcer()
    enforcer._in_thread = lambda _, work: work()  # Another thread would not see this transaction.
    enforcer._check()

    assert [one.status for one in Execution.objects.order_by("pk")] == ["cancelled", "queued"]


def test_with_keep_running_only_its_streams_end(server, workspace):
    agent = Agent(server, workspace)
    code = """
        while (!await codemode.read({path: "go"}).catch(() => 0))
            await new Promise((resolve) => setTimeout(resolve, 100));
        await codemode.write({path: "done", content: ""});
        return "finished";"""
    command = agent.workspace.begin(FOR_EVER, backend="shell")
    with following(agent.workspace, command) as events, ThreadPoolExecutor() as pool:
        call = pool.submit(over_mcp, agent, "code", {"code": code})
        eventually(lambda: statuses(workspace) == ["running"] * 2)
        with Deskhand(server.url, server.admin_token) as client:
            client.tokens.revoke(agent.id, keep_running=True)
        assert list(events) == []
        workspace.write("go", b"")

        assert "finished" in call.result()
    assert refusal(agent.workspace.get()) == (401, "EAUTH")
    assert workspace.execution(command)["status"] == "running"
    agent.revoke()
    assert workspace.outcome(command)["status"] == "cancelled"
    assert refusal(server.api.delete(f"/tokens/{agent.id}")) == (404, "ENOENT")


def test_transfers_are_cut_off(server, workspace):
    agent = Agent(server, workspace)
    workspace.write("large", bytes(LARGE))
    link = checked(workspace.post("/assets", path="large"))
    command = workspace.begin(FOR_EVER, backend="shell")
    urls = agent.workspace.file_url("large"), f"{workspace.url}/archive", link["url"]
    with ExitStack() as stack:
        downloads = [stack.enter_context(agent.workspace.api.stream("GET", url)) for url in urls]
        upload = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
        head = f"PUT /api/v1{workspace.file_url('new')} HTTP/1.1\r\nHost: localhost\r\n"
        head += f"Authorization: Bearer {agent.secret}\r\nContent-Length: 9\r\n\r\npart"
        upload.sendall(head.encode())
        events = stack.enter_context(following(agent.workspace, command))
        checked(workspace.delete(f"/assets/{link['id']}"))
        agent.revoke()
        assert list(events) == []  # The other checks ran in the same round.

        assert upload.recv(100).startswith(b"HTTP/1.1 401")
        for download in downloads:
            assert download.status_code == 200
            with pytest.raises(httpx.RemoteProtocolError):
                download.read()
    assert workspace.paths() == ["large"]
    checked(workspace.delete())


PEOPLE = ("removed", "lowered", "signed-out", "password", "disabled", "deleted", "superuser")
MAKE_PEOPLE = """
from django.contrib.auth.models import User
from django.test import Client
from workspaces.services import teams
for name in %r:
    user = User.objects.create(username=name + "-%s", is_superuser=name == "superuser")
    if not user.is_superuser:
        user.memberships.create(team=teams.default(), role="editor")
    (client := Client()).force_login(user)
    print(name, user.pk, client.session.session_key)
"""


def test_a_persons_streams_end_with_their_access(server, workspace):
    script = "import django; django.setup()" + MAKE_PEOPLE % ((*PEOPLE, "stays"), workspace.name)
    environment = server.environment | {"DJANGO_SETTINGS_MODULE": "config.settings"}
    made = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    ids, streams = {}, {}
    command = workspace.begin(FOR_EVER, backend="shell")
    url = f"/teams/default/workspaces/{workspace.name}/executions/{command}"
    with ExitStack() as stack:
        for name, pk, session in map(str.split, made.splitlines()):
            cookies = {"sessionid": session, "csrftoken": "c" * 32}
            browser = httpx.Client(
                base_url=server.url, cookies=cookies, trust_env=False, timeout=60
            )
            page = stack.enter_context(browser).get(url).text
            live = re.search(r'data-live="([^"]+)', page)[1]
            streams[name] = server_sent_events(stack.enter_context(browser.stream("GET", live)))
            assert [next(streams[name])["event"] for _ in "12"] == ["started", "output"]
            ids[name] = int(pk)
            if name == "signed-out":
                browser.post("/logout", headers={"X-CSRFToken": "c" * 32})
        for name, statement in [
            ("removed", "DELETE FROM workspaces_member WHERE user_id = ?"),
            ("lowered", "UPDATE workspaces_member SET role = 'viewer' WHERE user_id = ?"),
            ("password", "UPDATE auth_user SET password = 'another' WHERE id = ?"),
            ("disabled", "UPDATE auth_user SET is_active = false WHERE id = ?"),
            ("superuser", "UPDATE auth_user SET is_superuser = false WHERE id = ?"),
            ("deleted", "DELETE FROM workspaces_member WHERE user_id = ?"),
            ("deleted", "DELETE FROM auth_user WHERE id = ?"),
        ]:
            server.sql(statement, ids[name])

        assert {name: list(streams[name]) for name in PEOPLE} == {name: [] for name in PEOPLE}
        checked(workspace.post(f"/executions/{command}/kill"))
        assert list(streams["stays"])[-1]["event"] == "exit"
