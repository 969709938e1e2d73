import itertools
import os
import subprocess
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.core.management import CommandError, call_command

from execution.models import Blob
from operations import installation
from operations.backup import leftovers, writing
from sharing import hosting
from tests.harness.server import Server, checked
from tests.harness.waiting import eventually


@contextmanager
def under_load(workspace):
    """Gives the paths whose writes have been acknowledged so far."""
    done, written = threading.Event(), []

    def keep_writing(name):
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            workspace.write(path := f"{name}/{number}", path.encode())
            written.append(path)
            workspace.write(f"{name}/large", os.urandom(9 << 20 if number == 3 else 1000))

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(keep_writing, name) for name in "ab"]
        try:
            eventually(lambda: len(written) > 10)
            yield written
        finally:
            done.set()
    [writer.result() for writer in writers]


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    path = tmp_path_factory.mktemp("backup") / "my backup.tar"
    with Server(audit_key="given in the environment") as server:
        workspace = server.workspace()
        ran = workspace.exec("echo out; touch held", backend="shell", commit="never")["id"]
        running = workspace.begin("echo started; sleep 60", backend="shell")
        checked(server.api.post("/secrets", json={"name": "s", "value": "v", "hosts": ["a.test"]}))
        with under_load(workspace) as written:
            before = list(written)
            done = server.run("backup", "create", str(path))
        assert (done.returncode, len(written) > len(before)) == (0, True), done.stderr
        assert "exists already" in server.run("backup", "create", str(path)).stderr
        assert "holds an installation" in server.run("backup", "restore", str(path)).stderr
        keys = {
            name: (server.data / "keys" / name).read_bytes()
            for name in ("egress-secrets", "gateway.pem")
        }
    return path, server.admin_token, workspace, before, ran, running, keys


def leave_a_restore_halfway(path, data):
    """As one that was killed with the workspaces in place, and not yet the database."""
    with tarfile.open(path) as tar:
        for member in tar:
            (target := data / "restoring-killed" / member.name).parent.mkdir(0o700, True, True)
            target.write_bytes(tar.extractfile(member).read())
    (data / "restoring-killed" / leftovers.CHECKED).touch()
    (data / "restoring-killed" / "workspaces").rename(data / "workspaces")


def test_a_backup_under_load_restores_whole(backup):
    path, token, workspace, written, ran, running, keys = backup
    restored = Server()
    leave_a_restore_halfway(path, restored.data)
    for command in (("backup", "restore", str(path)), ("fsck",), ("audit", "verify")):
        done = restored.run(*command)
        assert done.returncode == 0, done.stdout + done.stderr
    with restored:
        workspace = workspace.using(restored.client(token))
        head = workspace.show()["revision"]
        events = workspace.events(action="file.write")

        assert [workspace.read(name) for name in written] == [name.encode() for name in written]
        assert [event["revision"] for event in events][-1] == head
        assert (workspace.execution(ran)["stdout"], workspace.execution(running)["status"]) == (
            "out\n",
            "lost",
        )
        assert checked(workspace.post(f"/executions/{ran}/apply"))["revision"] == head + 1
        assert {name: (restored.data / "keys" / name).read_bytes() for name in keys} == keys
        assert list(restored.data.glob("restoring-*")) == []
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_next_backup_clears_what_a_killed_one_left(server, workspace, tmp_path):
    checked(workspace.post("/artifacts", name="site"))
    (repository,) = server.data.glob(f"workspaces/{workspace.id.replace('-', '')}/artifacts/*")
    for name in ("monday", "tuesday/.backup-20240101", "tuesday/.backup-a_former"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "tuesday/.backup-20240101/precious").touch()
    (tmp_path / "tuesday/.backup-a_former/partial").touch()
    command = [*server.command, "backup", "create", tmp_path / "monday/b.tar"]
    # It waits for the repository, with the database already copied.
    with (
        hosting.locked(repository, to_change=True),
        subprocess.Popen(command, env=server.environment) as killed,
    ):
        try:
            eventually(lambda: any(p.stat().st_size for p in tmp_path.glob("monday/*/partial")))
            with leftovers.backup_scratch(tmp_path / "monday"):
                assert len(list(tmp_path.glob("monday/.backup-*"))) == 2  # It is still at work.
        finally:
            killed.kill()
    server.run("backup", "create", str(tmp_path / "tuesday/b.tar")).check_returncode()

    assert sorted(path.name for path in tmp_path.glob("*/*")) == [".backup-20240101", "b.tar"]
    assert list(server.data.glob("backup-*")) == []


@pytest.mark.parametrize(
    ("change", "settings", "named"),
    [
        (lambda data: data[: len(data) // 2], {}, "not a whole backup"),
        (lambda data: data.replace(b"given in", b"GIVEN in"), {}, "keys/audit is damaged"),
        (lambda data: b"text", {}, "not a whole backup"),
        (lambda data: data, {"audit_key": "another"}, "DESKHAND_AUDIT_KEY is not the backup's"),
    ],
)
def test_a_restore_that_cannot_work_leaves_the_folder_empty(
    backup, tmp_path, change, settings, named
):
    (path := tmp_path / "changed").write_bytes(change(backup[0].read_bytes()))
    server = Server(data_dir=tmp_path / "data", **settings)
    done = server.run("backup", "restore", str(path))
    server.folder.rmdir()

    assert (done.returncode, named in done.stderr) == (1, True)
    assert [*tmp_path.glob("data/workspaces/*"), *tmp_path.glob("data/restoring*")] == []


@pytest.mark.django_db
def test_a_lost_layer_is_not_called_a_workspace(monkeypatch, tmp_path):
    Blob.objects.create(key=".layers/lost", index=b"", size=0)
    monkeypatch.setattr(installation, "require", lambda: None)
    monkeypatch.setattr(writing, "create", lambda _: (0, writing._add_blobs(None)))

    with pytest.raises(CommandError, match=r"damaged or lost:\nThe layer or template .layers/lost"):
        call_command("backup", "create", tmp_path / "b.tar")
