"""The gateway, spoken to byte by byte."""

import json
import socket
import ssl
from contextlib import ExitStack

import psutil
import pytest

from tests.egress.live.clients import (
    BACKENDS,
    ask,
    connect,
    get,
    read_all,
    read_head,
    read_reply,
    secured,
    tunnel,
)
from tests.egress.live.internet import PUBLIC
from tests.egress.policies import allow, assign, deny, edit_policy, egress_events, make_policy, mark
from tests.harness.server import checked
from tests.harness.waiting import eventually

pytestmark = pytest.mark.container

A = "a.example.test"
NARROW = allow(A, path_prefix="/v1")


@pytest.fixture
def under(server):
    """Makes a workspace with a policy of its own."""

    def make(*rules, **fields):
        policy = make_policy(server, *rules, **fields)
        made = server.workspace(egress={"default": policy})
        made.policy = policy
        return made

    return make


@pytest.fixture
def ours(server):
    return server.data / "keys" / "gateway.pem"


def tunnel_events(workspace):
    def closed():
        events = [e for e in egress_events(workspace) if "phase" in e["detail"]]
        return events if events and events[-1]["detail"]["phase"] == "close" else None

    return eventually(closed)


def test_tls_is_terminated_only_where_rules_need_it(server, internet, under, ours):
    workspace = under(NARROW, allow("b.example.test"), allow("b.example.test", methods=["GET"]))
    for host, root, other in ((A, ours, internet.root), ("b.example.test", internet.root, ours)):
        with secured(tunnel(server, workspace, f"{host}:443"), host, root) as peer:
            assert get(peer, "/v1", host)[0] == 200
        with pytest.raises(ssl.SSLCertVerificationError):
            secured(tunnel(server, workspace, f"{host}:443"), host, other)


def test_a_tunnel_has_an_event_at_each_end_and_keeps_a_half_close(server, under):
    workspace = under(allow(A, ports=[7]))
    with connect(server, workspace) as peer:
        peer.sendall(f"CONNECT {A}:7 HTTP/1.0\r\n\r\n\0early".encode())
        peer.shutdown(socket.SHUT_WR)

        assert read_all(peer).endswith(b"\r\n\r\n\0earlybye")
    opened, closed = (event["detail"] for event in tunnel_events(workspace))
    assert (opened["phase"], opened["tunnel"]) == ("open", closed["tunnel"])
    assert (closed["bytes_sent"], closed["bytes_received"], closed["method"]) == (6, 9, "CONNECT")


def test_a_server_may_speak_first(server, under):
    with tunnel(server, under(allow(A, ports=[22])), f"{A}:22") as peer:
        assert peer.recv(100) == b"SSH-2.0-test\r\n"
        peer.sendall(b"SSH-2.0-client\r\n")
        assert peer.recv(100) == b"SSH-2.0-client\r\n"


@pytest.mark.parametrize("rule", [allow(A), NARROW])
@pytest.mark.parametrize("piece", [1, 100_000])
def test_the_tls_hello_must_name_the_target(server, under, rule, piece):
    workspace, hello = under(rule), ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(
            ssl.MemoryBIO(), hello, False, "b.other.test"
        ).do_handshake()
    message = hello.read()[5:]
    with tunnel(server, workspace, f"{A}:443") as peer:
        for part in (message[at : at + piece] for at in range(0, len(message), piece)):
            peer.sendall(b"\x16\x03\x01" + len(part).to_bytes(2) + part)

        assert read_all(peer) == b"\x15\x03\x03\x00\x02\x02\x31"
    closed = tunnel_events(workspace)[-1]
    assert (closed["outcome"], "b.other.test" in closed["detail"]["reason"]) == ("denied", True)


def test_the_host_header_must_name_the_target(server, internet, under, ours):
    plain, narrow, own = under(allow(A)), under(NARROW), mark()
    ways = [
        (connect(server, plain), f"http://{A}/v1/{own}", "b.other.test"),
        (connect(server, plain), f"http://{A}/v1/{own}", f"{A}:8080"),
        (tunnel(server, plain, f"{A}:80"), f"/v1/{own}", "b.other.test"),
        (tunnel(server, plain, f"{A}:80"), f"http://b.other.test/v1/{own}", A),
        (secured(tunnel(server, narrow, f"{A}:443"), A, ours), f"/v1/{own}", "b.other.test"),
    ]
    for peer, target, host in ways:
        with peer:
            status, text = get(peer, target, host)

        assert (status, "names must agree" in text) == (403, True)
    assert internet.requests_with(own) == []


