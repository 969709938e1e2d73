"""Splits a URL into the parts that a policy judges."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from egress import hosts

DEFAULT_PORTS = {"http": 80, "https": 443}
_URL = re.compile(r"(https?)://([^/?#]*)([^?#]*)([^#]*)(#.*)?", re.I | re.S)


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @property
    def authority(self) -> str:
        return hosts.join(self.host, None if self.port == DEFAULT_PORTS[self.scheme] else self.port)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


class Url(NamedTuple):
    origin: Origin
    path: str
    query: str  # It includes the question mark.


def parse(text: str) -> Url:
    """Raises ValueError, which never quotes a query or a password."""
    if not (found := _URL.fullmatch(text)):
        raise ValueError("The URL must start with http:// or https://.")
    if "@" in found[2]:
        raise ValueError("The URL has a user name in it. Send that in a header.")
    scheme, (host, port) = found[1].lower(), hosts.split(found[2])
    origin = Origin(scheme, hosts.normalise(unquote(host)), port or DEFAULT_PORTS[scheme])
    return Url(origin, found[3] or "/", found[4])


def without_password(url: str) -> str:
    """Removes the login, and the query too, since that may also hold a password."""
    return re.sub(r"(?<=://)[^/]*@", "", url, count=1).partition("?")[0]
