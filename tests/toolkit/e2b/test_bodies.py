"""Frames, forms and gzip, as they may arrive: in any pieces, cut short or damaged."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from primitives.errors import DeskhandError
from tests.harness import e2b
from toolkit.e2b.api import connect

FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\nnew'


@pytest.fixture(scope="module")
def server(application):
    return application


@given(st.lists(st.fixed_dictionaries({"a": st.text("a\0ü")}), max_size=4), st.integers(1, 40))
def test_messages_come_whole_from_any_pieces(messages, size):
    body, frames = b"".join(map(connect.frame, messages)), connect.Frames()
    pieces = (body[start : start + size] for start in range(0, len(body), size))

    assert [message for piece in pieces for message in frames.feed(piece)] == messages
    frames.close()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (connect.frame({})[:-1], "ends inside a frame"),
        (connect.frame({}, flags=1), "plain messages"),
        (b"\0\xff\xff\xff\xff", "may be at most"),
        (b"\0\0\0\0\1[", "not JSON"),
    ],
)
def test_a_bad_frame_is_refused_with_the_cause(body, words):
    frames = connect.Frames()
    with pytest.raises(DeskhandError, match=words):  # noqa: PT012
        list(frames.feed(body))
        frames.close()


@pytest.mark.parametrize(
    ("headers", "body", "words"),
    [
        (FORM, PART, "ends before its last boundary"),
        (FORM, PART.replace(b'"file"', b'"other"') + b"\r\n--b--", 'the name "file"'),
        (FORM, b"--b\r\nno header\r\n", "form is not valid"),
        (FORM, PART.replace(b"filename", b"x" * 20_000), "too long|not valid"),
        ({"Content-Type": "multipart/form-data"}, PART, "needs a boundary"),
        ({"Content-Encoding": "gzip"}, gzip.compress(b"new")[:-1], "one whole gzip"),
        ({"Content-Encoding": "gzip"}, gzip.compress(b"new") * 2, "one whole gzip"),
        ({"Content-Encoding": "gzip"}, b"new", "one whole gzip"),
        ({"Content-Encoding": "br"}, b"new", "only Content-Encoding"),
    ],
    ids=range(9),
)
def test_a_bad_upload_leaves_the_old_file(server, headers, body, words):
    made = e2b.create(server)
    (workspace := e2b.workspace_of(server, made["sandboxID"])).write("f", b"old")
    inside = e2b.client(
        server, e2b_sandbox_id=made["sandboxID"], x_access_token=made["envdAccessToken"]
    )
    reply = inside.post("/files", params={"path": "f"}, headers=headers, content=body)

    assert any(one in reply.json()["message"] for one in words.split("|"))
    assert workspace.read("f") == b"old"
