import httpx
import pytest
from e2b import Sandbox
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.harness import e2b
from tests.harness.live import WEB_APP, Visitor, attached, log, open_shell, serve, websocket
from tests.harness.server import checked
from tests.harness.waiting import eventually

pytestmark = [pytest.mark.cluster, pytest.mark.container]


def test_terminals_previews_and_tunnels_work_through_any_node(cluster, placed):
    _, home, away = placed
    serve(away, WEB_APP, 8000)
    made = checked(away.post("/previews", port=8000))
    visitor = Visitor(made["url"], cluster.apart_from(home).port)
    with attached(away, open_shell(away)) as viewer:
        viewer.type("echo $((6 * 7)); exit\r")
        viewer.until("42")
        assert viewer.exit()["status"] == "completed"
    with websocket(away, "/ports/8000/tunnel") as tunnel:
        tunnel.send(b"GET / HTTP/1.0\r\n\r\n")
        assert tunnel.recv(30).startswith(b"HTTP/1.1 200")
    with pytest.raises(InvalidStatus, match="403"):
        websocket(away, "/ports/8000/tunnel", origin="http://elsewhere.test")

    for path in ("/cluster/ping", "/cluster/call", "/api/v1/workspaces/other"):
        seen = visitor.get(path).json()
        assert (seen["uri"], seen["headers"]["Host"]) == (path, visitor.host)
        assert "Deskhand-Forwarded" not in seen["headers"]
    with visitor.websocket("/socket", subprotocols=["a"]) as peer:
        peer.send("hello")
        assert (peer.subprotocol, peer.recv(30)) == ("a", "hello")
        checked(away.delete(f"/previews/{made['id']}"))
        with pytest.raises(ConnectionClosed, match="4410"):
            peer.recv(30)
    away.delete()


def test_a_drain_ends_what_runs_in_the_background_and_its_logs_move_too(cluster, placed):
    _, home, away = placed
    server = away.exec("echo served; echo 1 >state; sleep 999", background=True)["id"]
    job = away.exec("{ sleep 0.3; echo later; sleep 999; } &")["id"]
    cell = away.exec("6 * 7", kernel="python")["id"]
    eventually(lambda: log(away, server) + log(away, job) == "served\nlater\n")
    try:
        home.run("drain").check_returncode()
        assert away.read("state") == b"1\n"
    finally:
        home.run("drain", "--undo")

    assert away.execution(server)["status"] == "cancelled"
    assert cluster.home_of(away) != home
    assert log(away, server) + log(away, job) == "served\nlater\n"
    assert away.execution(cell)["results"] == [{"text/plain": "42"}]


def test_e2b_reaches_a_sandbox_through_any_node(cluster):
    first = cluster.nodes[0]
    sandbox_id = e2b.create(first, autoPause=True)["sandboxID"]
    away = cluster.apart_from(cluster.home_of(e2b.workspace_of(first, sandbox_id)))
    root = f"{away.url}/e2b"
    sandbox = Sandbox.connect(sandbox_id, api_url=root, sandbox_url=root, api_key=away.admin_token)
    httpx.post(sandbox.upload_url("index.html"), content=b"served", trust_env=False)
    sandbox.commands.run("python3 -Sm http.server", background=True, timeout=0)

    eventually(lambda: Visitor(f"//{sandbox.get_host(8000)}", away.port).get().text == "served")
    sandbox.set_timeout(0)
    container = e2b.workspace_of(away, sandbox_id).get
    eventually(lambda: checked(container("/container"))["state"] == "stopped")
    assert (sandbox.get_info().state, sandbox.kill()) == ("paused", True)
