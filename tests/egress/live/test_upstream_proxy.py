import base64
import select
import socket
import socketserver
from contextlib import closing

import pytest

from tests.egress.live.clients import connect, get, read_head, secured, tunnel
from tests.egress.live.internet import PUBLIC
from tests.egress.live.origins import Listener
from tests.egress.policies import make_policy, mark
from tests.harness.server import Server

LOGIN = b"Proxy-Authorization: Basic " + base64.b64encode(b"us@er:hush")


class Proxy(socketserver.BaseRequestHandler):
    """Takes every name for the public server's."""

    def handle(self):
        head = read_head(self.request)
        method, target = head.decode().split()[:2]
        self.server.asked.append(f"{method} {target}")
        if LOGIN not in head or target.endswith(":8443"):
            return self.request.sendall(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
        port = int(target.rpartition(":")[2]) if method == "CONNECT" else 80
        with socket.create_connection((PUBLIC, port)) as server:
            if method == "CONNECT":
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                server.sendall(head)
            ends = {self.request: server, server: self.request}
            while data := (source := select.select([*ends], [], [])[0][0]).recv(1 << 16):
                ends[source].sendall(data)
        return None


@pytest.mark.parametrize("resolves", [False, True])
@pytest.mark.thorough("True")
def test_traffic_leaves_through_the_upstream_proxy(internet, resolves):
    host, settings = f"{mark()}.example.test", {"egress_unsafe_proxy_resolves": resolves}
    settings |= {"egress_proxy": "us%40er:hush@127.0.0.1:3128", "egress_ca_files": internet.root}
    with (
        closing(Listener(3128, Proxy, asked=[])) as proxy,
        internet.connect(Server(**settings)) as server,
    ):
        policy = make_policy(server, mode="all", allow_networks=["10.9.9.9"])
        workspace = server.workspace(egress={"default": policy})
        with secured(tunnel(server, workspace, f"{host}:443"), host, internet.root) as peer:
            replies = [get(peer, "/", host)]
        urls = (
            f"https://{host}/ http://{host}/ http://10.9.9.9/ http://127.0.0.1/ https://{host}:8443"
        )
        for url in urls.split():
            with connect(server, workspace) as peer:
                replies.append(get(peer, url, ""))

        assert [status for status, _ in replies] == [200, 200, 200, 200, 403, 502]
        assert "upstream proxy answered 407" in replies[-1][1]
        assert "hush" not in server.log + str(workspace.events())
    named = host if resolves else PUBLIC
    plain = f"GET http://{host}/" if resolves else f"CONNECT {PUBLIC}:80"
    assert proxy.asked == [f"CONNECT {named}:443"] * 2 + [plain, f"CONNECT {named}:8443"]
    assert bool(internet.lookups_of(host)) is not resolves
