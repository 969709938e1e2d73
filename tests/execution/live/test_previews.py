import re
import socket

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from computerd.inside.agent import PROXY_PORT
from tests.harness.live import WEB_APP, Visitor, preview, serve, websocket
from tests.harness.server import Server, checked
from tests.harness.waiting import eventually
from tests.replies import message, refusal

pytestmark = pytest.mark.container


@pytest.fixture(scope="module")
def app(server):
    serve(made := server.workspace(), WEB_APP, 8000)
    yield made
    made.delete()


@pytest.fixture
def visitor(app):
    name, made = preview(app, 8000)
    made.id = name
    yield made
    app.delete(f"/previews/{name}")


def test_every_path_is_the_apps_and_no_credential_of_ours_reaches_it(server, app, visitor):
    ours = {"Authorization": f"Bearer {server.admin_token}"}
    reply = visitor.get("/api/v1/workspaces?a=%2F", headers=ours)
    theirs = visitor.get("/healthz", headers={"Authorization": "Bearer app"}).json()

    assert reply.json()["uri"] == "/api/v1/workspaces?a=%2F"
    assert "Authorization" not in reply.json()["headers"]
    assert (theirs["headers"]["Authorization"], theirs["headers"]["Host"]) == (
        "Bearer app",
        visitor.host,
    )
    assert reply.headers["Set-Cookie"] == "a=1; Path=/"
    assert reply.headers["Referrer-Policy"] == "same-origin"
    assert visitor.request("POST", "/", content=iter([b"in ", b"pieces"])).text == "in pieces"
    assert visitor.request("HEAD", "/").status_code == 405
    visits = [e for e in app.events(action="preview.visit") if e["detail"]["preview"] == visitor.id]
    assert 1 <= len(visits) <= 2
    assert visitor.host.partition(".")[0] not in str(app.events())


def test_its_id_alone_does_not_open_it(visitor):
    guess = Visitor(f"http://{visitor.id}{'a' * 26}.localhost:{visitor.port}")

    assert guess.get().status_code == 404


def test_websockets_pass_both_ways_but_not_from_another_origin(visitor):
    with visitor.websocket(
        "/socket", subprotocols=["a", "b"], origin=f"http://{visitor.host}"
    ) as peer:
        peer.send(b"\xff" * 1_000_000)
        assert (peer.subprotocol, peer.recv(30)) == ("b", b"\xff" * 1_000_000)
        peer.send("bye")
        with pytest.raises(ConnectionClosed, match=r"4321.*as asked"):
            peer.recv(30)
    with pytest.raises(InvalidStatus, match="403"):
        visitor.websocket("/socket", origin="http://other.localhost")
    with pytest.raises(InvalidStatus, match="502"):
        visitor.websocket("/no-socket")


def test_revoking_ends_a_socket_and_a_download_that_nobody_reads(server, app, visitor):
    (web,) = server.processes("deskhand-web")
    url, before = f"http://127.0.0.1:{visitor.port}/endless", web.memory_info().rss
    with (
        visitor.websocket("/socket") as peer,
        httpx.stream("GET", url, headers={"Host": visitor.host}, trust_env=False) as download,
    ):
        checked(app.delete(f"/previews/{visitor.id}"))
        with pytest.raises(ConnectionClosed, match="4410"):
            peer.recv(30)
        assert web.memory_info().rss - before < 30 << 20
        with pytest.raises(httpx.RemoteProtocolError):
            download.read()

    assert (visitor.get().status_code, "revoked" in visitor.get().text) == (410, True)


def test_it_ends_with_its_time_and_with_its_makers_token(server, app):
    token = checked(server.api.post("/tokens", json={"name": "t", "scopes": ["exec", "write"]}))
    _, brief = preview(app, 8000, expires_in=1)
    _, theirs = preview(app.using(server.client(token["token"])), 8000)
    assert theirs.get().status_code == 200
    checked(server.api.delete(f"/tokens/{token['id']}"))

    assert theirs.get().status_code == 410
    eventually(lambda: brief.get().status_code == 410)
    assert checked(app.get("/previews"))["results"] == []


def test_a_request_finds_the_write_before_it(workspace):
    serve(workspace, "python3 -m http.server 8000", 8000)
    _, visitor = preview(workspace, 8000)
    for turn in map(str, range(10)):
        workspace.write("index.html", turn)
        assert visitor.get().text == turn


def test_a_page_says_when_nothing_listens_or_speaks_http(workspace):
    _, visitor = preview(workspace, 7000)
    stopped = visitor.get()
    rude = "import socket; s = socket.create_server(('', 7000))\n"
    rude += "while True: s.accept()[0].sendall(b'SSH-2.0\\r\\n\\r\\n')"
    serve(workspace, f'python3 -c "{rude}"', 7000)

    assert (stopped.status_code, "Nothing listens on port 7000" in stopped.text) == (502, True)
    assert "did not answer in HTTP" in visitor.get().text


def test_limits_and_scopes(server, workspace):
    for port in (1, 2, 3):
        preview(workspace, port)
    reader = workspace.using(server.client_with("exec"))

    assert "DESKHAND_MAX_PREVIEWS" in message(workspace.post("/previews", port=4))
    assert "gateway" in message(workspace.post("/previews", port=PROXY_PORT))
    assert refusal(workspace.post("/previews", port=70_000)) == (400, "EINVAL")
    assert refusal(reader.get("/previews")) == refusal(reader.post("/previews", port=1))
    assert refusal(reader.get("/previews")) == (403, "EACCES")


def test_a_public_server_gives_previews_a_domain_and_guards_its_cookies():
    public = {"public_url": "https://deskhand.test:8443", "https": True}
    with Server(**public) as server:
        assert "DESKHAND_PREVIEW_DOMAIN" in message(server.workspace().post("/previews", port=80))
    with Server(**public, preview_domain="*.Previews.test") as server:
        url = checked(server.workspace().post("/previews", port=80))["url"]

        assert re.fullmatch(r"https://\w{58}\.previews\.test:8443/", url)
        assert "Nothing listens" in Visitor(url, server.port).get("/login").text
        assert Visitor(url.replace("previews", "other"), server.port).get().status_code == 400
        assert "__Host-csrftoken=" in server.api.get(f"{server.url}/login").headers["Set-Cookie"]


def test_a_tunnel_reaches_neither_the_gateway_nor_the_host(app):
    with socket.create_server(("127.0.0.1", 0)) as on_host:
        for port in (PROXY_PORT, on_host.getsockname()[1]):
            with pytest.raises(InvalidStatus, match="502"):
                websocket(app, f"/ports/{port}/tunnel")
