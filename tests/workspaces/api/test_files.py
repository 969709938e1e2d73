import json
import lzma
import os
import socket

import pytest
from blake3 import blake3

from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import message, refusal


def test_a_file_comes_back_with_its_hash_as_etag(workspace):
    data = os.urandom(700_000)
    written = workspace.write("a/b/c.bin", data)
    response = workspace.api.get(workspace.file_url("a/b/c.bin"))

    assert (written["revision"], written["path"]) == (1, "/workspace/a/b/c.bin")
    assert response.content == data
    assert response.headers["ETag"] == f'"{blake3(data).hexdigest()}"' == f'"{written["hash"]}"'


def test_head_gives_the_size_without_the_body(workspace):
    workspace.write("f", b"12345")
    response = workspace.api.head(workspace.file_url("f"))

    assert (response.status_code, response.content) == (200, b"")
    assert response.headers["Content-Length"] == "5"


def test_a_chunked_upload_is_whole(workspace):
    workspace.write("f", iter([b"one", b"two" * 1_000_000, b"three"]))

    assert workspace.read("f") == b"one" + b"two" * 1_000_000 + b"three"


def test_a_write_keeps_the_mode_unless_given_one(workspace):
    modes = [workspace.write("f", b"", **query)["mode"] for query in ({}, {"mode": "755"}, {})]

    assert modes == ["0644", "0755", "0755"]


@pytest.mark.parametrize(
    "name", [b"\xff\xfe", b"100%25", b"a b?c#d+e", b"line\nbreak", "é日本".encode(), b"-", b"a\\b"]
)
def test_odd_names_survive(workspace, name):
    text = name.decode("utf-8", "surrogateescape")
    workspace.write(name, b"x")
    body = json.dumps({"source": text, "destination": text + "2"})
    checked(workspace.api.post(f"{workspace.url}/fs/copy", content=body))

    assert workspace.paths() == [text, text + "2"]
    assert workspace.read(name + b"2") == b"x"
    assert [event["outcome"] for event in workspace.events(action="file.write")] == ["allowed"]


@pytest.mark.parametrize(
    ("header", "status", "body", "content_range"),
    [
        ("bytes=2-4", 206, b"234", "bytes 2-4/10"),
        ("bytes=7-", 206, b"789", "bytes 7-9/10"),
        ("bytes=-2", 206, b"89", "bytes 8-9/10"),
        ("bytes=8-99", 206, b"89", "bytes 8-9/10"),
        ("bytes=10-", 416, None, "bytes */10"),
        ("bytes=0-1,4-5", 200, b"0123456789", None),
        ("lines=1-2", 200, b"0123456789", None),
    ],
)
def test_ranges(workspace, header, status, body, content_range):
    workspace.write("f", b"0123456789")
    response = workspace.api.get(workspace.file_url("f"), headers={"Range": header})

    assert (response.status_code, response.headers.get("Content-Range")) == (status, content_range)
    assert body is None or response.content == body


def test_a_range_may_cross_chunks(workspace):
    data = os.urandom(3_000_000)
    workspace.write("f", data)
    response = workspace.api.get(workspace.file_url("f"), headers={"Range": "bytes=262000-2700000"})

    assert response.content == data[262000:2700001]


@pytest.mark.parametrize(
    ("method", "path", "header", "tag", "status"),
    [
        ("GET", "f", "If-None-Match", "current", 304),
        ("GET", "f", "If-None-Match", '"old"', 200),
        ("GET", "f", "If-Match", '"old"', 412),
        ("PUT", "f", "If-Match", "current", 200),
        ("PUT", "f", "If-Match", '"old"', 412),
        ("PUT", "f", "If-None-Match", "*", 412),
        ("PUT", "new", "If-None-Match", "*", 201),
        ("PUT", "new", "If-Match", "*", 412),
        ("DELETE", "f", "If-Match", '"old"', 412),
        ("DELETE", "f", "If-Match", "current", 200),
    ],
)
def test_conditions(workspace, method, path, header, tag, status):
    current = f'"{workspace.write("f", b"x")["hash"]}"'
    headers = {header: current if tag == "current" else tag}
    response = workspace.api.request(method, workspace.file_url(path), headers=headers)

    assert response.status_code == status
    assert workspace.show()["revision"] == (2 if method != "GET" and status < 300 else 1)


def test_if_match_is_checked_again_when_the_upload_ends(server, workspace):
    old = workspace.write("f", b"old")["hash"]

    def slow_body():
        yield os.urandom(12 << 20)
        eventually(lambda: workspace.show()["stored_bytes"] > 4 << 20)
        workspace.write("f", b"newer")

    other = server.client(server.admin_token)
    response = other.put(workspace.file_url("f"), content=slow_body(), headers={"If-Match": old})

    assert refusal(response) == (412, "EPRECONDITION")
    assert workspace.read("f") == b"newer"


def test_an_old_revision_can_be_read(workspace):
    workspace.write("f", b"one")
    checked(workspace.delete("/files/f"))

    assert (workspace.read("f", revision=1), workspace.read("f")) == (b"one", None)
    assert "newest is 2" in message(workspace.get("/files/f", revision=3))