@pytest.mark.parametrize(
    ("rule", "port"), [(allow(A), 80), (allow(A, ports=[22], methods=["GET"]), 22)]
)
def test_what_cannot_be_read_does_not_pass_where_it_must_be(server, under, rule, port):
    workspace = under(rule)
    with tunnel(server, workspace, f"{A}:{port}") as peer:
        peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")

        assert read_all(peer) == b""
    assert tunnel_events(workspace)[-1]["outcome"] == "denied"


def test_a_request_line_that_comes_slowly_does_not_pass_unread(server, under):
    workspace = under(allow(A, ports=[7]))
    with tunnel(server, workspace, f"{A}:7") as peer:
        peer.sendall(b"GET")
        assert peer.recv(100) == b"GET"
        peer.sendall(b" / HTTP/1.1\r\nHost: b.other.test\r\n\r\n")

        assert read_all(peer) == b""
    assert tunnel_events(workspace)[-1]["outcome"] == "denied"


def test_slow_look_ups_of_one_workspace_hold_up_no_other(server, internet, under):
    slow, other = under(mode="all"), under(mode="all")
    with internet.resolver.stalling() as name, ExitStack() as stack:
        for _ in range(300):
            peer = stack.enter_context(connect(server, slow))
            peer.sendall(f"GET http://{name}/ HTTP/1.1\r\nHost: {name}\r\n\r\n".encode())
        eventually(lambda: len([*server.data.glob("egress/*")]) >= 300)

        assert get(stack.enter_context(connect(server, other)), f"http://{A}/", A)[0] == 200
        assert internet.resolver.asked.count((name, 1)) < 64
        slow.delete()


def test_a_client_that_leaves_frees_its_request(server, under):
    workspace = under(mode="all")
    with connect(server, workspace) as peer:
        peer.sendall(f"GET http://{A}/silence HTTP/1.1\r\nHost: {A}\r\n\r\nG".encode())

    assert eventually(lambda: egress_events(workspace))[0]["outcome"] == "error"


def test_a_name_is_resolved_once_and_that_address_is_dialled(server, internet, under):
    workspace, host = under(mode="all"), "rebinding.example.test"
    statuses = []
    for _ in range(2):
        with connect(server, workspace) as peer:
            statuses.append(get(peer, f"http://{host}/", host)[0])

    assert (statuses, internet.resolver.asked.count((host, 1))) == ([200, 403], 2)
    assert internet.heard_at_home == []


def test_the_server_gets_the_path_that_was_judged_and_no_way_around_it(server, under):
    headers = ("X-HTTP-Method-Override: DELETE", "X_Original_URL: /admin", "Connection: x-hop")
    headers += ("X-Hop: 1", "Proxy-Authorization: x", "Upgrade: h2c", "Kept: 1")
    with connect(server, under(NARROW)) as peer:
        heard = json.loads(get(peer, f"http://{A}./x/..//v1/./é?a=/../%2f", A.upper(), *headers)[1])

    assert heard["target"] == "/v1/%C3%A9?a=/../%2f"
    assert heard["headers"] == [["host", A], ["kept", "1"]]


def test_a_path_is_left_alone_where_no_rule_is_about_paths(server, under):
    with connect(server, under(allow(A))) as peer:
        assert json.loads(get(peer, f"http://{A}/@a%2fb//../c", A)[1])["target"] == "/@a%2fb//../c"


