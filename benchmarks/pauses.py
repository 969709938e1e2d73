"""The longest pause that a job sees while its busy database is captured, beside `cp` of that."""

import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row, timed
from tests import bank
from tests.harness.server import Server, Workspace
from tests.harness.waiting import eventually

_MEGABYTES, _REVISIONS = 50, 10
# It is paused with the job, and unlike that it never waits for the disk.
_CLOCK = """
import time
longest, last = 0, time.monotonic()
while True:
    time.sleep(0.001)
    now = time.monotonic()
    if now - last > longest:
        longest = now - last
        open("/tmp/longest", "w").write(str(longest))
    last = time.monotonic()
"""


def _longest_pause(workspace: Workspace, mode: str) -> float:
    bank.start(workspace, mode, _MEGABYTES)
    workspace.sh('python3 -c "$S" &', env={"S": _CLOCK})
    last = workspace.show()["revision"] + _REVISIONS
    eventually(lambda: workspace.show()["revision"] >= last, 300)
    return float(workspace.sh("cat /tmp/longest"))


def _copy_seconds(original: Path) -> float:
    copy = original.with_suffix(".copy")
    seconds = timed(lambda: subprocess.run(["cp", "--reflink=never", original, copy], check=True))()
    copy.unlink()
    return seconds


def rows(docker: dict[str, str], rounds: int) -> Iterator[Row]:
    for runtime in ("docker", "bubblewrap"):
        with Server(docker, container_runtime=runtime) as server:
            for mode, name in (("delete", "rollback"), ("wal", "WAL")):
                workspace = server.container_workspace()
                longest = _longest_pause(workspace, mode)
                original = server.folder / "bank.db"
                original.write_bytes(workspace.read("bank.db") or b"")
                workspace.delete()
                work = f"longest pause, {_MEGABYTES} MB, {name}, {runtime} / cp"
                baseline = statistics.median(_copy_seconds(original) for _ in range(rounds))
                yield Row(work, longest, baseline, target=2)
