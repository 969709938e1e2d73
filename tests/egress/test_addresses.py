from ipaddress import IPv6Address, ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egress.addresses import why_refused

INSIDE = ["127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"]
INSIDE += ["100.64.0.0/10", "0.0.0.0/8"]
WRAPPERS = ["::ffff:{}:{}", "::{}:{}", "::ffff:0:{}:{}", "64:ff9b::{}:{}", "64:ff9b:1::{}:{}"]
WRAPPERS += ["2002:{}:{}::1", "2a00::5efe:{}:{}", "2a00::200:5efe:{}:{}", "2001:0:{}:{}::"]


def wrapped(address, wrapper):
    return IPv6Address(wrapper.format(address.packed[:2].hex(), address.packed[2:].hex()))


@pytest.mark.parametrize(
    ("kind", "addresses"),
    [
        ("loopback", "127.0.0.1 127.255.255.255 ::1"),
        ("private", "10.0.0.0 172.16.0.0 172.31.255.255 192.168.1.1 fd00:ec2::254 fec0::1"),
        ("link-local", "169.254.169.254 fe80::1"),
        ("carrier-grade", "100.64.0.0 100.100.100.200 100.127.255.255"),
        ("cloud", "168.63.129.16"),
        ("reserved", "0.0.0.0 :: 224.0.0.1 255.255.255.255 198.18.0.1 192.0.0.192 ff02::1 100::1"),
    ],
)
def test_what_is_not_public_is_named(kind, addresses):
    assert all(kind in why_refused(ip_address(text)) for text in addresses.split())


@pytest.mark.parametrize(
    "text",
    "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 223.255.255.255 "
    "2a00::1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::1".split(),
)
def test_a_public_address_passes_unless_it_is_the_servers(text):
    assert why_refused(ip_address(text)) is None
    assert "server itself" in why_refused(
        ip_address(text), {ip_address(text), ip_address("11.0.0.1")}
    )


@given(
    st.sampled_from(INSIDE).flatmap(lambda network: st.ip_addresses(network=network)),
    st.sampled_from(WRAPPERS),
)
def test_an_inside_address_is_refused_in_every_wrapper(address, wrapper):
    assert why_refused(address)
    assert why_refused(wrapped(address, wrapper))


@given(st.ip_addresses())
def test_nothing_passes_that_python_takes_for_not_global(address):
    plain = getattr(address, "ipv4_mapped", None) or address
    is_translated = getattr(plain, "sixtofour", None)

    assert why_refused(address) or is_translated or (plain.is_global and not plain.is_multicast)


@given(st.ip_addresses(network="10.0.0.0/15"))
def test_an_allowed_network_opens_itself_and_no_more(address):
    listed = ip_network("10.1.0.0/16")
    for spelling in (address, wrapped(address, WRAPPERS[0])):
        assert (why_refused(spelling, {address}, [listed]) is None) is (address in listed)