@pytest.mark.parametrize(
    "text",
    [
        "\0\1\2",
        "GET /relative HTTP/1.1\r\nHost: a.example.test\r\n\r\n",
        "GET ftp://a.example.test/ HTTP/1.1\r\nHost: a.example.test\r\n\r\n",
        "GET http://user:hush@a.example.test/ HTTP/1.1\r\nHost: a.example.test\r\n\r\n",
        "GET http://a.example.test/?hush\x01 HTTP/1.1\r\nHost: a.example.test\r\n\r\n",
        "GET http://a.example.test/ HTTP/1.1\r\nHost: a.example.test\r\nHost: b\r\n\r\n",
        "PUT http://a.example.test/ HTTP/1.1\r\nHost: a.example.test\r\nContent-Length: 5\r\n"
        "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "CONNECT a.example.test HTTP/1.1\r\nHost: x\r\n\r\n",
        "CONNECT a.example.test:99999 HTTP/1.1\r\nHost: x\r\n\r\n",
        "CONNECT 1.2.3.4.5:80 HTTP/1.1\r\nHost: x\r\n\r\n",
        pytest.param("GET http://a.example.test/ HTTP/1.1\r\n" + "A: b\r\n" * 100_000, id="long"),
        pytest.param(f"GET http://a/ HTTP/1.1\r\nHost: a\r\nA: {'b' * 90_000}\r\n\r\n", id="wide"),
    ],
)
def test_a_request_that_cannot_be_read_is_refused_and_recorded(server, under, text):
    workspace = under(mode="all")
    with connect(server, workspace) as peer:
        peer.sendall(text.encode())
        status, said = read_reply(peer)
    (event,) = egress_events(workspace)

    assert (status, event["outcome"], "hush" in said + str(event)) == (400, "denied", False)


