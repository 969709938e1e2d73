"""Whatever a job is writing, a revision is a state that a power cut could have left."""

from contextlib import suppress

import psutil
import pytest

from tests import bank
from tests.harness.server import Workspace, checked, has_ended
from tests.harness.waiting import eventually

pytestmark = [
    pytest.mark.container,
    pytest.mark.thorough("bubblewrap-copy]", "bubblewrap-copy-d", "bubblewrap-copy-w"),
]


@pytest.mark.thorough("docker-fuse-wal")
@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_every_revision_of_a_busy_database_is_sound(server, workspace, mode, request):
    wanted = request.config.getoption("--revisions")
    first = bank.start(workspace, mode, 10 if wanted > 50 else 2)["revision"]
    counts, number = [], first
    while len(counts) < wanted:
        # Timed revisions come too, and any that a command makes or causes.
        if number > workspace.show()["revision"]:
            workspace.sh("date >note") if number % 3 else checked(workspace.post("/container/sync"))
        answer = workspace.post("/snapshots", name=f"s{number}", revision=number)
        if answer.status_code == 410:  # It was thinned into the next, so the row starts again.
            counts.clear()
        else:
            counts.append(bank.transactions(workspace, revision=checked(answer)["revision"]))
        number += 1
    made = checked(workspace.post("/fork", name=f"{workspace.name}-fork"))
    server.computerd_of(workspace).kill()

    assert counts == sorted(counts)
    assert counts[0] < counts[-1]
    assert bank.transactions(Workspace(server.api, made["name"], made["id"])) >= counts[-1]
    assert bank.transactions(workspace) >= counts[-1]


def test_a_crash_during_a_pause_leaves_no_process_behind(server, workspace):
    mark = f"9{int(workspace.id[:8], 16)}"
    writer = "import os\nfd = os.open('f', os.O_CREAT | os.O_RDWR); os.ftruncate(fd, 30 << 20)\n"
    writer += "import time\nwhile True: os.pwrite(fd, os.urandom(9), 0); time.sleep(0.001)"
    workspace.sh(f'python3 -c "$S" {mark} &', env={"S": writer})
    (job,) = eventually(
        lambda: [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())]
    )
    daemon = server.computerd_of(workspace)

    def is_paused():
        with suppress(OSError), open(f"/proc/{job.pid}/wchan") as wait:
            return job.status() == psutil.STATUS_STOPPED or "freezer" in wait.read()

    def is_caught():
        """With computerd stopped, a pause cannot end."""
        for _ in range(20_000):
            if is_paused():
                daemon.suspend()
                eventually(lambda: daemon.status() == psutil.STATUS_STOPPED)
                if is_paused():
                    return True
                daemon.resume()
        return False

    eventually(is_caught)
    daemon.kill()
    eventually(lambda: has_ended(job))
    assert workspace.sh("echo again") == "again\n"


def test_a_running_jobs_mapped_writes_are_committed(workspace):
    script = """
import mmap, os, time
view = mmap.mmap(os.open("f", os.O_RDWR), 0); view[:1] = b"1"; time.sleep(0.1)
open("/tmp/mapped", "w")
while not os.path.exists("/tmp/go"): time.sleep(0.02)
view[:1] = b"2"; time.sleep(999)
"""
    workspace.write("f", b"0")
    workspace.sh(
        'python3 -c "$S" & until [ -e /tmp/mapped ]; do sleep 0.02; done', env={"S": script}
    )
    workspace.sh("touch /tmp/go")

    eventually(lambda: workspace.read("f") == b"2")
    assert checked(workspace.get("/processes"))["results"]


def test_a_pause_goes_unnoticed_by_a_shell_and_spares_a_stopped_process(workspace):
    busy = "head -c 9M /dev/zero >f; while :; do echo >>f; done"
    workspace.sh("sleep 999 & until pkill -STOP -x sleep; do :; done")
    workspace.sh(f"(set -m; ({busy}); touch /tmp/noticed) &")
    for _ in range(3):
        checked(workspace.post("/container/sync"))

    assert workspace.sh("ls /tmp; ps -o state= -C sleep") == "T\n"
