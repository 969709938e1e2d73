"""Saves beside crashes, installs, quotas and upgrades. The contract has the rest."""

import os
import random
import shutil
import time

import pytest

from computerd import linux
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.machine import CHECK, INSTALL, WORKING, saves, stop

pytestmark = pytest.mark.container

_SLOW_PACKAGE = r"""cd /tmp; mkdir -p slow/DEBIAN slow/opt; touch slow/opt/half
printf 'Package: slow\nVersion: 1\nArchitecture: all\nMaintainer: n\nDescription: x\n' \
    > slow/DEBIAN/control
printf '#!/bin/sh\necho configuring; sleep 600\n' > slow/DEBIAN/postinst
chmod +x slow/DEBIAN/postinst; dpkg-deb -b slow slow.deb; apt-get install -y ./slow.deb"""


@pytest.fixture(scope="module")
def server(make_server):
    settings = {"container_idle_seconds": 6, "max_workspace_bytes": "60MiB", "collect_seconds": 1}
    with make_server("bubblewrap-fuse", **settings) as started:
        yield started


def stored(server):
    return sum(path.stat().st_size for path in server.data.glob("storage/.layers/*"))


def test_they_are_saved_while_idle_and_auto_then_finds_them(server):
    workspace, plain = server.workspace(), server.workspace(keep_system=False)
    for one in (workspace, plain):
        one.sh("printf 'echo mine' > /usr/local/bin/ls; chmod +x /usr/local/bin/ls")
    (job,) = workspace.exec("sleep 600 >/dev/null 2>&1 &")["jobs"]
    eventually(lambda: saves(workspace))  # The job keeps the container running.
    checked(workspace.delete(f"/processes/{job['pid']}"))
    eventually(
        lambda: workspace.events(action="container.end") and plain.events(action="container.end")
    )

    assert workspace.sh("ls") == "mine\n"
    lost = plain.exec("ls", backend="container")
    assert (lost["stdout"], lost["restarted"]["lost"]) == ("", ["tmp", "system_files"])
    plain.sh("touch /opt/later")
    checked(server.api.patch(plain.url, json={"keep_system": True}))
    checked(server.api.patch(workspace.url, json={"keep_system": False}))
    for one in (workspace, plain):
        stop(one)
    assert (plain.sh("ls /opt/later"), workspace.sh("ls")) == ("/opt/later\n", "")


def test_half_of_an_install_is_never_saved(server):
    workspace = server.container_workspace()
    workspace.sh("touch /opt/before")
    stop(workspace)
    name = workspace.exec(_SLOW_PACKAGE, background=True)["id"]
    eventually(lambda: "configuring" in workspace.execution(name)["stdout"])
    template = server.api.post("/templates", json={"name": "half", "workspace": workspace.name})
    stop(workspace)
    after = workspace.exec("ls /opt; dpkg --audit")

    assert template.json()["error"]["code"] == "EBUSY"
    assert after["stdout"] == "before\nnode\n"
    assert "system_files" in after["restarted"]["lost"]
    assert "An install of Debian packages was cut short." in after["restarted"]["message"]


def test_they_count_toward_the_quota_and_their_space_comes_back(server):
    workspace, empty = server.container_workspace(), stored(server)
    workspace.sh("head -c 40M /dev/urandom > /opt/first")
    stop(workspace)
    refused = workspace.api.put(workspace.file_url("big"), content=bytes(30 << 20))
    assert "system files take" in refused.json()["error"]["message"]
    assert checked(server.api.get("/team"))["usage"]["storage_bytes"] > 40 << 20

    workspace.sh("head -c 30M /dev/zero > /opt/second")
    notice = eventually(lambda: time.sleep(4) or workspace.exec("true")["skipped"])
    assert "DESKHAND_MAX_WORKSPACE_BYTES" in notice[0]["reason"]
    stop(workspace)
    after = workspace.exec("ls /opt; truncate -s 1T /opt/sparse")
    assert after["stdout"] == "first\nnode\n"
    assert "DESKHAND_MAX_WORKSPACE_BYTES" in after["restarted"]["message"]
    stop(workspace)
    assert "DESKHAND_MAX_WORKSPACE_BYTES" in workspace.exec("true")["restarted"]["message"]

    checked(workspace.delete("/container"))
    eventually(lambda: stored(server) < empty + (1 << 20))
    eventually(lambda: not list(server.data.glob("layers/*/opt/first")))


