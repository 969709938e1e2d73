"""Which addresses a sandbox may connect to. The ranges are listed here because those of `ipaddress`
differ between versions of Python."""

from collections.abc import Collection
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_SPECIAL = {
    "a loopback address": "127.0.0.0/8 ::1/128",
    "a private address": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10",
    "a link-local address": "169.254.0.0/16 fe80::/10",
    "a carrier-grade NAT address": "100.64.0.0/10",
    "the address of a cloud's own services": "168.63.129.16/32",
    "a reserved address": "0.0.0.0/8 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 "
    "198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 3fff::/20",
}
_KINDS = [(ip_network(text), kind) for kind, texts in _SPECIAL.items() for text in texts.split()]
_PUBLIC_IPV6 = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_ENDING_IN_IPV4 = (_NAT64, IPv6Network("::/96"), IPv6Network("::ffff:0:0:0/96"))
_ISATAP = (b"\0\0\x5e\xfe", b"\2\0\x5e\xfe")


def why_refused(
    address: Address, own: Collection[Address] = (), allowed: Collection[Network] = ()
) -> str | None:
    """Names the kind of address, or returns None if it is public or in an allowed network."""
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if any(address in network for network in allowed):
        return None
    if kind := next((kind for network, kind in _KINDS if address in network), None):
        return kind
    if address in own:
        return "an address of the server itself"
    if isinstance(address, IPv4Address):
        return None
    if (inner := _embedded(address)) and (kind := why_refused(inner, own, allowed)):
        return f"{kind} inside an IPv6 address"
    return None if address in _PUBLIC_IPV6 or address in _NAT64 else "a reserved address"


def _embedded(address: IPv6Address) -> IPv4Address | None:
    if address.sixtofour:
        return address.sixtofour
    has_ipv4 = address.packed[8:12] in _ISATAP or any(address in n for n in _ENDING_IN_IPV4)
    return IPv4Address(address.packed[12:]) if has_ipv4 else None
