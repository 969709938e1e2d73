"""Containers that start before their workspace is known."""

import os
from contextlib import suppress

import psutil
import pytest

from tests.archives import member, tar_of
from tests.harness.server import checked
from tests.harness.waiting import eventually

pytestmark = pytest.mark.container


def ready_spare(server):
    """Returns the process and the folder of a spare whose agent has connected."""

    def find():
        for process in server.processes("deskhand-spare"):
            with suppress(psutil.NoSuchProcess):
                held = [file.path for file in process.open_files()]
                for lock in server.data.glob("containers/spares/*.lock"):
                    if str(lock) in held and process.num_threads() > 1:
                        return process, lock.with_suffix("")
        return None

    return eventually(find)


def test_a_spare_serves_one_workspace_and_shows_just_its_files(server, workspace):
    other = server.container_workspace()
    other.sh("echo theirs | tee f /tmp/f /root/f; sleep 999 &")
    checked(other.delete("/container"))
    workspace.write("d/mine", b"1")
    spare, folder = ready_spare(server)
    for view in folder.glob("workspace"):  # Whatever looks early must not leave it looking empty.
        for look, path in ((os.listdir, view), (os.stat, view / "d")):
            with pytest.raises(OSError, match="Input/output"):
                look(path)

    seen = workspace.sh("find . -type f; ls /tmp/f /root/f 2>/dev/null; pgrep sleep; echo 2 >new")

    assert (seen, workspace.read("new")) == ("./d/mine\n", b"2\n")
    assert server.computerd_of(workspace) == spare
    assert ready_spare(server)[0] != spare


@pytest.mark.parametrize("victim", ["deskhand-spare", "deskhand-forks"])
@pytest.mark.thorough("docker", "copy")
def test_a_death_among_the_spares_costs_no_command_and_leaves_nothing(server, workspace, victim):
    workspace.sh("true")
    checked(workspace.delete("/container"))
    _, folder = ready_spare(server)
    server.kill(victim)

    for _ in range(2):
        assert workspace.sh("echo works") == "works\n"
        checked(workspace.delete("/container"))
    assert eventually(lambda: not folder.exists())


@pytest.mark.thorough("docker", "copy")
def test_a_spare_that_died_is_replaced_without_waiting_for_a_start(server, workspace):
    workspace.sh("true")
    dead, _ = ready_spare(server)
    dead.kill()

    assert eventually(
        lambda: workspace.sh("echo 1") and set(server.processes("deskhand-spare")) - {dead}
    )


@pytest.mark.thorough("docker")
def test_many_files_outlast_a_stop_and_a_purge_or_a_delete_leaves_no_copy(server, workspace):
    checked(workspace.upload(tar_of(*(member(f"d{n % 9}/{n}", b"1") for n in range(400)))))
    workspace.sh("echo a secret >d1/secret")
    checked(workspace.post("/container/stop"))
    copies = f"containers/copies/{workspace.id[:8]}*"
    assert len(list(server.data.glob(copies))) == (not server.is_root)
    workspace.write("d2/2", b"new")

    result = workspace.exec("cat d1/secret d2/2; rm d3/3; echo 2 >>d4/4")

    assert result["stdout"] == "a secret\nnew"
    assert result["changes"] == {"added": 0, "modified": 1, "deleted": 1}
    checked(workspace.post("/container/stop"))
    checked(workspace.post("/purge", path="d1/secret"))
    assert list(server.data.glob(copies)) == []
    workspace.sh("true")
    checked(workspace.delete())
    assert list(server.data.glob(copies)) == []


@pytest.mark.thorough("docker", "fuse")
def test_modes_that_shut_an_ordinary_user_out_change_no_history(server):
    workspace = server.container_workspace(local_paths=["**/local"])
    checked(workspace.upload(tar_of(*(member(f"d/{n}", b"1") for n in range(400)))))
    workspace.sh("mkdir shut; echo old >f; ln f shut/g; chmod 0 shut")
    workspace.sh("true")
    workspace.sh("echo new >shut/g")
    assert workspace.read("f") == b"new\n"

    before = workspace.exec("chmod 755 shut; chmod 444 f; mkdir local; ln f local/f")["revision"]
    workspace.sh("mkdir -p a/local/b; touch a/local/b/c; chmod 555 a/local/b a/local")
    checked(workspace.post("/restore", revision=before))
    assert workspace.sh("ls; chmod 555 local") == "d\nf\nlocal\nshut\n"

    checked(workspace.post("/container/stop"))
    result = workspace.exec("stat -c %a f")
    assert (result["stdout"], result["revision"]) == ("444\n", None)
    assert list(server.data.glob("containers/stuck-*")) == []
