"""Any input gives a result or the parser's own error."""

import io
import json
import socket
import struct
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
import zstandard
from hypothesis import assume, example, given
from hypothesis import strategies as st
from rest_framework.exceptions import ValidationError

from computerd.system import layers, overlay
from egress import pasted, urls
from egress.api.fields import RuleFields
from egress.decision import Rule
from execution.api import attachment
from isolates import files
from isolates.calls import Calls
from isolates.limits import Limits
from primitives import frames
from primitives.errors import DeskhandError
from tests.archives import directory, hard_link, member, symlink, tar_of, zip_of
from tests.properties import mostly_refused, unless_refused
from tests.workspaces.store.writing import AUTHOR, write
from toolkit.e2b.api import connect
from workspaces.store import Limits as StoreLimits
from workspaces.store import Store
from workspaces.store.archives.unpack import unpack
from workspaces.store.fsck import fsck
from workspaces.store.globs import Globs


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=12).map("".join)


PATHS = made_of("/", "/", ".", "..", "d", "f", "up", "loop", "/workspace/", "/tmp/", "\0", "\udcff")
HOSTS = made_of(
    *("http://", "https://", "a", "example.com", ".", "*", ":", "::1", "[", "]", "80", "99999"),
    *("/", "..", "%2f", "%", "@", "?", "#", "xn--", "ß", "\u3002", " ", ",", "\n", "\ud800", "²"),
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | HOSTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)
_MEMBERS = directory("d"), member("d/" + "n" * 120, b"data"), symlink("l", "d"), member("f", b"1")
ARCHIVES = [
    tar_of(*_MEMBERS, hard_link("h", "f"), member("p", pax_headers={"mtime": "1.5", "size": "0"})),
    tar_of(member("f", b"data" * 99), mode="w:gz"),
    zip_of({"d/f": b"data" * 99, "é": b""}),
    zip_of({"f": b"data" * 99}, compress_type=12, create_system=0),
    tar_of(member("f", b"data" * 99), mode="w:xz"),
]


@pytest.fixture(scope="module")
def store():
    with tempfile.TemporaryDirectory() as folder:
        path, limits = Path(folder, "w", "store"), StoreLimits(file_bytes=1 << 22)
        with closing(Store.create(path, AUTHOR)) as made:
            made.limits = limits
            write(made, {b"d/f": b"1", b"f": b"2"})
            made.edit(AUTHOR, lambda d: (d.symlink(b"d/up", b".."), d.symlink(b"loop", b"loop")))
            yield made
            assert fsck(path) == []


@given(path=PATHS, follow=st.booleans())
def test_a_path_leads_to_a_plain_one_inside_or_is_refused(store, path, follow):
    with unless_refused(DeskhandError):
        place = store.tree().resolve(path.encode(errors="surrogateescape"), follow=follow)

    assert not {b"", b".", b".."} & set(place.path.split(b"/") if place.path else ())
    assert place.node == store.tree().get(place.path)


@given(pattern=made_of(*"*?[]{},!^-\\/a", "**", "\udcff", "[:alpha:]"), name=st.binary(max_size=8))
def test_a_glob_is_refused_or_leaves_the_next_one_as_it_is(pattern, name):
    glob = pattern.encode(errors="surrogateescape")
    with unless_refused(DeskhandError):
        alone = Globs([glob])
    both = Globs([glob, b"/next"])

    assert both.match(b"next")
    assert both.match(name) == (alone.match(name) or name == b"next")


def _with_checksums(data):
    """Or nearly every damaged tar file would be refused at its first check."""
    for at in range(0, len(data) - 511, 512):
        if data[at + 257 : at + 262] == b"ustar":
            data[at + 148 : at + 156] = b" " * 8
            data[at + 148 : at + 156] = b"%06o\0 " % sum(data[at : at + 512])
    return data


def _damaged(sound, chance):
    data = bytearray(sound)
    used = [at for at, byte in enumerate(data) if byte]
    for _ in range(chance.randint(1, 4)):
        data[chance.choice(used)] = chance.choice([*b"\0\xff\x80-0179./xLS", *range(8)])
    return data


@given(archive=st.sampled_from(ARCHIVES), chance=st.randoms(use_true_random=True))
def test_a_damaged_archive_is_unpacked_or_refused(store, archive, chance):
    unpacked = 0
    for _ in range(10):
        data = _damaged(archive, chance)
        with suppress(DeskhandError), store.draft() as draft:
            cut = chance.choice([None, None, chance.randrange(len(data))])
            unpack(draft, io.BytesIO(_with_checksums(data)[:cut]), b"in", replace=True)
            store.commit(draft, AUTHOR)
            unpacked += 1

    assert [name for name, _ in store.tree().children(1) if name != b"in"] == [b"d", b"f", b"loop"]
    assume(unpacked)


@given(
    text=st.binary(max_size=20)
    | st.sampled_from(["{}", '{"a": 1e999}', "[]", "NaN", "[" * 9999]).map(str.encode),
    data=st.binary(max_size=20),
    lies=st.tuples(*[st.just(0) | st.integers(-3, 3) | st.integers(0, 2**32 - 1)] * 2),
)
@example(text=b"{}", data=b"x", lies=(0, 0))
def test_a_frame_is_an_object_or_ends_the_connection(text, data, lies):
    sizes = [(len(part) + lie) % 2**32 for part, lie in zip((text, data), lies, strict=True)]
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(struct.pack("!II", *sizes) + text + data)
    try:
        with ours:
            header, payload = frames.receive(ours, 1 << 20)
    except ConnectionError:
        assert (text, lies) != (b"{}", (0, 0))
    else:
        assert (type(header), payload) == (dict, (text + data)[sizes[0] : sum(sizes)])


