import asyncio
import errno
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from blake3 import blake3

from deskhand.cli import main
from deskhand.errors import DeskhandError
from deskhand.fuse import places, trust
from deskhand.fuse.contents import BLOCK_BYTES, Contents
from deskhand.fuse.tree import Node
from tests.client.fuse.mounted import Mounted, errno_of, sh
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.parts import need_root


def writing(path, data):
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.write(descriptor, data)
    return descriptor


def test_a_lost_server_gives_errors_and_loses_no_save(server, workspace, wire, tmp_path):
    workspace.write("f", b"first")
    with Mounted(tmp_path, wire.url, server.admin_token, workspace.name) as mount:
        folder = mount.folder
        closed, patient = writing(folder / "f", b"closed"), writing(folder / "g", b"patient")
        wire.is_down = True
        wire.drop()
        assert errno_of(os.close, closed) == errno_of(os.fsync, patient) == errno.EIO
        assert eventually(lambda: errno_of(os.listdir, folder)) == errno.EIO
        assert (mount.kept("f"), mount.kept("g")) == ([b"closed"], [b"patient"])

        workspace.write("meanwhile", b"")
        wire.is_down = False
        eventually(lambda: errno_of(os.stat, folder / "meanwhile") is None)
        os.close(patient)
        assert (workspace.read("g"), (folder / "f").read_bytes()) == (b"patient", b"first")

        unanswered = writing(folder / "g", b"unanswered")
        wire.cuts = [0]
        assert errno_of(os.fsync, unanswered) == errno.EIO
        os.close(unanswered)  # The second try finds its own bytes there, which is no conflict.

        killed = writing(folder / "h", b"killed")
        mount.process.kill()
        mount.process.wait()
        assert errno_of(os.close, killed) == errno.ENOTCONN
        left = {path.name: path.read_bytes() for path in mount.unsaved.glob("*/*/*")}
        assert left == {"f": b"closed", "h": b"killed"}
        mount.start()
        assert mount.process.wait(60) == 1
        assert f"did not save are in {mount.unsaved}" in mount.log
        assert f"Run `fusermount3 -u {folder}`" in mount.log
        assert list(mount.cache.iterdir()) == []


def test_a_mount_of_the_past_says_that_its_server_is_lost(server, workspace, wire, tmp_path):
    for data in (b"past", b"present"):
        workspace.write("d/f", data)
    with Mounted(tmp_path, wire.url, server.admin_token, workspace.name, "--revision", 1) as mount:
        wire.is_down = True
        wire.drop()
        assert errno_of(os.listdir, mount.folder) == errno.EIO
        assert "the folder gives errors" in mount.log
        workspace.write("d/f", b"later")
        wire.is_down = False
        eventually(lambda: errno_of(os.listdir, mount.folder) is None)
        assert (mount.folder / "d/f").read_bytes() == b"past"


def test_unmounting_ends_it_though_a_container_holds_a_copy(server, workspace, tmp_path):
    need_root()
    (home := tmp_path / "a b").mkdir()
    holding = ["unshare", "--mount", "sh", "-c", "echo; read line"]
    with (
        Mounted(home, server.url, server.admin_token, workspace.name) as mount,
        subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
    ):
        holder.stdout.readline()
        assert os.listdir(mount.folder) == []
        sh("fusermount3 -u m", home)
        assert (mount.process.wait(60), mount.log.count("\n")) == (0, 1)


def test_a_deleted_workspace_gives_errors_and_a_signal_keeps_open_files(
    server, workspace, tmp_path
):
    with Mounted(tmp_path, server.url, server.admin_token, workspace.name) as mount:
        unfinished = writing(mount.folder / "f", b"unfinished")
        workspace.delete().raise_for_status()
        assert eventually(lambda: errno_of(os.listdir, mount.folder)) == errno.EIO
        assert "There is no workspace named" in mount.log
        checked(server.api.post("/workspaces", json={"name": workspace.name}))
        eventually(lambda: errno_of(os.listdir, mount.folder) and "Another workspace" in mount.log)
        assert errno_of(os.fsync, unfinished) == errno.EIO
        mount.process.send_signal(signal.SIGTERM)
        assert (mount.process.wait(60), mount.options) == (143, None)
        errno_of(os.close, unfinished)
        assert (mount.kept("f"), workspace.paths()) == ([b"unfinished"], [])


def test_a_token_that_only_reads_mounts_read_only_until_it_is_revoked(server, workspace, tmp_path):
    workspace.write("f", b"shown")
    token = checked(server.api.post("/tokens", json={"name": "reader", "scopes": ["read"]}))
    with Mounted(tmp_path, server.url, token["token"], workspace.name) as mount:
        assert (mount.folder / "f").read_bytes() == b"shown"
        assert errno_of((mount.folder / "f").write_bytes, b"") == errno.EROFS
        server.api.delete(f"/tokens/{token['id']}").raise_for_status()
        assert eventually(lambda: errno_of((mount.folder / "f").read_bytes)) == errno.EIO
        assert "revoked" in mount.log
        mount.process.send_signal(signal.SIGINT)
        assert (mount.process.wait(60), mount.options) == (130, None)


@pytest.mark.parametrize("size", [9, BLOCK_BYTES + 9])
def test_bytes_that_do_not_match_their_hash_are_neither_given_nor_kept(tmp_path, size):
    async def read(path, *, start, end, **_):
        return bytes(size)[start:end]

    node = Node(None, "f", "file", 0o644, size=size, hash=blake3(b"x" * size).hexdigest())
    files, tree = SimpleNamespace(read=read), SimpleNamespace(refresh=lambda: asyncio.sleep(0))
    reading = Contents(files, tree, tmp_path, 1 << 30).read(node, 0, size)
    assert (errno_of(asyncio.run, reading), os.listdir(tmp_path)) == (errno.EBADMSG, [])


def test_without_git_no_settings_of_gits_pass(monkeypatch):
    monkeypatch.setattr(trust, "_GIT", None)
    contents = SimpleNamespace(read=lambda *_: asyncio.sleep(0, b"[core] fsmonitor = x"))
    checking = trust.check_git_file(Node(None, "config", "file", 0o644), contents)
    assert errno_of(asyncio.run, checking) == errno.EACCES


def test_a_folder_that_holds_something_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DeskhandError, match="is not empty"), places.mount_point(str(tmp_path)):
        pass
    with pytest.raises(NotADirectoryError), places.mount_point(str(tmp_path / "file")):
        pass


@pytest.mark.parametrize(
    ("module", "cure"), [(None, "client[fuse]"), (SimpleNamespace(), "apt install fuse3`")]
)
def test_a_missing_part_is_named_with_its_cure(monkeypatch, capsys, tmp_path, module, cure):
    monkeypatch.setitem(sys.modules, "pyfuse3", module)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["mount", "any", str(tmp_path)]) == 1
    assert cure in capsys.readouterr().err
