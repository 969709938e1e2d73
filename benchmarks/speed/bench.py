"""A server, the plain container that it is compared with, and how a case is measured."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import Row, Trial, compare
from tests.harness.server import Server


class Case(NamedTuple):
    work: str
    ours: Trial
    baseline: Trial
    target: float | None = None
    is_quick: bool = False  # It gets ten times the trials.
    unit: str = "ms"


class Plain:
    """The same image in Docker, with a folder of the server's disk as /workspace."""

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


def _own_processes(server: Server) -> list[Path]:
    """Without what runs in containers."""
    words = ("operations.cli", "computerd.", "isolates.forkserver")
    return [Path(f"/proc/{one.pid}") for word in words for one in server.processes(word)]


def measure(server: Server, case: Case, rounds: int) -> Row:
    for process in _own_processes(server):
        with suppress(OSError):
            (process / "clear_refs").write_text("5")  # Resets its peak.
    figures = compare(case.ours, case.baseline, rounds * (10 if case.is_quick else 1))
    peak = 0
    for process in _own_processes(server):
        with suppress(OSError, IndexError):
            peak += int((process / "status").read_text().partition("VmHWM:")[2].split()[0])
    return Row(case.work, *figures, case.target, case.unit, peak / 1024)