def test_requests_share_a_connection_and_bodies_stream_both_ways(server, under):
    workspace = under(mode="all")
    with connect(server, workspace) as peer:
        head = f"PUT http://{A}/ HTTP/1.1\r\nHost: {A}\r\nTransfer-Encoding: chunked\r\n"
        peer.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert read_head(peer).startswith(b"HTTP/1.1 100")
        peer.sendall(b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
        assert json.loads(read_reply(peer)[1])["body"] == "abc"
        assert get(peer, "https://b.example.test/status/201", "b.example.test")[0] == 201
        peer.sendall(f"GET http://{A}/endless HTTP/1.1\r\nHost: {A}\r\n\r\n".encode())
        assert (read_head(peer)[:12], b"tick" in peer.recv(100)) == (b"HTTP/1.1 200", True)

    events = eventually(lambda: (found := egress_events(workspace))[2:] and found)
    assert [(e["outcome"], e["detail"]["bytes_sent"]) for e in events] == [
        ("allowed", 3),
        ("allowed", 0),
        ("error", 0),
    ]


def test_a_websocket_passes_under_a_rule_on_paths(server, under, ours):
    workspace = under(allow(A, path_prefix="/socket"))
    with secured(tunnel(server, workspace, f"{A}:443"), A, ours) as peer:
        upgrade = "Connection: Upgrade\r\nUpgrade: websocket"
        peer.sendall(f"GET /socket HTTP/1.1\r\nHost: {A}\r\n{upgrade}\r\n\r\n".encode())
        assert read_head(peer).startswith(b"HTTP/1.1 101")
        peer.sendall(b"frame")
        assert peer.recv(100) == b"frame"


@pytest.mark.parametrize(
    ("url", "status", "words"),
    [
        ("http://missing.example.test/", 502, "could not resolve missing.example.test"),
        (f"http://{A}:81/", 502, "Connection refused"),
        (f"http://{A}:22/", 502, "did not answer in HTTP"),
        (f"https://{A}:7/", 502, "TLS with a.example.test failed"),
    ],
)
def test_a_server_in_trouble_is_named(server, under, url, status, words):
    workspace = under(mode="all")
    with connect(server, workspace) as peer:
        found, text = get(peer, url, "")

    assert (found, words in text, egress_events(workspace)[0]["outcome"]) == (status, True, "error")


def test_a_server_cannot_pose_as_the_gateway(server, under):
    with connect(server, under(mode="all")) as peer:
        peer.sendall(f"GET http://{A}/impostor HTTP/1.1\r\nHost: {A}\r\n\r\n".encode())

        assert b"deskhand" not in read_head(peer).lower()


@pytest.mark.parametrize("rule", [allow(A), allow(A, methods=["GET"])])
def test_a_slow_reader_slows_the_server(server, internet, under, ours, rule):
    own, workspace = mark(), under(rule)
    with secured(tunnel(server, workspace, f"{A}:443"), A, ours, internet.root) as peer:
        peer.sendall(f"GET /bytes/1000?id={own} HTTP/1.1\r\nHost: {A}\r\n\r\n".encode())
        received = 0
        while received < 40 << 20:
            received += len(peer.recv(1 << 14))
            assert internet.progress[own] - (received >> 20) < 64


@pytest.mark.parametrize(
    "edit",
    [
        {"rules": []},
        {"mode": "none"},
        {"rules": [allow("*", ports=[7]), deny("inside.example.test", ports=[7], methods=["PUT"])]},
        {"allow_networks": []},
    ],
)
def test_an_edit_closes_the_tunnels_that_it_no_longer_allows(server, under, edit):
    workspace = under(allow("*", ports=[7]), allow_networks=["10.9.9.9"])
    with tunnel(server, workspace, "inside.example.test:7") as peer:
        for harmless in ([], ["npm"]):
            edit_policy(server, workspace.policy, include=harmless)
            peer.sendall(b"\0")
            assert peer.recv(1) == b"\0"
        edit_policy(server, workspace.policy, **edit)

        assert read_all(peer) == b""
    assert tunnel_events(workspace)[-1]["outcome"] == "denied"


@pytest.mark.parametrize("change", [lambda w: assign(w, "none"), lambda w: checked(w.delete())])
def test_a_download_ends_with_its_workspaces_permission(server, under, change):
    workspace = under(mode="all")
    with connect(server, workspace) as peer:
        peer.sendall(f"GET http://{A}/endless HTTP/1.1\r\nHost: {A}\r\n\r\n".encode())
        read_head(peer)
        change(workspace)

        assert not read_all(peer).endswith(b"0\r\n\r\n")
    assert eventually(lambda: egress_events(workspace))[0]["outcome"] == "denied"


def test_an_edit_applies_to_the_next_request_on_an_open_connection(server, under, ours):
    workspace = under(NARROW)
    with secured(tunnel(server, workspace, f"{A}:443"), A, ours) as peer:
        assert get(peer, "/v1/a", A)[0] == 200
        edit_policy(server, workspace.policy, rules=[NARROW, deny(A, path_prefix="/v1/a")])

        assert [get(peer, path, A)[0] for path in ("/v1/b", "/v1/a")] == [200, 403]


def test_a_workspace_has_only_so_many_connections(server, under):
    crowded, other = under(mode="all"), under(mode="all")
    idle = [connect(server, crowded) for _ in range(512)]
    with connect(server, crowded) as refused, connect(server, other) as served:
        status, text = get(refused, f"http://{A}/", A)

        assert (status, "DESKHAND_EGRESS_CONNECTIONS" in text) == (429, True)
        assert get(served, f"http://{A}/", A)[0] == 200
    idle += [connect(server, crowded) for _ in range(40)]
    assert eventually(lambda: "more were closed unread" in str(egress_events(crowded)))
    for peer in idle:
        peer.close()


def test_with_the_gateway_down_nothing_gets_out_and_nothing_goes_unrecorded(
    server, internet, under
):
    workspace, own, cut = under(mode="all"), mark(), mark()
    supervisor = psutil.Process(server.process.pid)
    with connect(server, workspace) as peer:
        peer.sendall(f"GET http://{A}/silence?{cut} HTTP/1.1\r\nHost: {A}\r\n\r\n".encode())
        eventually(lambda: internet.requests_with(cut))
        supervisor.suspend()  # Or it would start another at once.
        try:
            server.kill("deskhand-gateway")
            answers = [ask(workspace, backend, f"http://{PUBLIC}/{own}") for backend in BACKENDS]
            health = server.api.get(f"{server.url}/healthz").status_code
        finally:
            supervisor.resume()
    eventually(lambda: server.api.get(f"{server.url}/healthz").is_success)
    (event,) = egress_events(workspace)

    assert all("The gateway is not running" in answer.text for answer in answers)
    assert (internet.requests_with(own), health) == ([], 503)
    assert (event["outcome"], event["detail"]["path"]) == ("error", "/silence")
    assert [ask(workspace, backend, f"http://{PUBLIC}/").status for backend in BACKENDS] == [
        200
    ] * 3
    workspace.delete()
