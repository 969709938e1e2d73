import base64
import subprocess

import pytest

from tests.egress.live.clients import BACKENDS, ask, connect, get, read_reply
from tests.egress.policies import allow, assign, egress_events, make_policy, mark
from tests.harness.server import checked
from tests.harness.waiting import eventually

pytestmark = pytest.mark.container

A = "a.example.test"


@pytest.fixture
def secret(server, workspace):
    """Its name and its value. The workspace's policy has it."""
    name, value = mark(), f"sk-{mark()}"
    fields = {"hosts": [A], "header": "Authorization", "format": "Bearer {value}", "env": "API_KEY"}
    checked(server.api.post("/secrets", json={"name": name, "value": value, **fields}))
    assign(workspace, make_policy(server, allow("*.example.test"), secrets=[name]))
    return name, value


def received(internet, workspace, backend, url, method="GET", **headers):
    own = mark()
    assert ask(workspace, backend, url.replace("MARK", own), method, headers).status == 200
    return [one.headers.get_all("Authorization") for one in internet.requests_with(own)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_goes_to_its_host_over_https_and_nowhere_else(internet, workspace, secret, backend):
    sent = [f"Bearer {secret[1]}"]
    cases = [
        (f"https://{A}/MARK", "GET", {}, [sent]),
        (f"https://{A}/MARK", "POST", {"authorization": "Bearer placeholder"}, [sent]),
        (f"http://{A}/MARK", "GET", {}, [None]),
        ("https://b.example.test/MARK", "GET", {}, [None]),
        (f"https://{A}/redirect/307?to=https://b.example.test/MARK", "GET", {}, [sent, None]),
        (f"https://{A}/redirect/307?to=http://{A}/MARK", "GET", {}, [sent, None]),
    ]
    for url, method, headers, expected in cases:
        assert received(internet, workspace, backend, url, method, **headers) == expected, url


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_server_that_sends_it_back_does_not_reveal_it(workspace, secret, backend):
    stars = "*" * len(secret[1])

    assert f"Bearer {stars}" in ask(workspace, backend, f"https://{A}/").text
    assert ask(workspace, backend, f"https://{A}/dribble").text == f"<Bearer {stars}>"


def test_it_is_nowhere_in_the_sandbox_the_logs_or_the_database(server, internet, workspace, secret):
    name, value = secret
    halves = {"FIRST": value[:8], "REST": value[8:]}
    search = f"""
        curl -sSi -H "Authorization: Bearer $API_KEY" https://{A}/dribble?{name} > /tmp/reply
        echo "$FIRST$REST" > /tmp/planted
        rg -uuu -lFf /tmp/planted /tmp /workspace /root /etc /run /var /proc/[0-9]*/environ
        rm /tmp/planted; echo $API_KEY"""
    shown = workspace.sh(search, backend="container", env=halves).split()
    others = workspace.sh("env; set", backend="shell")
    others += workspace.sh("console.log(process.env)", backend="javascript")
    stored = subprocess.run(["grep", "-rlFD", "skip", value, server.folder], capture_output=True)
    injected = [e for e in egress_events(workspace) if e["detail"].get("secrets") == [name]]

    assert internet.requests_with(name)[0].headers["Authorization"] == f"Bearer {value}"
    assert shown == ["/tmp/planted", "added-by-the-deskhand-gateway"]
    assert (value in others, others.count(shown[1])) == (False, 3)
    assert (stored.stdout, stored.returncode, len(injected)) == (b"", 1, 1)


def test_a_change_to_it_applies_to_the_next_request(server, internet, workspace, secret):
    url = f"/secrets/{secret[0]}"
    checked(server.api.patch(url, json={"value": "user:pass\r\n", "format": "Basic {base64}"}))
    changed = received(internet, workspace, "shell", f"https://{A}/MARK")
    checked(server.api.delete(url))

    assert changed == [[f"Basic {base64.b64encode(b'user:pass').decode()}"]]
    assert received(internet, workspace, "shell", f"https://{A}/MARK") == [None]


def test_a_request_that_is_still_connecting_loses_it_too(server, internet, workspace, secret):
    url = f"/secrets/{secret[0]}"
    with connect(server, workspace) as peer:
        with internet.resolver.stalling() as name:
            checked(server.api.patch(url, json={"hosts": [name]}))
            peer.sendall(f"GET https://{name}/{secret[0]} HTTP/1.1\r\nHost: \r\n\r\n".encode())
            eventually(lambda: internet.lookups_of(name))
            checked(server.api.delete(url))

        assert read_reply(peer)[0] == 200
    assert "Authorization" not in internet.requests_with(secret[0])[0].headers


def test_it_is_not_sent_with_trace(server, internet, workspace, secret):
    with connect(server, workspace) as peer:
        assert get(peer, f"https://{A}/{secret[0]}", A, method="TRACE")[0] == 200

    assert "Authorization" not in internet.requests_with(secret[0])[0].headers