@pytest.mark.stops_server
def test_a_kill_during_a_save_leaves_the_old_files_or_the_new(server, request):
    workspace, chance = server.container_workspace(), random.Random(request.config.option.seed)
    write = "for n in $(seq 300); do {{ echo {0}; head -c 60K /dev/urandom; }} > /opt/f$n; done"
    read = "head -qn1 /opt/f* | uniq -c | xargs; cat /opt/f* | wc -c"
    workspace.sh(write.format(100))
    began = time.monotonic()
    stop(workspace)
    seconds, had = time.monotonic() - began, 100
    for version in range(101, 101 + request.config.option.rounds // 2):
        workspace.sh(write.format(version))
        with pytest.raises(Exception, match="timed out"):
            workspace.api.post(f"{workspace.url}/container/stop", timeout=0.01)
        time.sleep(chance.uniform(0, 1.2 * seconds))
        server.kill()
        server.start()
        result = workspace.exec(read)
        count, found, size = map(int, result["stdout"].split())

        assert (count, size) == (300, 300 * (4 + (60 << 10)))
        assert found == version or (found == had and "system_files" in result["restarted"]["lost"])
        had = found


@pytest.mark.stops_server
def test_they_outlast_a_restart_a_backup_and_a_new_image(server, make_server, tmp_path):
    workspace = server.container_workspace()
    workspace.sh("echo kept > /opt/one")
    server.stop()
    server.start()
    assert workspace.exec("echo running > /opt/two")["restarted"]["lost"] == ["tmp"]
    checked(server.api.post("/templates", json={"name": "kept", "workspace": workspace.name}))
    workspace.sh("echo late > /opt/three")
    server.run("backup", "create", str(tmp_path / "backup.tar")).check_returncode()
    # Another machine has another build of the image.
    (image,) = server.sql("SELECT image FROM execution_template WHERE name = 'kept'")[0]

    restored = make_server("bubblewrap-copy", is_new=True)
    restored.run("backup", "restore", str(tmp_path / "backup.tar")).check_returncode()
    restored.sql("UPDATE execution_systemfiles SET image = ?", f"{image.split()[0]} other-1")
    with restored:
        there = workspace.using(restored.api)
        assert there.sh("cat /opt/{one,two,three}") == "kept\nrunning\nlate\n"
        assert restored.container_workspace(template="kept").sh("cat /opt/two") == "running\n"
        stop(there)
        restored.sql("UPDATE execution_systemfiles SET image = 'tar other-1'")
        assert there.exec("true")["error"]["code"] == "ENOIMAGE"
        checked(there.delete("/container"))
        assert there.sh("ls /opt") == "node\n"


@pytest.mark.usefixtures("nobodys_cache")
def test_an_ordinary_user_keeps_them_with_an_old_bubblewrap(make_server, public_folder):
    (programs := public_folder / "old-bubblewrap").mkdir()
    (programs / "bwrap").write_text(
        '#!/bin/sh\ncase "$*" in --help | *--overlay*) exit;; esac\n'
        f'exec {linux.which("bwrap")} "$@"'
    )
    os.chmod(programs / "bwrap", 0o755)
    made = make_server("bubblewrap-copy-nobody")
    made.environment["PATH"] = f"{programs}:{made.environment['PATH']}"
    with made:
        workspace = made.container_workspace()
        workspace.sh("echo kept > /usr/bin/mine; rm -r /usr/share/doc; mkdir /usr/share/doc")
        stop(workspace)

        assert workspace.sh("cat /usr/bin/mine; ls /usr/share/doc") == "kept\n"
    shutil.rmtree(programs)


@pytest.mark.thorough
@pytest.mark.stops_server
def test_installs_from_origins_work_wherever_the_workspace_goes(server, make_server, tmp_path):
    workspace = server.container_workspace()
    workspace.sh(INSTALL)
    eventually(lambda: workspace.events(action="container.end"))
    assert workspace.sh(CHECK) == WORKING
    server.stop()
    server.start()
    assert workspace.sh(CHECK) == WORKING
    checked(server.api.post("/templates", json={"name": "ten", "workspace": workspace.name}))
    assert [server.container_workspace(template="ten").sh(CHECK) for _ in range(10)] == [
        WORKING
    ] * 10
    server.run("backup", "create", str(tmp_path / "backup.tar")).check_returncode()

    restored = make_server("bubblewrap-fuse", is_new=True)
    restored.run("backup", "restore", str(tmp_path / "backup.tar")).check_returncode()
    with restored:
        assert workspace.using(restored.api).sh(CHECK) == WORKING
