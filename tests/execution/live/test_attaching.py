from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.harness.live import TTY, attached, log, open_shell, serve, websocket
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import message, refusal

pytestmark = pytest.mark.container


def status_of_handshake(workspace, route, **options):
    with pytest.raises(InvalidStatus) as refused:
        websocket(workspace, route, **options)
    return refused.value.response.status_code


def close_of(viewer):
    with pytest.raises(ConnectionClosed) as closed:
        viewer.exit()
    return closed.value.rcvd.code


def test_only_its_actor_types_and_others_watch(server, workspace):
    name, other = open_shell(workspace), workspace.using(server.client_with("exec", "write"))
    with attached(workspace, name) as own, attached(other, name) as watcher:
        own.send("stdin", data="echo $((6 * 7))\r")
        watcher.until("42")
        watcher.type("exit\r")
        assert (own.hello["may_type"], watcher.hello["may_type"]) == (True, False)
        assert close_of(watcher) == 4403
        own.send("resize", cols=0, rows=1)
        assert close_of(own) == 4400

    assert refusal(other.post(f"/executions/{name}/stdin", data="exit\r")) == (403, "EACCES")
    assert refusal(other.post(f"/executions/{name}/resize", **TTY)) == (403, "EACCES")
    checked(workspace.post(f"/executions/{name}/resize", cols=50, rows=9))
    checked(workspace.post(f"/executions/{name}/stdin", data="stty size\r", close=True))
    assert "9 50" in workspace.outcome(name)["stdout"]
    actions = [event["action"] for event in workspace.events(execution=name)]
    assert {"exec.attach", "exec.watch", "exec.input", "exec.resize"} <= {*actions}
    assert refusal(workspace.post(f"/executions/{name}/stdin", data="x")) == (409, "EPIPE")


def test_a_handshake_passes_the_gate_and_must_come_from_no_other_origin(server, workspace):
    name = workspace.exec("echo plain", backend="shell")["id"]
    route = f"/executions/{name}/attach"

    assert status_of_handshake(workspace, route, origin="http://elsewhere.test") == 403
    assert status_of_handshake(workspace, route, origin="http://127.0.0.1:1") == 403
    assert status_of_handshake(workspace.using(server.client("dh_wrong")), route) == 401
    assert status_of_handshake(workspace, "/executions/missing/attach") == 404
    assert status_of_handshake(workspace, "/executions") == 404
    assert status_of_handshake(workspace, "/ports/80/tunnel") == 502
    assert "is a WebSocket" in message(workspace.get(route))
    assert "takes no input" in message(workspace.post(f"/executions/{name}/stdin", data="x"))
    assert "no terminal" in message(workspace.get(f"/executions/{name}/recording"))
    assert len(workspace.events(action="exec.watch", outcome="denied")) == 2
    with attached(workspace, name) as viewer:
        assert (viewer.exit()["status"], viewer.text) == ("completed", "plain\n")


def test_a_viewer_that_does_not_read_stalls_nothing_and_is_told_of_the_gap(server, workspace):
    name = workspace.exec(
        r"read; tr '\0' y </dev/zero | head -c 80M; echo end", tty=TTY, wait=False
    )["id"]
    (web,) = server.processes("deskhand-web")
    with attached(workspace, name) as viewer:
        before = web.memory_info().rss
        viewer.type("\r")
        eventually(lambda: log(workspace, name, tail=5) == "end\r\n", 200)
        grown, kinds = web.memory_info().rss - before, set()
        while "exit" not in kinds:
            kinds.add(viewer.next()["type"])

    assert grown < 30 << 20
    assert "gap" in kinds
    assert viewer.text.endswith("yend\r\n")


def test_input_that_is_not_read_is_refused_whole(workspace):
    name = workspace.exec("sleep 100", interactive=True, wait=False)["id"]
    replies = [workspace.post(f"/executions/{name}/stdin", data="x" * (1 << 20)) for _ in "123"]

    assert [reply.status_code for reply in replies] == [204, 204, 429]
    too_much = workspace.post(f"/executions/{name}/stdin", data="x" * (2 << 20))
    assert refusal(too_much) == (413, "E2BIG")


def test_terminals_and_connections_have_limits(workspace):
    first, _ = open_shell(workspace), open_shell(workspace)
    refused = workspace.post("/exec", source="bash", tty=TTY)
    with attached(workspace, first) as viewer, ExitStack() as peers:
        viewer.until("> ")
        for _ in range(5):
            peers.enter_context(websocket(workspace, f"/executions/{first}/attach"))
        assert status_of_handshake(workspace, f"/executions/{first}/attach") == 429

    assert "DESKHAND_MAX_TERMINALS" in message(refused)


def test_withdrawn_access_closes_a_terminal_and_a_tunnel(server, workspace):
    token = checked(server.api.post("/tokens", json={"name": "t", "scopes": ["exec", "write"]}))
    theirs = workspace.using(server.client(token["token"]))
    serve(workspace, "python3 -m http.server 8000", 8000)
    with (
        attached(theirs, open_shell(theirs)) as viewer,
        websocket(theirs, "/ports/8000/tunnel") as t,
    ):
        viewer.until("> ")
        checked(server.api.delete(f"/tokens/{token['id']}", params={"keep_running": True}))
        assert close_of(viewer) == 4401
        with pytest.raises(ConnectionClosed, match="The token is revoked"):
            t.recv(30)


def test_a_reader_gets_a_terminal_whose_changes_are_not_kept(server, workspace):
    reader = workspace.using(server.client_with("exec"))
    name = reader.exec("bash --norc", tty=TTY, wait=False)["id"]
    with attached(reader, name) as viewer:
        viewer.type("touch made; exit\r")
        ended = viewer.exit()

    assert (ended["changes"]["added"], ended["committed"], workspace.paths()) == (1, False, [])


def test_a_connection_keeps_the_container_from_stopping(make_server):
    with make_server("bubblewrap-fuse", container_job_seconds=1) as server:
        workspace, witness = server.workspace(), server.workspace()
        with attached(workspace, name := open_shell(workspace)) as viewer:
            viewer.until("> ")
            assert witness.outcome(open_shell(witness))["status"] == "cancelled"
            assert workspace.execution(name)["status"] == "running"
        assert workspace.outcome(name)["status"] == "cancelled"
