"""Recognising E2B's requests, which come to /e2b or by host name under the preview domain."""

import re
from typing import NamedTuple

from django.conf import settings

from sharing.services import previews
from workspaces.api.asgi import Message

ROOT = "/e2b"
FILES = "/files"  # The SDKs drop the URL's own path when they sign one for a file.
SANDBOX_ID = r"[a-z2-7]{42}"
_OWN_PORTS = (49983, 49999)  # On these, E2B's sandboxes serve commands and files, and cells.
_HOST = re.compile(
    rf"(?:api|(?P<port>[0-9]{{1,5}})-(?P<id>{SANDBOX_ID}))\.(?P<domain>(?P<name>[\w.-]+?)\.?(:\d+)?)"
)
_CONTROL = re.compile(rf"{ROOT}(?:/v2)?/(?:sandboxes(?:/(?P<id>[^/]+))?|snapshots|templates)(/|\Z)")
_NEW = re.compile(rf"{ROOT}(?:/v2)?/sandboxes")


class Address(NamedTuple):
    method: str
    path: str  # It is the one in the URL table.
    query: str
    sandbox: str  # This is the id that the request names, if any.
    port: int | None  # With one, the request is for a server in the sandbox.
    domain: str  # It is set, with its port, if the request came by host name.
    api_key: str  # Only a request that manages sandboxes has one.
    access_token: str
    traffic_token: str

    @property
    def makes_sandbox(self) -> bool:
        return self.method == "POST" and not self.port and bool(_NEW.fullmatch(self.path))

    @property
    def caller(self) -> bytes:
        """Names whose share of the threads the request uses."""
        return (self.api_key or self.sandbox or self.path).encode(errors="replace")


def address_of(scope: Message) -> Address | None:
    headers, path = dict(scope["headers"]), scope["path"]

    def header(name: bytes) -> str:
        return str(headers.get(name, b"").decode("latin-1"))

    host = _HOST.fullmatch(header(b"host").lower())
    if host and previews.is_domain(host["name"]) and not _is_the_servers(host):
        port, sandbox, domain = int(host["port"] or 0), host["id"] or "", host["domain"]
        path = ROOT + path
    elif path == FILES or path.startswith(f"{ROOT}/"):
        port, sandbox, domain = 0, header(b"e2b-sandbox-id"), ""
    else:
        return None
    api_key, served_port = "", port if port and port not in _OWN_PORTS else None
    if not served_port and (control := _CONTROL.match(path)):
        sandbox = control["id"] or ""
        api_key = header(b"x-api-key") or header(b"authorization").removeprefix("Bearer ")
    return Address(
        scope.get("method", "GET"),
        path,
        scope["query_string"].decode("latin-1"),
        sandbox,
        served_port,
        domain,
        api_key,
        header(b"x-access-token"),
        header(b"e2b-traffic-access-token"),
    )


def _is_the_servers(host: re.Match[str]) -> bool:
    return not host["id"] and f"api.{host['name']}" in settings.ALLOWED_HOSTS


def for_views(scope: Message, address: Address) -> Message:
    """A request that came by host name reaches nothing outside /e2b, whatever its path."""
    if not address.domain:
        return scope | {"e2b": address}
    headers = [(b"host", b"localhost"), *(one for one in scope["headers"] if one[0] != b"host")]
    moved = {"path": address.path, "raw_path": ROOT.encode() + scope["raw_path"]}
    return scope | moved | {"headers": headers, "e2b": address}


def for_port(scope: Message) -> Message:
    """The server in the sandbox does not get the token that let the request in."""
    kept = [one for one in scope["headers"] if one[0] != b"e2b-traffic-access-token"]
    return scope | {"headers": kept}
