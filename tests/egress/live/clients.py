"""One request, as each backend makes it, and as a bare socket does."""

import shlex
import socket
import ssl
from collections import namedtuple

import h11

from computerd import gateway

BACKENDS = ("container", "shell", "javascript")
Answer = namedtuple("Answer", "status text result")

_FETCH = """export default async ({url, method, headers}) => {
  try {
    const reply = await fetch(url, {method, headers});
    return [reply.status, await reply.text()];
  } catch (error) {
    return [0, error.message];
  }
}"""


def ask(workspace, backend, url, method="GET", headers=None):
    """Follows redirects. The status is the gateway's where it refused a tunnel."""
    if backend == "javascript":
        given = {"url": url, "method": method, "headers": headers or {}}
        result = workspace.exec(_FETCH, backend=backend, input=given)
        return Answer(*result["value"], result)
    words = ["curl", "-sSLg", "--path-as-is", "-w", "%{http_code}", url]
    words += ["-X", method] * (method != "GET")
    words += [word for pair in (headers or {}).items() for word in ("-H", ": ".join(pair))]
    # Or the container would keep loopback addresses to itself.
    result = workspace.exec(
        shlex.join(words), backend=backend, env={"no_proxy": "", "NO_PROXY": ""}
    )
    status = 403 if "response 403" in result["stderr"] else int(result["stdout"][-3:])
    return Answer(status, result["stdout"][:-3] + result["stderr"], result)


def connect(server, workspace):
    """A connection to the gateway, handed over as computerd does."""
    ours, theirs = socket.socketpair()
    caller = gateway.Caller(workspace.id, "container", "test", "", [])
    with theirs:
        assert gateway.hand_over(str(server.data / "run" / "gateway.sock"), caller, theirs)
    ours.settimeout(30)
    return ours


def read_reply(peer, method=b"GET"):
    http = h11.Connection(h11.CLIENT)
    http.send(h11.Request(method=method, target=b"/", headers=[("Host", "x")]))
    status, body = None, b""
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            http.receive_data(peer.recv(1 << 16))
        elif isinstance(event, h11.Response):
            status = event.status_code
        elif isinstance(event, h11.Data):
            body += event.data
    return status, body.decode()


def read_head(peer):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := peer.recv(1)):
        head += byte
    return head


def read_all(peer):
    data = b""
    try:
        while more := peer.recv(1 << 16):
            data += more
    except ConnectionResetError:
        pass
    return data


def tunnel(server, workspace, target):
    peer = connect(server, workspace)
    peer.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
    head = read_head(peer)
    assert head.startswith(b"HTTP/1.1 200"), head
    return peer


def secured(peer, name, *roots):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    for root in roots:
        context.load_verify_locations(root)
    return context.wrap_socket(peer, server_hostname=name)


def get(peer, target, host, *headers, method="GET"):
    lines = [f"{method} {target} HTTP/1.1", f"Host: {host}", *headers, "", ""]
    peer.sendall("\r\n".join(lines).encode())
    return read_reply(peer)
