from ipaddress import IPv4Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egress import hosts, urls
from egress.decision import ALLOW, DENY, Rule
from tests.properties import mostly_refused, unless_refused

LABELS = st.lists(st.text("abcxyz-_", min_size=1, max_size=5), min_size=1, max_size=4)


@pytest.mark.parametrize(
    ("typed", "normal"),
    [
        ("Example.COM.", "example.com"),
        ("example.com..", "example.com"),
        ("_dmarc.a-.test", "_dmarc.a-.test"),
        ("BÜCHER.example", "xn--bcher-kva.example"),
        ("bu\u0308cher.example", "xn--bcher-kva.example"),
        ("faß.de", "xn--fa-hia.de"),
        ("ｅｘａｍｐｌｅ。com", "example.com"),
        ("exam\u00adple.com", "example.com"),
        ("127.1", "127.0.0.1"),
        ("0X7F.0.0.01.", "127.0.0.1"),
        ("017700000001", "127.0.0.1"),
        ("2130706433", "127.0.0.1"),
        ("①②⑦.0.0.1", "127.0.0.1"),
        ("0", "0.0.0.0"),
        ("[0:0:0:0:0:0:0:1]", "::1"),
        ("[::FFFF:7f00:1]", "127.0.0.1"),
        ("1e100.net", "1e100.net"),
    ],
)
def test_each_spelling_becomes_one(typed, normal):
    assert hosts.normalise(typed) == normal


@pytest.mark.parametrize(
    "typed",
    [
        *("", ".", "a..b", ".a", "a b", "a\0b", "a\n", "a/b", "a\\b", "a@b", "a%2eb", "a／b", ":"),
        *("1.2.3.4.5", "256.1.1.1", "09.1.1.1", "4294967296", "a.1", "[::1", "[fe80::1%eth0]"),
        *("[1.2.3.4]", "a" * 64, "a." * 127 + "a", "\udcff.com"),
    ],
)
def test_what_is_no_host_is_refused(typed):
    with pytest.raises(ValueError, match="not a host name"):
        hosts.normalise(typed)


@pytest.mark.parametrize(
    "typed", ["a.*.com", "*a.com", "*.", "**", "*.1.2.3.4", "https://a.com", "a.com:443", "a.com/"]
)
def test_a_pattern_is_a_host_or_a_leading_star(typed):
    with pytest.raises(ValueError, match=r"\*|host"):
        hosts.pattern(typed)


@mostly_refused
@given(st.one_of(st.text(), st.text("0179axX.:[]f。ß\u200d")))
def test_a_normal_host_is_plain_and_stays_as_it_is(text):
    with unless_refused(ValueError):
        host = hosts.normalise(text)

    assert {*host} <= {*"abcdefghijklmnopqrstuvwxyz0123456789-_.:"}
    assert hosts.normalise(host) == host == urls.parse(f"http://{hosts.join(host)}").origin.host


@given(
    st.integers(0, 2**32 - 1),
    st.lists(st.sampled_from(["{}", "0{:o}", "0x{:X}"]), min_size=1, max_size=4),
)
def test_every_numeric_spelling_is_its_address(number, formats):
    leading = len(formats) - 1
    parts = [*number.to_bytes(4)[:leading], number % 256 ** (4 - leading)]
    typed = ".".join(map(str.format, formats, parts))

    assert hosts.normalise(typed) == str(IPv4Address(number))


@given(LABELS, LABELS, st.sampled_from(["", "."]))
def test_a_star_matches_at_the_edge_of_a_label(front, back, joint):
    domain = ".".join(back)
    host = ".".join(front) + joint + domain

    assert hosts.matches(f"*.{domain}", host) is bool(joint)
    assert not hosts.matches(f"*.{domain}", domain)
    assert not hosts.matches(domain, host)


@pytest.mark.parametrize(
    ("typed", "parts"),
    [
        ("HTTPS://A.test", (("https", "a.test", 443), "/", "")),
        ("http://a.test:?x#y", (("http", "a.test", 80), "/", "?x")),
        ("http://[::1]:81/p/?a?b", (("http", "::1", 81), "/p/", "?a?b")),
        ("http://a.test#@b.test/", (("http", "a.test", 80), "/", "")),
    ],
)
def test_a_url_has_one_host(typed, parts):
    assert urls.parse(typed) == parts


@pytest.mark.parametrize(
    "typed", ["a.test", "http://a@b/", "http://a\\@b/", "http://a:0", "http:///a"]
)
def test_a_url_that_could_mean_two_hosts_is_refused(typed):
    with pytest.raises(ValueError, match=r"URL|host"):
        urls.parse(typed)


@pytest.mark.parametrize(
    ("wanted", "is_covered"),
    [
        *((one, True) for one in (hosts.SERVER, "127.0.0.1", "localhost", "*")),
        *((one, False) for one in ("127.0.0.2", "::1")),
    ],
)
def test_the_servers_name_falls_under_the_rules_for_its_loopback(wanted, is_covered):
    assert hosts.matches(wanted, hosts.SERVER) is is_covered


@pytest.mark.parametrize("wanted", ["*.internal", "*.deskhand.internal"])
def test_a_wildcard_closes_the_servers_name_but_does_not_open_it(wanted):
    covering = [Rule(action, wanted).covers(hosts.SERVER, 80) for action in (ALLOW, DENY)]

    assert covering == [False, True]
