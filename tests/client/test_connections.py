import asyncio
import random
import socket

import pytest

from deskhand import AsyncDeskhand, Deskhand, errors
from deskhand import workspace as workspace_module
from tests.harness.server import checked
from tests.harness.waiting import eventually


def statuses(workspace):
    return [one["status"] for one in checked(workspace.get("/executions"))["results"]]


def test_a_command_whose_reply_is_lost_runs_once(wire, shaky, workspace):
    wire.cuts = [0, 30]

    assert shaky.exec("echo x >> log; echo done", backend="shell").stdout == "done\n"
    assert (wire.cuts, workspace.read("log"), statuses(workspace)) == ([], b"x\n", ["completed"])


def test_another_change_whose_reply_is_lost_is_not_sent_again(wire, shaky, workspace):
    for change in (
        lambda: shaky.files.write("a", "1"),
        lambda: shaky.git("init"),
        lambda: shaky.call_tool("exec", {"command": "echo x >> log", "backend": "shell"}),
    ):
        wire.cuts = [0]
        with pytest.raises(errors.Unreachable):
            change()

    assert workspace.show()["revision"] == 3


def test_a_long_command_is_waited_for_across_drops(wire, shaky, monkeypatch):
    monkeypatch.setattr(workspace_module, "_FIRST_WAIT_MS", 0)
    wire.cuts = [None, 10, 10]

    assert shaky.exec("sleep 0.3; echo late", backend="shell").check().stdout == "late\n"
    assert wire.cuts == []


def test_output_resumes_with_nothing_lost_or_repeated(wire, shaky):
    script = r"for n in $(seq 60); do echo é$n; sleep 0.001; done; printf '\377' >&2"
    execution = shaky.start(script, backend="shell", binary=True)
    wire.cuts = [None, 700, 800, 900]
    pieces = list(execution.stream())

    assert "".join(p.text for p in pieces) == "".join(f"é{n}\n" for n in range(1, 61)) + "\ufffd"
    assert (wire.cuts, pieces[-1].stream, pieces[-1].data) == ([], "stderr", b"\xff")
    assert list(execution.stream(after=pieces[-2].position)) == pieces[-1:]


def test_a_download_goes_on_in_the_same_version(wire, shaky, workspace):
    data = random.Random(1).randbytes(3 << 20)
    workspace.write("f", data)
    wire.cuts, wire.on_cut = [1 << 20, 1 << 20], lambda: workspace.write("f", b"newer")

    assert shaky.files.read("f") == data
    assert wire.cuts == []


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"No Deskhand answers at {url}"):
            Deskhand(url, "dh_x", retries=1).workspace("w")


@pytest.mark.parametrize(
    ("path", "token", "said"),
    [("", "", "Set DESKHAND_TOKEN"), ("", "dh_wrong", "token"), ("/else", "dh_x", "not Deskhand")],
)
def test_a_wrong_setting_is_explained(server, path, token, said):
    with pytest.raises(errors.DeskhandError, match=said):
        Deskhand(server.url + path, token).backends()


def test_the_asynchronous_client_overlaps_streams_and_cancels(server, wire, workspace, tmp_path):
    async def pieces():
        yield b"a"
        yield b"b"

    async def main():
        async with AsyncDeskhand(wire.url, server.admin_token) as client:
            mine = await client.workspace(workspace.name)
            slow = asyncio.create_task(mine.exec("sleep 99", backend="shell"))
            await mine.files.write("f", pieces())
            await mine.files.download("f", tmp_path / "f")
            await mine.files.upload(tmp_path / "f", "g")
            await asyncio.to_thread(eventually, lambda: statuses(workspace) == ["running"])
            wire.cuts = [0]
            execution = await mine.start("cat f g", backend="shell")
            text = "".join([piece.text async for piece in execution.stream()])
            slow.cancel()
            await asyncio.wait([slow])
            return text, [entry.name async for entry in mine.files.list()]

    assert asyncio.run(main()) == ("abab", ["f", "g"])
    assert statuses(workspace) == ["completed", "cancelled"]
