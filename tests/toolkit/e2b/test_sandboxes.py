"""A sandbox's life, through E2B's Python SDK."""

import secrets
from datetime import UTC, datetime, timedelta

import pytest
from e2b import (
    AuthenticationException,
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxNotRunningException,
    SandboxQuery,
    SandboxState,
    Template,
    TemplateException,
    Volume,
)

from tests.harness import e2b
from tests.harness.live import Visitor
from tests.harness.server import checked
from tests.harness.waiting import eventually

pytestmark = [pytest.mark.container, pytest.mark.usefixtures("server")]


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(UTC)).total_seconds()


def listed(limit=None, order=None, **query):
    pages, found = Sandbox.list(SandboxQuery(**query), limit, order=order), []
    while pages.has_next:
        found += [one.sandbox_id for one in pages.next_items()]
    return found


def test_a_sandbox_is_a_workspace_until_it_is_killed(server):
    sandbox = Sandbox.create(timeout=1000, metadata={"user": "ada"}, envs={"A": "1"})
    workspace, info = e2b.workspace_of(server, sandbox.sandbox_id), sandbox.get_info()
    shown = workspace.show()

    assert (shown["labels"], shown["env"]) == ({"user": "ada"}, {"A": "1"})
    assert (info.metadata, info.template_id, info.state) == ({"user": "ada"}, "base", "running")
    assert abs(datetime.fromisoformat(shown["expires_at"]) - info.end_at) < timedelta(seconds=1)
    assert (info.allow_internet_access, sandbox.is_running()) == (False, True)
    assert (sandbox.kill(), sandbox.kill(), sandbox.is_running()) == (True, False, False)
    assert workspace.get().status_code == 404
    with pytest.raises(SandboxNotRunningException):
        sandbox.files.exists("a")
    with pytest.raises(SandboxNotFoundException):
        Sandbox.connect(sandbox.sandbox_id)
    assert sandbox.sandbox_id[16:] not in str(workspace.events()) + server.log

    checked(server.api.post(f"/deleted-workspaces/{workspace.id}/restore"))
    assert (workspace.get().status_code, sandbox.is_running()) == (200, False)


def test_a_timeout_is_set_but_connecting_only_extends_it():
    sandbox = Sandbox.create(timeout=1000)
    Sandbox.connect(sandbox.sandbox_id, timeout=10)
    assert 900 < seconds_left(sandbox) <= 1000
    sandbox.connect(timeout=2000)
    assert 1900 < seconds_left(sandbox) <= 2000
    sandbox.set_timeout(500)
    assert 400 < seconds_left(sandbox) <= 500
    sandbox.set_timeout(0)
    assert not sandbox.is_running()


def test_a_timeout_can_pause_and_a_pause_can_expire():
    sandbox = Sandbox.create(timeout=1, lifecycle={"on_timeout": "pause"})
    eventually(lambda: sandbox.get_info().state == SandboxState.PAUSED)
    assert sandbox.get_info().paused_expires_at is None
    sandbox.set_paused_retention(1000)
    assert sandbox.get_info().paused_expires_at > datetime.now(UTC)
    sandbox.connect()
    info = sandbox.get_info()
    assert (info.state, info.paused_expires_at) == ("running", None)
    assert info.lifecycle["on_timeout"] == "pause"
    sandbox.pause()
    sandbox.set_paused_retention(0)
    with pytest.raises(SandboxNotFoundException):
        sandbox.get_info()


def test_the_list_filters_and_pages_and_has_no_ordinary_workspace(server):
    group = {"a b&=%": secrets.token_hex() + " ü+%20&"}
    server.workspace(labels=group)
    ids = [Sandbox.create(metadata=group | {"n": str(n)}).sandbox_id for n in range(3)]
    Sandbox.pause(ids[0])

    assert listed(metadata=group, limit=2) == ids[::-1]
    assert listed(metadata=group, limit=1, order="asc") == ids
    assert listed(metadata=group | {"n": "1"}) == [ids[1]]
    assert listed(metadata=group, state=[SandboxState.PAUSED]) == [ids[0]]
    assert listed(metadata=group, template="other") == []
    assert listed(started_after=datetime.now(UTC) + timedelta(hours=1)) == []


def test_a_tokens_idempotency_key_makes_one_sandbox(server):
    key = secrets.token_hex()
    (first := Sandbox.create(idempotency_key=key)).pause()
    again = Sandbox.create(idempotency_key=key)

    assert (again.sandbox_id, again.is_running()) == (first.sandbox_id, True)
    with pytest.raises(SandboxException, match="different request"):
        Sandbox.create(idempotency_key=key, allow_internet_access=False)
    others = Sandbox.create(idempotency_key=key, api_key=server.admin_token)
    first.kill()
    anew = Sandbox.create(idempotency_key=key)
    assert len({one.sandbox_id for one in (first, others, anew)}) == 3


def test_a_pause_a_fork_and_a_snapshot_keep_files_and_no_process(server):
    sandbox = Sandbox.create(envs={"A": "1"})
    script = "echo kept >/opt/system; echo mine >work; echo ready; sleep 999"
    running = sandbox.commands.run(script, background=True)
    next(iter(running))
    (fork,) = sandbox.fork()
    snapshot = sandbox.create_snapshot()

    assert (sandbox.pause(), sandbox.pause(), sandbox.is_running()) == (True, False, False)
    with pytest.raises(SandboxNotRunningException, match="paused"):
        running.wait()
    with pytest.raises(SandboxNotRunningException, match="paused"):
        sandbox.commands.run("true")
    copies = [sandbox.connect(), fork, Sandbox.create(snapshot.snapshot_id, envs={"A": "1"})]
    for one in copies:
        assert one.commands.run("cat /opt/system ~/work; echo $A").stdout == "kept\nmine\n1\n"
        assert one.commands.list() == []
    assert [one.snapshot_id for one in sandbox.list_snapshots().next_items()] == snapshot.names
    assert [Sandbox.delete_snapshot(snapshot.snapshot_id) for _ in range(2)] == [True, False]
    for one in copies:
        one.kill()


