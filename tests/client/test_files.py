import errno
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

import pytest

from deskhand import Deskhand, errors
from tests.harness.server import checked
from tests.texts import JAPANESE


@pytest.mark.parametrize(
    "name", ["a b#?%2F&+.txt", "é/日本", "bad\udcff", "line\nend", "...", "a\\b"]
)
def test_odd_names_work_in_every_place(mine, name):
    written = mine.files.write(name, "x")

    assert written.path == mine.files.stat(PurePosixPath(name)).path == f"/workspace/{name}"
    assert mine.files.read(written.path) == b"x"
    assert [match.path for match in mine.files.grep("x", name)] == [written.path]
    assert mine.files.delete(name).path == written.path


@pytest.mark.parametrize(
    ("act", "kind"),
    [
        (lambda files: files.read("gone"), FileNotFoundError),
        (lambda files: list(files.list("gone")), FileNotFoundError),
        (lambda files: files.read("d"), IsADirectoryError),
        (lambda files: files.read(""), IsADirectoryError),
        (lambda files: files.write("d/f/x", b""), NotADirectoryError),
        (lambda files: files.mkdir("d"), FileExistsError),
        (lambda files: files.write("d/f", b"", overwrite=False), FileExistsError),
        (lambda files: files.write("d/f", b"", if_match="0" * 64), errors.Conflict),
        (lambda files: files.read("/etc/passwd"), PermissionError),
        (lambda files: files.delete("../../other"), PermissionError),
        (lambda files: files.delete(".."), PermissionError),
        (lambda files: files.write("f", PurePosixPath("local")), ValueError),
    ],
)
def test_errors_are_pythons_own(mine, act, kind):
    mine.files.write("d/f", b"x")
    with pytest.raises(kind) as caught:
        act(mine.files)

    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert mine.info().revision == 1


def test_an_error_has_its_errno_and_a_missing_workspace_is_no_missing_file(client, mine):
    mine.files.write("d/f", b"x")
    with pytest.raises(OSError, match="not empty") as full:
        mine.files.delete("d")
    with pytest.raises(errors.NotFound) as missing:
        client.workspaces.get("missing").files.exists("f")

    assert (full.value.errno, full.value.filename) == (errno.ENOTEMPTY, "/workspace/d")
    assert not isinstance(missing.value, FileNotFoundError)


def test_ranges_marks_and_a_failed_download(mine, tmp_path):
    mine.files.write("f", iter([b"0123", b"456"]))
    mine.files.write("wide", "é\r\n".encode("utf-16"))
    (tmp_path / "kept").write_text("mine")
    with pytest.raises(FileNotFoundError):
        mine.files.download("gone", tmp_path / "kept")

    spans = [(0, 2), (5, None), (3, 3), (9, None)]
    assert [mine.files.read("f", start=a, end=b) for a, b in spans] == [b"01", b"56", b"", b""]
    assert mine.files.read_text("wide") == "é\r\n"
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept", "mine")]


def test_lists_follow_their_pages_up_to_a_limit(mine):
    mine.exec("touch $(seq 1100)", backend="shell").check()

    assert [len(list(mine.files.list(limit=n))) for n in (None, 3, 0)] == [1100, 3, 0]


def test_a_workspace_is_made_once_however_many_ask(server, client):
    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(lambda _: client.workspace("wanted", skills=False).info().id, range(6)))
    token = checked(server.api.post("/tokens", json={"name": "t", "scopes": ["exec"]}))["token"]
    limited = Deskhand(server.url, token)

    assert ids == {limited.workspace("wanted").info().id}
    with pytest.raises(PermissionError, match=r"no workspace named other.*needs the scope manage"):
        limited.workspace("other")


def test_text_is_read_and_found_in_its_encoding(mine):
    mine.files.write("/workspace/f", JAPANESE.encode("sjis"))
    mine.files.write("binary", b"\xff\0")
    found = mine.files.encoding("f")

    assert (found.encoding, found.guessed, found.bom) == ("Shift_JIS", True, False)
    assert mine.files.read_text("f") == mine.files.read_text("f", "cp932") == JAPANESE
    assert [hit.encoding for hit in mine.files.grep("表示")] == ["Shift_JIS"]
    assert list(mine.files.grep("表示", encoding="gbk")) == []
    assert mine.files.encoding("binary").encoding is None
    with pytest.raises(UnicodeDecodeError):
        mine.files.read_text("binary")
