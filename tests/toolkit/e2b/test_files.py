"""Files, through E2B's Python SDK."""

import asyncio
import io
from contextlib import suppress

import httpx
import pytest
from e2b import (
    AsyncSandbox,
    FileNotFoundException,
    FileType,
    InvalidArgumentException,
    SandboxException,
)

from tests.harness.waiting import eventually

pytestmark = pytest.mark.container

DATA = bytes(range(256)) * 5000


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("a.txt", "a.txt"),
        ("~/new/b.txt", "new/b.txt"),
        ("/home/user/x/../c d&ü%20.txt", "c d&ü%20.txt"),
        ("/workspace/e.txt", "e.txt"),
        ("~name", "~name"),
        ("/tmp/outside/f.txt", None),
    ],
)
def test_a_file_is_where_commands_and_the_workspace_find_it(sandbox, workspace, typed, stored):
    before = workspace.show()["revision"]
    info = sandbox.files.write(typed, typed)

    assert sandbox.files.read(typed) == sandbox.commands.run(f"cat '{info.path}'").stdout == typed
    assert workspace.show()["revision"] - before == bool(stored)
    assert not stored or workspace.read(stored) == typed.encode()


@pytest.mark.parametrize("options", [{}, {"gzip": True}, {"use_octet_stream": True}])
@pytest.mark.parametrize("data", [b"", DATA], ids=["empty", "large"])
def test_bytes_go_both_ways_in_each_encoding(sandbox, data, options):
    sandbox.files.write("data", data, **options)
    assert sandbox.files.read("data", format="bytes", gzip=True) == data


def test_streams_and_several_files(sandbox):
    names = ["many/plain", 'many/"quoted"\n', "C:\\back\\slash", "/tmp/many/ü"]
    written = sandbox.files.write_files([{"path": name, "data": name} for name in names])
    sandbox.files.write("streamed", io.BytesIO(DATA))

    assert [sandbox.files.read(one.path) for one in written] == names
    assert [one.name for one in written] == [name.rpartition("/")[2] for name in names]
    assert b"".join(sandbox.files.read("streamed", format="stream")) == DATA


def test_entries_are_described_and_listed(sandbox, workspace):
    sandbox.commands.run(
        "mkdir -p tree/in; echo 12 >tree/in/f; chmod 640 tree/in/f; touch -d @86400 tree/in/f;"
        "ln -s /home/user/tree/in tree/link; ln -s missing tree/broken"
    )
    info, link = sandbox.files.get_info("tree/link/f"), sandbox.files.get_info("tree/link")

    assert (info.type, info.size, info.mode) == (FileType.FILE, 3, 0o640)
    assert (info.permissions, info.modified_time.timestamp()) == ("-rw-r-----", 86400)
    assert (link.type, link.symlink_target) == (FileType.SYMLINK, "/home/user/tree/in")
    assert link.symlink_target_type == FileType.DIR
    assert [one.name for one in sandbox.files.list("tree")] == ["broken", "in", "link"]
    assert "/home/user/tree/in/f" in [one.path for one in sandbox.files.list("tree", depth=2)]
    found = [sandbox.files.exists(path) for path in ("tree/broken", "tree/no", "tree/in/f/g")]
    assert found == [True, False, False]
    sandbox.files.write("tree/link/new", "through")
    assert workspace.read("tree/in/new") == b"through"


def test_making_renaming_and_removing(sandbox, workspace):
    assert [sandbox.files.make_dir("made/in it's") for _ in range(2)] == [True, False]
    sandbox.files.write("/tmp/outer", "moved")
    moved = sandbox.files.rename("/tmp/outer", "made/deep/-inner $x")

    assert moved.path == "/home/user/made/deep/-inner $x"
    assert workspace.read("made/deep/-inner $x") == b"moved"
    for _ in range(2):
        sandbox.files.remove("made")
    assert (sandbox.files.exists("made"), sandbox.files.exists("/tmp/outer")) == (False, False)


