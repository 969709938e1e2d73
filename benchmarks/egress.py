"""Downloads in the container through the gateway, beside the same on the host's loopback."""

import os
import socket
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from benchmarks.timing import Row, compare, peak_mib
from egress.authority import Authority
from tests.harness.server import Server, checked

_MIB = os.urandom(1 << 20)
_SIZE = 256
_CURL = "curl -sSf -o /dev/null -w %{time_total}"
# Each row has its name, the scheme, curl's options, the methods of its rule, and its target.
_ROUTES = (
    ("HTTPS through a tunnel", "https", "", (), 4),
    ("HTTP through a tunnel", "http", "--proxytunnel", (), 4),
    ("HTTP", "http", "", (), None),
    ("HTTPS, terminated", "https", "", ("GET",), None),
)


@contextmanager
def _origin(tls: ssl.SSLContext | None) -> Iterator[int]:
    """Starts a server and gives its port. It answers `/N` with N MiB, from memory."""

    def serve() -> None:
        with suppress(OSError):
            while peer := listener.accept()[0]:
                with tls.wrap_socket(peer, server_side=True) if tls else peer as client:
                    size = int(client.recv(4096).split()[1][1:])
                    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (size << 20))
                    for _ in range(size):
                        client.sendall(_MIB)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def rows(docker: dict[str, str], rounds: int) -> Iterator[Row]:
    authority = Authority(Authority.generate())
    with (
        tempfile.NamedTemporaryFile(buffering=0) as root,
        _origin(None) as http,
        _origin(authority.serving("127.0.0.1")) as https,
    ):
        root.write(authority.certificate)
        with Server(docker, container_runtime="docker", egress_ca_files=root.name) as server:
            yield from _downloads(server, {"http": http, "https": https}, root.name, rounds)


def _downloads(server: Server, ports: dict[str, int], root: str, rounds: int) -> Iterator[Row]:
    policy = {"name": "origin", "allow_networks": ["127.0.0.1"]}
    checked(server.api.post("/egress-policies", json=policy))
    workspace = server.container_workspace(egress={"default": "origin"})

    def inside(words: str, size: int = _SIZE) -> float:
        return float(workspace.sh(f"{_CURL} --noproxy '' {words}/{size}"))

    def direct(url: str) -> float:
        command = [*_CURL.split(), "--noproxy", "*", "--cacert", root, f"{url}/{_SIZE}"]
        return float(subprocess.check_output(command))

    (gateway,), peaks = server.processes("deskhand-gateway"), []
    for work, scheme, options, methods, target in _ROUTES:
        rule = {
            "action": "allow",
            "host": "127.0.0.1",
            "ports": [ports[scheme]],
            "methods": methods,
        }
        checked(server.api.patch("/egress-policies/origin", json={"rules": [rule]}))
        url = f"{scheme}://127.0.0.1:{ports[scheme]}"
        inside(words := f"{options} {url}", 1)
        peaks.append(peak_mib(gateway.pid))
        times = compare(partial(inside, words), partial(direct, url), rounds)
        yield Row(f"{_SIZE} MiB, {work}", *times, target)
        inside(words, 10 * _SIZE)
    after = f"{peak_mib(gateway.pid):.0f} MiB after {10 * _SIZE} MiB each way"
    print(f"The gateway's peak memory: {peaks[0]:.0f} MiB after 1 MiB, {after}")
