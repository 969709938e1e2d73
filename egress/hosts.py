"""Gives each host one spelling, so that no other spelling gets past a rule.

Bad input raises ValueError, with a message for whoever typed it.
"""

import re
import socket
from ipaddress import IPv4Address, IPv6Address

import idna

ANY = "*"
# A container keeps localhost for itself, so the server's own needs a name that `no_proxy` lacks.
SERVER = "host.deskhand.internal"
_LOOPBACK = "127.0.0.1"
LOOPBACK_NAMES = ("localhost", _LOOPBACK, "::1")
_MAX_LENGTH = 253
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# Resolvers read a host that ends in a number as an address: 0x7f.1 is 127.0.0.1.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:]*)(?::([0-9]{0,5}))?")


def normalise(text: str) -> str:
    """Returns a lower-case ASCII name or an address. An IPv6 address has no brackets."""
    try:
        return _normalise(text)
    except (ValueError, OSError):
        raise ValueError(f"{text[:80]!r} is not a host name or an address.") from None


def _normalise(text: str) -> str:
    if len(text) > 4 * _MAX_LENGTH or "%" in text:
        raise ValueError
    if ":" in text:
        address = IPv6Address(text[1:-1] if text[0] + text[-1] == "[]" else text)
        return str(address.ipv4_mapped or address)
    if not text.isascii():
        labels = idna.uts46_remap(text, std3_rules=False).split(".")
        text = ".".join(x if x.isascii() else idna.alabel(x).decode() for x in labels)
    name = text.lower().rstrip(".")
    if len(name) > _MAX_LENGTH or not _NAME.fullmatch(name):
        raise ValueError
    if _NUMBER.fullmatch(name.rpartition(".")[2]):
        return str(IPv4Address(socket.inet_aton(name)))
    return name


def is_address(host: str) -> bool:
    return ":" in host or host.rpartition(".")[2].isdigit()


def split(authority: str) -> tuple[str, int | None]:
    """Splits "host:port", and leaves the host as it was typed."""
    found = _AUTHORITY.fullmatch(authority)
    if not found or (found[2] and not 0 < int(found[2]) < 65536):
        raise ValueError(f"{authority[:80]!r} is not a host with a port from 1 to 65535.")
    return found[1], int(found[2]) if found[2] else None


def join(host: str, port: int | None = None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def pattern(text: str) -> str:
    """Normalises a host, `*.example.com` (every name below that one) or `*`."""
    if text == ANY:
        return text
    name = text.removeprefix("*.")
    if "*" in name:
        raise ValueError(f"{text[:80]!r}: a * may only stand first, as in *.example.com.")
    if "/" in name or (name.count(":") == 1 and "[" not in name):
        raise ValueError(f"{text[:80]!r}: give the host alone, with no scheme, port or path.")
    host = normalise(name)
    if name != text and is_address(host):
        raise ValueError(f"{text[:80]!r}: a * cannot be part of an address.")
    return host if name == text else f"*.{host}"


def meant(host: str) -> str:
    """Returns the address that `SERVER` stands for, and any other host as it is."""
    return _LOOPBACK if host == SERVER else host


def matches(wanted: str, host: str, *, loosely: bool = False) -> bool:
    """`SERVER` matches what its address or localhost would, so it opens no more than they do. A
    deny asks `loosely`, so that a wildcard above the name closes it too."""
    if host == SERVER and wanted == "localhost":
        return True
    below = host if loosely else meant(host)
    is_below = wanted.startswith("*.") and below.endswith(wanted[1:])
    return is_below or meant(wanted) in (meant(host), ANY)
