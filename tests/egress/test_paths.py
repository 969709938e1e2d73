import posixpath
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egress import paths
from tests.properties import unless_refused

_PIECES = "/ / / / . .. %2e %2E a %61 A b ; ;x %2f %5c %25 %252e %00 %20 é %C3%A9 %c0%ae \\"
PATHS = st.lists(st.sampled_from(_PIECES.split()), max_size=10).map(lambda p: "/" + "".join(p))


@pytest.mark.parametrize(
    ("sent", "normal"),
    [
        ("/", "/"),
        ("/a/./b/../c", "/a/c"),
        ("/../../a/", "/a/"),
        ("//a///b", "/a/b"),
        ("/a/%2E%2e/b", "/b"),
        ("/a/b/.%2e", "/a/"),
        ("/é x/%41;v=1", "/%C3%A9%20x/%41;v=1"),
        ("/a..b/.c/100%25", "/a..b/.c/100%25"),
    ],
)
def test_dot_segments_are_resolved(sent, normal):
    assert paths.normalise(sent) == normal


@pytest.mark.parametrize(
    ("sent", "problem"),
    [
        *[(path, "slash") for path in ("/a%2fb", "/a%2F", "/a%5cb", "/a\\b", "/%2f/..")],
        *[(path, "control") for path in ("/a%00", "/a%0d%0a", "/a\t", "/%7f")],
        *[(path, "twice") for path in ("/%252e%252e", "/a%252Fb", "/%2561dmin")],
        *[(path, "disguised") for path in ("/a/..;/b", "/a/..%20/b", "/a/.../b")],
        ("/%c0%ae%c0%ae", "UTF-8"),
        ("/%u002e", "starts no escape"),
    ],
)
def test_what_servers_read_differently_is_refused(sent, problem):
    with pytest.raises(ValueError, match=problem):
        paths.normalise(sent)


@pytest.mark.parametrize(
    ("path", "prefix", "strictly", "loosely"),
    [
        ("/v1", "/v1/", True, True),
        ("/v1/a", "/v1", True, True),
        ("/v10", "/v1", False, False),
        ("/%761/%C3%A9", "/v1/%c3%a9", True, True),
        ("/V1/a", "/v1", False, True),
        ("/;a/v1;b/c", "/v1", False, True),
        ("/v1.%20/a", "/v1", False, True),
        ("/", "/v1", False, False),
    ],
)
def test_a_prefix_is_whole_segments(path, prefix, strictly, loosely):
    assert paths.is_below(path, prefix) is strictly
    assert paths.is_below(path, prefix, loosely=True) is loosely


def _readings(path):
    """As servers do: decoded up to twice, with or without parameters and backslashes."""
    for text in (path, unquote(path), unquote(unquote(path))):
        lax = "/".join(part.partition(";")[0] for part in text.replace("\\", "/").split("/"))
        yield from (posixpath.normpath("/" + one.lstrip("/")) + "/" for one in (text, lax))


@pytest.mark.parametrize("start", ["", "/a"])
@given(rest=PATHS)
def test_no_server_reads_a_judged_path_as_another(start, rest):
    with unless_refused(ValueError):
        normal = paths.normalise(start + rest)
    inside = [unquote(one).startswith("/a/") for one in _readings(normal)]

    assert paths.normalise(normal) == normal
    assert all(inside) or not paths.is_below(normal, "/a")
    assert not any(inside) or paths.is_below(normal, "/a", loosely=True)
