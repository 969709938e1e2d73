"""git and the host's side of its calls, in one process."""

import asyncio
from contextlib import closing

import pytest

from isolates import files
from isolates.calls import Calls, Reply
from isolates.limits import Limits
from isolates.network import Network
from isolates.shell.git import main
from isolates.shell.link import Files
from isolates.shell.process import Context, Process, nothing
from isolates.shell.usage import Args
from primitives.errors import DeskhandError
from workspaces.store import Author, Store


class DirectLink:
    is_attempt = False

    def __init__(self, *providers):
        self.calls = Calls(*providers)

    def ask(self, name, *arguments, data=b""):
        try:
            reply = self.calls.dispatch({"call": name, "args": list(arguments)}, data)
        except DeskhandError as error:
            return {"code": error.code, "message": error.message}, b""
        value, data = reply if type(reply) is Reply else (reply, b"")
        return {"value": value}, data


@pytest.fixture
def host(tmp_path):
    with (
        closing(Store.create(tmp_path / "w" / "store", Author("test", "test"))) as store,
        files.opened(store, Limits(), writable=True) as (_, opened),
    ):
        yield opened


def git(link, line):
    written = bytearray()

    async def write(_, data):
        written.extend(data)

    async def run():
        context = Context(Files(link, "/workspace"), {}, nothing, write)
        process = Process(None, context, Args("git", [], line.split()), 128)
        status = await main.run(process)
        await process.drain()
        return status

    return asyncio.run(run()), written.decode()


def test_a_refused_push_sends_nothing(host):
    connections = []
    link = DirectLink(host, Network(connections.append, "This run keeps nothing."))
    git(link, "init")
    git(link, "commit --allow-empty -m one")

    assert git(link, "push http://a.test/a.git main") == (128, "fatal: This run keeps nothing.\n")
    assert connections == []


def test_a_scan_goes_on_where_it_was_cut_and_passes_no_link(host, monkeypatch):
    monkeypatch.setattr(files, "_SCANNED", 3)
    view = Files(DirectLink(host), "/workspace")
    for directory, names in (("a", "1234567"), ("b", "12")):
        view.make_directories(directory)
        for name in names:
            view.write(f"{directory}/{name}")
    view.symlink("a", "link")
    found = view.scan_many(["a", "link", "none", "b", "b/1"])

    assert ["".join(listing) for listing in found.values()] == ["1234567", "", "", "12", ""]