def test_a_running_commands_work_is_read_at_once_and_stays_its_own(sandbox, workspace):
    handle = sandbox.commands.run("echo 1 >live; echo; read", background=True, stdin=True)
    next(iter(handle))

    assert (sandbox.files.read("live"), workspace.read("live")) == ("1\n", None)
    handle.send_stdin("\n")
    handle.wait()
    assert workspace.read("live") == b"1\n"


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda files: files.read("missing"), FileNotFoundException, "missing does not exist"),
        (lambda files: files.list("missing"), FileNotFoundException, "missing does not exist"),
        (lambda files: files.rename("missing", "b"), FileNotFoundException, "does not exist"),
        (lambda files: files.watch_dir("missing"), FileNotFoundException, "does not exist"),
        (lambda files: files.read("/etc"), InvalidArgumentException, "is a directory"),
        (lambda files: files.write("~", ""), InvalidArgumentException, "is a directory"),
        (lambda files: files.list("/etc/passwd"), InvalidArgumentException, "not a directory"),
        (lambda files: files.make_dir("/etc/passwd"), InvalidArgumentException, "not a directory"),
        (lambda files: files.remove("/proc/1"), InvalidArgumentException, "rm: cannot remove"),
        (lambda files: files.remove(""), InvalidArgumentException, "whole workspace"),
        (lambda files: files.remove("/"), InvalidArgumentException, "whole workspace"),
        (lambda files: files.watch_dir("/tmp"), SandboxException, "cannot be watched"),
        (lambda files: files.write("a", "", metadata={"a": "b"}), SandboxException, "no metadata"),
    ],
)
def test_a_refusal_names_its_cause(sandbox, call, error, words):
    with pytest.raises(error, match=words):
        call(sandbox.files)


def test_watchers_report_each_change_once(sandbox):
    sandbox.files.make_dir("seen/below")
    flat = sandbox.files.watch_dir("seen", include_entry=True)
    deep = sandbox.files.watch_dir("seen", recursive=True)
    sandbox.files.write("seen/a", "1")
    sandbox.files.write("unseen", "1")
    sandbox.commands.run("chmod +x seen/a; touch seen/below/b")
    sandbox.files.remove("seen/a")

    events = flat.get_new_events()
    told = [("a", "create"), ("a", "write"), ("a", "chmod"), ("a", "remove")]
    assert [(one.name, one.type.value) for one in events] == told
    assert (events[0].entry.size, flat.get_new_events()) == (1, [])
    assert "below/b" in [one.name for one in deep.get_new_events()]
    flat.stop()
    deep.stop()


def test_watchers_are_limited_and_a_stopped_one_makes_room(sandbox):
    async def work():
        same = await AsyncSandbox.connect(sandbox.sandbox_id)
        watches = await asyncio.gather(*(same.files.watch_dir("", print) for _ in range(64)))
        with pytest.raises(SandboxException, match="64 watchers"):
            await same.files.watch_dir("", print)
        await asyncio.gather(*(one.stop() for one in watches))

    def watch_again():
        with suppress(SandboxException):
            return sandbox.files.watch_dir("")

    asyncio.run(work())
    eventually(watch_again).stop()


def test_a_signed_url_is_for_one_file_one_direction_and_a_while(sandbox, workspace):
    up, down = sandbox.upload_url("signed"), sandbox.download_url("signed", "user", 600)
    with httpx.Client(trust_env=False) as anyone:
        anyone.post(up, files={"file": ("elsewhere", b"<script>")}).raise_for_status()
        got = anyone.get(down)
        refused = [
            anyone.get(up),
            anyone.post(f"{up}&path=", files={"file": ("elsewhere", b"")}),
            anyone.post(down, content=b"changed"),
            anyone.get(down.replace("signed", "a.txt")),
            anyone.get(down.replace("expiration=", "expiration=1")),
            anyone.get(down.partition("&signature")[0]),
            anyone.get(sandbox.download_url("signed", use_signature_expiration=-5)),
        ]

    assert (got.content, workspace.read("elsewhere")) == (b"<script>", None)
    assert "sandbox" in got.headers["Content-Security-Policy"]
    assert [one.is_success for one in refused] == [False] * 7
    assert workspace.events(action="file.write")[-1]["actor"].startswith("token:e2b#")
