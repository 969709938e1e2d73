"""git in the shell, over HTTP, beside real git on plain disk."""

import subprocess
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import Row, compare, rested, timed
from tests.harness.server import Server, checked

_FILES, _FILES_IN_A_DIRECTORY = 5000, 25
_PAUSE_SECONDS = 0.2
_COMMIT = "git init -qb main; git add .; git -c user.name=A -c user.email=a@a.test commit -qm one"


def rows(server: Server, rounds: int) -> Iterator[Row]:
    disk = server.folder / "repository"
    for number in range(_FILES):
        group = number // _FILES_IN_A_DIRECTORY
        path = disk / f"package{group // 10}" / f"module{group}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 100)
    on_disk = partial(subprocess.check_output, cwd=disk, env={"PATH": "/usr/bin:/bin"})
    workspace = server.workspace()
    checked(workspace.upload(on_disk(["tar", "-cf", "-", "."])))
    shell = partial(workspace.sh, timeout_ms=120_000)
    shell(_COMMIT, backend="shell")
    time.sleep(1)  # Or real git would take the newest files for racy, and read them every time.
    on_disk(["sh", "-ec", _COMMIT])
    real = partial(on_disk, ["git", "status"], text=True)
    for backend, target in (("shell", 10), ("container", None)):
        ours = partial(shell, "git status", backend=backend)
        if ours() != real():
            raise AssertionError("The shell and real git disagree on: git status")
        times = compare(
            rested(timed(ours), _PAUSE_SECONDS), rested(timed(real), _PAUSE_SECONDS), 4 * rounds
        )
        yield Row(f"git status in {backend}, 5,000 files / git", *times, target=target)