def test_errors_have_errno_names(workspace):
    workspace.write("d/f", b"")
    checked(workspace.post("/fs/symlink", path="loop", target="loop"))

    assert workspace.get("/files/none").json()["error"]["path"] == "/workspace/none"
    assert refusal(workspace.get("/files/d")) == (409, "EISDIR")
    assert refusal(workspace.api.put(workspace.file_url("d"))) == (409, "EISDIR")
    assert refusal(workspace.api.put(workspace.file_url("d/f/g"))) == (409, "ENOTDIR")
    assert refusal(workspace.get("/files/loop")) == (409, "ELOOP")
    assert refusal(workspace.delete("/files/d")) == (409, "ENOTEMPTY")
    assert refusal(workspace.get("/files/a%00b")) == (400, "EINVAL")
    assert refusal(workspace.get("/files/" + "n" * 256)) == (400, "ENAMETOOLONG")
    assert checked(workspace.delete("/files/d/", recursive=True))["revision"] == 3


def test_nothing_resolves_outside_the_workspace(workspace):
    checked(workspace.post("/fs/symlink", path="out", target="/etc"))

    for response in (
        workspace.get("/files/%2e%2e/etc/passwd"),
        workspace.get("/files/out/passwd"),
        workspace.api.put(workspace.file_url("out/new")),
        workspace.get("/fs/stat", path="/etc/passwd"),
        workspace.get("/fs/list", path="/workspace/.."),
        workspace.post("/fs/mkdir", path="../x"),
    ):
        assert refusal(response) == (403, "EACCES")


def test_html_is_never_served_as_a_page(workspace):
    workspace.write('x".html', b"<script>alert(1)</script>")
    headers = workspace.api.get(workspace.file_url('x".html')).headers

    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"] == 'attachment; filename="x\\".html"'
    assert headers["X-Content-Type-Options"] == "nosniff"


def _begin_upload(server, url, token, framing):
    peer = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    lines = [f"PUT /api/v1{url} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {token}"]
    peer.sendall("\r\n".join([*lines, framing, "", ""]).encode())
    return peer


@pytest.mark.parametrize("route", ["/files/f", "/archive"])
@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_that_is_cut_off_changes_nothing(server, workspace, route, chunked):
    workspace.write("f", b"before")
    before = workspace.show()
    half = os.urandom(20 << 20)
    framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {2 * len(half)}"
    with _begin_upload(server, workspace.url + route, server.admin_token, framing) as peer:
        peer.sendall(b"%x\r\n%s\r\n" % (len(half), half) if chunked else half)

    (event,) = eventually(lambda: workspace.events(outcome="error"))
    assert event["detail"]["code"] == "ECONNABORTED"
    assert workspace.show() == before
    assert workspace.read("f") == b"before"


@pytest.mark.parametrize(("token", "status"), [("wrong", b"401"), (None, b"413")])
def test_an_upload_is_refused_before_its_body_is_sent(server, workspace, token, status):
    url, framing = workspace.file_url("f"), f"Content-Length: {5 << 30}"
    with _begin_upload(server, url, token or server.admin_token, framing) as peer:
        assert peer.recv(12).endswith(status)


@pytest.mark.parametrize(
    ("withdrawn", "rest", "status"),
    [("token", b"x", b"401"), ("token", b"", b"401"), ("workspace", b"x", b"404")],
)
def test_an_upload_does_not_outlast_its_right_to_write(server, workspace, withdrawn, rest, status):
    token = checked(server.api.post("/tokens", json={"name": "slow"}))
    framing = "Content-Length: 1\r\nExpect: 100-continue"
    with _begin_upload(server, workspace.file_url("f"), token["token"], framing) as peer:
        assert b"100 Continue" in peer.recv(100)
        checked(
            server.api.delete(f"/tokens/{token['id']}" if withdrawn == "token" else workspace.url)
        )
        peer.sendall(rest)

        assert peer.recv(12).endswith(status)
    assert [event["outcome"] for event in workspace.events(action="file.write")] == ["denied"]


def test_a_request_that_would_be_misread_is_refused(workspace):
    workspace.write("f", b"kept")
    url = workspace.file_url("f")

    for response, named in (
        (workspace.get("/files/f", rev=1), "rev: Unknown query parameter"),
        (workspace.api.put(url, params={"revision": 1}), "revision: Unknown query parameter"),
        (workspace.api.put(url, headers={"Content-Range": "bytes 4-4/5"}), "Content-Range"),
        (workspace.api.put(url, files={"file": b"x"}), "not a form"),
        (workspace.upload(lzma.compress(b"text")), "xz"),
    ):
        assert (response.status_code, named in message(response)) == (400, True)
    assert workspace.read("f") == b"kept"


@pytest.mark.parametrize("slash", ["/", "%2F"])
def test_an_absolute_path_in_a_url_means_what_it_does_in_json(workspace, slash):
    api, files = workspace.api, workspace.file_url("x").removesuffix("x") + slash
    workspace.write("etc/a", b"one")
    in_json = workspace.get("/fs/stat", path="/etc/a")

    assert checked(api.put(f"{files}workspace/b.txt", content=b"two"))["path"] == "/workspace/b.txt"
    assert api.get(f"{files}workspace/b.txt").content == workspace.read("b.txt") == b"two"
    assert api.head(f"{files}workspace/b.txt").status_code == 200
    checked(api.delete(f"{files}workspace/b.txt"))
    for method in ("GET", "PUT", "DELETE"):
        refused = api.request(method, f"{files}etc/a")
        assert (refused.status_code, refused.json()) == (403, in_json.json())
        assert api.request(method, f"{files}workspace").is_client_error
    assert api.delete(f"{files}workspace?recursive=true").is_client_error
    assert workspace.paths() == ["etc", "etc/a"]
    assert {event["target"] for event in workspace.events(outcome="denied")} == {"/etc/a", None}
