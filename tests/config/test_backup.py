import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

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


def test_a_backup_under_load_restores_whole(backup):
    path, token, workspace, written, ran, running, keys = backup
    restored = Server()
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
    assert path.stat().st_mode & 0o777 == 0o600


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