def test_snapshots_leave_the_teams_own_templates_alone(server):
    name, sandbox = f"t{secrets.token_hex(4)}", Sandbox.create()
    (source := server.workspace()).write("from", b"template")
    checked(server.api.post("/templates", json={"name": name, "workspace": source.name}))

    assert e2b.workspace_of(server, Sandbox.create(name).sandbox_id).read("from") == b"template"
    assert Sandbox.list_snapshots(name=name).next_items() == []
    with pytest.raises(SandboxException, match="already exists"):
        sandbox.create_snapshot(name)
    with pytest.raises(TemplateException, match="no snapshot"):
        Sandbox.delete_snapshot(name)
    assert {sandbox.create_snapshot(f"{name}-2").snapshot_id for _ in range(2)} == {f"{name}-2"}


def test_a_link_in_a_template_does_not_lead_the_home_directory_elsewhere(server):
    source = server.container_workspace()
    source.sh("rmdir /home; ln -s /srv /home")
    checked(server.api.post("/templates", json={"name": source.name, "workspace": source.name}))
    source.delete()

    with Sandbox.create(source.name) as sandbox:
        assert sandbox.commands.run("realpath /home/user; ls /srv").stdout == "/home/user\n"


def test_the_network_comes_only_from_a_policy_that_the_token_may_assign(server):
    one, two = names = [f"p{secrets.token_hex(4)}" for _ in range(2)]
    for name in names:
        checked(server.api.post("/egress-policies", json={"name": name}))
    with_one, with_two = (e2b.key_of(server, policies=some) for some in ([one], names))

    def policy(sandbox):
        return e2b.workspace_of(server, sandbox.sandbox_id).show()["egress"]["default"]

    assert policy(Sandbox.create()) == "none"
    sandbox = Sandbox.create(api_key=with_one)
    assert policy(sandbox) == one
    assert "may not assign" in str(Sandbox.fork(sandbox.sandbox_id)[0])
    sandbox.update_network({"deny_out": ["0.0.0.0/0"]})
    assert policy(sandbox) == "none"
    assert policy(Sandbox.create(api_key=with_one, allow_internet_access=False)) == "none"
    assert policy(Sandbox.create(api_key=with_two, metadata={"deskhand.policy": two})) == two
    for options, words in (
        ({"allow_internet_access": True}, "may assign no network policy"),
        ({"api_key": with_two}, "Name one in the metadata deskhand.policy"),
        ({"api_key": with_one, "metadata": {"deskhand.policy": two}}, "may not assign"),
    ):
        with pytest.raises(SandboxException, match=words):
            Sandbox.create(**options)


def test_get_host_leads_to_a_port_for_as_long_as_the_token_lasts(server):
    token = checked(server.api.post("/tokens", json={"name": "hosting"}))
    sandbox = Sandbox.create(api_key=token["token"], network={"allow_public_traffic": False})
    sandbox.files.write("index.html", "served")
    sandbox.commands.run("python3 -Sm http.server 8000", background=True, timeout=0)
    visitor = Visitor(f"//{sandbox.get_host(8000)}")
    admitted = {"E2B-Traffic-Access-Token": sandbox.traffic_access_token}

    eventually(lambda: visitor.get(headers=admitted).text == "served")
    assert visitor.get("/e2b/health", headers=admitted).status_code == 404
    assert visitor.get().status_code == 403
    assert Visitor(f"//{sandbox.get_host(61080)}").get(headers=admitted).status_code == 502
    checked(server.api.delete(f"/tokens/{token['id']}"))
    assert visitor.get(headers=admitted).status_code == 410
    with pytest.raises(AuthenticationException, match="revoked"):
        sandbox.files.read("index.html")
    Sandbox.kill(sandbox.sandbox_id)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda _: Sandbox.create("missing"), "no template named missing"),
        (lambda _: Sandbox.create(cpu_count=8), "cpuCount is not supported"),
        (lambda _: Sandbox.create(mcp={"fetch": {}}), "mcp is not supported"),
        (lambda _: Sandbox.create(volume_mounts={"/a": "b"}), "volumeMounts is not supported"),
        (lambda _: Sandbox.create(network={"allow_out": ["a.test"]}), "allowOut is not supported"),
        (lambda _: Sandbox.create(network={"deny_out": ["192.0.2.1"]}), "only deny all"),
        (lambda _: Sandbox.create(metadata={"a": "x" * 257}), "metadata.a: .* 256"),
        (
            lambda _: Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}),
            "autoResume is not supported",
        ),
        (lambda sandbox: sandbox.pause(mode="full"), "neither memory nor processes"),
        (lambda sandbox: sandbox.create_snapshot(mode="full"), "neither memory nor processes"),
        (lambda sandbox: sandbox.create_snapshot("base"), "Choose another"),
        (lambda sandbox: sandbox.update_network({}), "Give allow_internet_access"),
        (lambda sandbox: sandbox.get_metrics(), "does not have this part"),
        (lambda _: Template.exists("base"), "does not have this part"),
        (lambda _: Volume.list(), "does not have this part"),
    ],
)
def test_what_is_not_supported_is_refused_with_the_cause(sandbox, call, words):
    with pytest.raises(Exception, match=words):
        call(sandbox)
    assert sandbox.is_running()