@given(chance=st.randoms(use_true_random=True))
def test_a_damaged_layer_is_unpacked_in_its_folder_or_refused(chance):
    unpacked = 0
    for _ in range(5):
        data = bytes(_with_checksums(_damaged(ARCHIVES[0], chance)))
        with tempfile.TemporaryDirectory() as top:
            with suppress(DeskhandError):
                members = layers.read(io.BytesIO(zstandard.compress(data)))
                overlay.unpack(members, Path(top, "layer"), None)
                unpacked += 1

            assert [path.name for path in Path(top).iterdir()] == ["layer"]
    assume(unpacked)


MESSAGES = st.fixed_dictionaries(
    {"type": st.sampled_from(["stdin", "close", "resize"]) | JSON},
    optional={"data": HOSTS | JSON} | dict.fromkeys(("cols", "rows"), st.integers(-1, 1001) | JSON),
).map(json.dumps)


@mostly_refused
@given(message=MESSAGES | st.binary(max_size=9) | made_of(*'{}[]":,', "type", "close", "1e999"))
@example(message='{"type": "resize", "cols": 1, "rows": 1000}')
def test_a_viewer_s_message_becomes_input_or_a_size_or_is_refused(message):
    with unless_refused(DeskhandError):
        frame = attachment._frame(message)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(frame)
        header, payload = frames.receive(ours)

    if "size" in header:
        assert [type(number) is int and 0 < number <= 1000 for number in header["size"]] == [1, 1]
    else:
        assert header in ({"close": False}, {"close": True})
        assert payload == message or isinstance(message, str)


@given(
    messages=st.lists(st.dictionaries(st.text(max_size=3), st.integers() | HOSTS), min_size=1),
    chance=st.randoms(use_true_random=True),
)
def test_damaged_connect_frames_give_the_same_however_they_arrive(messages, chance):
    body = bytes(_damaged(b"".join(map(connect.frame, messages)), chance))

    def read(size):
        found, reader = [], connect.Frames()
        try:
            for start in range(0, len(body), size):
                for message in reader.feed(body[start : start + size]):
                    found += [message]
            reader.close()
        except DeskhandError as error:
            return found, error.code
        return found, None

    found, code = read(len(body))
    assert read(chance.randint(1, 9)) == (found, code)
    assert {type(message) for message in found} <= {dict}
    assert code in ("EINVAL", "E2BIG") or found


def _call(name):
    by_kind = {
        str: PATHS.map("/workspace/{}".format)
        | PATHS
        | st.sampled_from(["/workspace/f", "\ud800"]),
        int: st.integers(-(2**63), 2**63) | st.integers(-2, 600),
        bool: st.booleans(),
        list[str]: st.lists(PATHS, max_size=3),
    }
    fitting = st.tuples(*map(by_kind.get, getattr(files.Files, name).signature[0])).map(list)
    return st.fixed_dictionaries({"call": st.just(name), "args": fitting | fitting | JSON})


CALLS = [name for name, member in vars(files.Files).items() if hasattr(member, "signature")]
USUAL_CALLS = [{"call": "stat", "args": ["/workspace/f", True]}]


@given(messages=st.lists(st.sampled_from(CALLS).flatmap(_call), max_size=8))
@example(messages=USUAL_CALLS)
def test_an_isolate_s_file_calls_are_answered_or_refused(store, messages):
    answered = 0
    with files.opened(store, Limits(), writable=True, scratch=True) as (draft, view):
        for message in messages:
            with suppress(DeskhandError, ConnectionError):
                reply = Calls(view).dispatch(message, b"data")
                frames.encode({"value": getattr(reply, "value", reply)})
                answered += 1

        for path, node in draft.walk(draft.find(b"")):
            assert draft.resolve(path, follow=False).node == node
            assert 0 <= node.mode <= 0o7777
    assert answered or messages != USUAL_CALLS


def check_usable(rule):
    """A rule applies to the request that its own fields describe, and can be shown."""
    port = int(str(rule.ports[0]).partition("-")[0]) if rule.ports else 443

    assert rule.covers(rule.host.replace("*", "a"), port)
    assert rule.matches(rule.methods[0] if rule.methods else "GET", rule.path_prefix or "/")
    assert str(rule).encode().startswith(rule.action.encode())


@mostly_refused
@given(
    fields=st.fixed_dictionaries(
        {"action": st.sampled_from(["allow", "deny"]), "host": HOSTS | st.just("a.com") | JSON},
        optional={
            "ports": st.lists(st.integers() | made_of("-", "1", "65536", "²") | JSON, max_size=2),
            "methods": st.lists(st.just("get") | JSON, max_size=2),
            "path_prefix": HOSTS.map("/{}".format) | JSON,
        },
    )
)
def test_a_rule_that_is_accepted_can_be_applied_and_saved_again(fields):
    with unless_refused(ValidationError):
        accepted = RuleFields().run_validation(fields)

    check_usable(Rule.of(accepted))
    assert RuleFields().run_validation(dict(accepted)) == accepted


@mostly_refused
@given(text=HOSTS)
def test_pasted_rules_are_read_or_refused(text):
    with unless_refused(ValueError):
        rules = pasted.rules(text, "deny")
    assume(rules)

    for rule in rules:
        check_usable(rule)


@mostly_refused
@given(text=HOSTS | HOSTS.map("http://{}".format))
def test_a_url_is_read_or_refused(text):
    with unless_refused(ValueError):
        host = urls.parse(text).origin.host

    assert host.isascii()
