"""A server, the plain container that it is compared with, and how a case is measured."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.timing import Row, Trial, compare, peak_mib
from tests.harness.server import Server


class Case(NamedTuple):
    work: str
    ours: Trial
    baseline: Trial
    target: float | None = None
    trials: float = 1  # It gets so many times the usual number.
    unit: str = "ms"


class Plain:
    """This runs the same image in Docker, with a folder of the server's disk as /workspace."""

    def __init__(self, name: str, environment: dict[str, str], folder: Path) -> None:
        self._command = ["docker", "exec", name]
        self._environment = environment
        self.folder = folder

    def run(self, *command: str) -> str:
        return subprocess.check_output([*self._command, *command], env=self._environment, text=True)

    def sh(self, source: str) -> str:
        return self.run("bash", "-c", f"cd /workspace\n{source}")

    def write(self, name: str, pieces: Iterable[bytes]) -> Path:
        with (self.folder / name).open("wb") as file:
            file.writelines(pieces)
        return self.folder / name


@contextmanager
def plain_container(server: Server) -> Iterator[Plain]:
    """The server must be on Docker."""
    built = server.run("image", "build")
    built.check_returncode()
    (folder := server.folder / "disk").mkdir()
    docker = partial(subprocess.check_output, env=server.environment, text=True)
    options = ["--rm", "-d", "--network=none", f"--volume={folder}:/workspace"]
    name = docker(["docker", "run", *options, built.stdout.split()[-1], "sleep", "1d"]).strip()
    try:
        yield (plain := Plain(name, server.environment, folder))
        plain.sh("find . -mindepth 1 -delete")
    finally:
        docker(["docker", "rm", "-f", name])


def _own_pids() -> list[int]:
    """Finds the servers' Python processes, but none that runs in a container."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            is_server = (name := process.name()).startswith("deskhand-") and "agent" not in name
            found += [process.pid] * (is_server or "isolates.forkserver" in process.cmdline())
    return found


def measure(case: Case, rounds: int) -> Row:
    for pid in _own_pids():
        with suppress(OSError):
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # This resets its peak.
    figures = compare(case.ours, case.baseline, max(round(rounds * case.trials), 1))
    peak = 0.0
    for pid in _own_pids():
        with suppress(OSError, IndexError):
            peak += peak_mib(pid)
    return Row(case.work, *figures, case.target, case.unit, peak)
