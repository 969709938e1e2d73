import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from tests.harness.server import checked
from tests.harness.waiting import eventually
from workspaces.store import Store


@pytest.mark.parametrize(
    "url", ["/%ff", "/admin/%ff", "/static/%ff", "/api/v1/docs?lang=%ff", "/api/v1/workspaces/%ff"]
)
def test_bytes_that_are_not_utf8_never_break_a_page(server, url):
    assert server.api.get(server.url + url).status_code < 500


def test_a_broken_content_type_is_a_bad_request(server):
    headers = {"Content-Type": "a/b; x*=bogus''%ff"}

    assert server.api.get("/workspaces", headers=headers).status_code == 400


def test_headers_have_a_limit(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as peer:
        with suppress(ConnectionError):
            peer.sendall(b"GET /healthz HTTP/1.1\r\n" + b"Name: value\r\n" * 11_000)

        assert b"at most" in peer.recv(1000)


def test_a_refused_upload_is_read_before_its_connection_closes(server, workspace):
    head = (
        f"PUT /api/v1{workspace.url}/files/a HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as peer:
        peer.sendall(f"{head}Content-Length: {16 << 20}\r\n\r\n".encode() + bytes(16 << 20))

        assert peer.makefile("rb").read().startswith(b"HTTP/1.1 401")


def test_one_tokens_slow_requests_leave_room_for_others(server, workspace):
    busy = workspace.using(server.client_with("write"))
    path = server.data / "workspaces" / workspace.id.replace("-", "") / "store.sqlite3"
    (web,) = server.processes("deskhand-web")

    def connections():
        return sum(file.path == str(path) for file in web.open_files())

    with ThreadPoolExecutor(60) as pool, closing(Store(path)) as store:
        with store.db.transaction():  # Every write now waits, on a thread.
            waiting = [pool.submit(busy.post, "/fs/mkdir", path=str(n)) for n in range(60)]
            eventually(lambda: connections() >= 8 and len(web.net_connections()) > 60)
            checked(server.api.get("/workspaces", timeout=20))

        assert {future.result().status_code for future in waiting} == {200}
