import re
import socket

import pytest

from tests.harness.server import checked
from tests.harness.waiting import eventually

pytestmark = pytest.mark.container

# What apt needs: CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID.
CAPABILITIES = "00000000000404fb"


def test_privileges_are_dropped(shared):
    status = shared.sh("grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status").split()

    assert status[1::2] == [CAPABILITIES, "1", "2"]
    for attempt in ("unshare -U true", "mount -t tmpfs none /mnt", "mknod /tmp/null c 1 3"):
        assert shared.exec(attempt)["status"] == "failed"


def test_nothing_of_the_host_shows(server, shared):
    seen = shared.sh(
        f"env; cat /proc/*/environ /proc/*/cmdline; ls -d {server.data} /dev/fuse; true"
    )

    assert "PATH=" in seen
    assert not [
        text for text in ("HOST_SECRET", "DESKHAND_", str(server.data), "fuse") if text in seen
    ]


def test_a_server_on_the_hosts_loopback_cannot_be_reached(shared):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempt = shared.exec(f"echo hello >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}")

    assert "Connection refused" in attempt["stderr"]
    assert shared.sh("tail -n +2 /proc/net/route") == ""


def test_container_root_is_not_host_root_under_bubblewrap(server, workspace):
    if server.setup.startswith("docker"):
        pytest.skip("Docker's own configuration decides this")
    workspace.sh("sleep 777 &")
    jobs = eventually(lambda: server.processes("sleep 777"))

    assert [0 in process.uids() for process in jobs] == [False]


def test_commands_cannot_end_or_read_the_agent(workspace):
    workspace.exec("touch /tmp/same; for s in KILL TERM INT STOP; do kill -$s 1; done; kill -9 -1")

    assert workspace.exec("cat /proc/1/environ")["status"] == "failed"
    assert workspace.sh("ls /tmp") == "same\n"


def test_a_package_installs_and_lasts_until_the_container_stops(workspace):
    script = """set -e; mkdir -p /tmp/p/{DEBIAN,usr/bin}; cd /tmp
        printf 'Package: hi\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n' >p/DEBIAN/control
        printf '#!/bin/sh\necho hi' >p/usr/bin/hi; chmod +x p/usr/bin/hi
        dpkg-deb -b p hi.deb; apt-get install -y ./hi.deb"""  # noqa: E501
    workspace.sh(script)
    assert workspace.sh("hi") == "hi\n"
    checked(workspace.delete("/container"))

    assert workspace.exec("hi")["exit_code"] == 127


def has_control_group(server):
    """If the tests run as an ordinary user, their systemd may give one. The doctor then says."""
    if server.is_root or "docker" in server.setup:
        return True
    return "nobody" not in server.setup and "ok    memory" in server.run("doctor").stdout


def test_a_memory_hog_is_stopped(server, shared):
    result = shared.exec("python3 -c 'print(len(b\"x\" * 600_000_000))'")

    assert (result["status"], result["stdout"]) == ("failed", "")
    if not has_control_group(server):  # It then has only an rlimit.
        assert "MemoryError" in result["stderr"]
    else:
        assert result["error"]["code"] == "ENOMEM"
    assert shared.sh("echo ok") == "ok\n"


def test_processes_are_limited_and_all_end_with_their_command(workspace):
    script = """
import os, time
for started in range(400):
    try:
        if not os.fork(): os.execvp("sleep", ["sleep", "999"])
    except OSError:
        break
print(started, flush=True); time.sleep(999)
"""
    name = workspace.begin('python3 -c "$S"', env={"S": script})
    result = checked(workspace.post(f"/executions/{name}/kill"))

    assert 150 < int(result["stdout"]) < 200
    assert workspace.sh("pgrep -c sleep || true") == "0\n"


@pytest.mark.parametrize("folder", ["/workspace", "/tmp"])
def test_disk_is_limited(workspace, folder):
    fill = f"fallocate -l 1200M {folder}/big || {{ rm {folder}/big; exit 28; }}; sleep 999"
    result = workspace.exec(fill, timeout_ms=60_000)

    assert result["status"] == "failed"
    assert result["exit_code"] == 28 or result["error"]["code"] in ("ENOSPC", "EFBIG")
    assert workspace.sh("ls /workspace /tmp | grep -c big || true") == "0\n"


def test_doctor_agrees(server):
    done = server.run("doctor")
    levels = {line[6:18].strip(): line.split()[0] for line in done.stdout.splitlines()}

    assert done.returncode == 0
    assert {levels[name] for name in ("chown", "chroot", "terminal", "freezer")} == {"ok"}
    for line in done.stdout.splitlines():  # A cure is a sentence after the finding.
        assert line.startswith("ok") or re.search(r"\. [A-Z].*\.$", line), line
    assert levels["files"] == ("ok" if "fuse" in server.setup else "weak")
    assert levels["memory"] == ("ok" if has_control_group(server) else "weak")


def test_a_quick_command_cannot_leave_the_disk_over_its_limit(workspace):
    workspace.exec("fallocate -l 1200M /tmp/big || rm /tmp/big")

    assert eventually(lambda: workspace.exec("ls /tmp")["stdout"] == "")
