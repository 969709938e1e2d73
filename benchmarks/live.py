"""A keystroke's echo, a download through a preview, and an empty cell."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.speed.bench import plain_container
from benchmarks.timing import Row, compare, peak_mib, rested, timed
from tests.harness import live
from tests.harness.server import Server

_MEBIBYTES = 256
_TRIALS = 50
_TYPING_SECONDS = 0.1


def _keystroke(server: Server) -> Row:
    workspace = server.container_workspace()
    with live.attached(workspace, live.open_shell(workspace)) as viewer:
        viewer.until("> ")

        def press() -> None:
            viewer.type("x")
            viewer.until("x")

        with plain_container(server) as plain:
            trials = timed(press), timed(lambda: plain.run("true"))
            ours, baseline = (rested(trial, _TYPING_SECONDS) for trial in trials)
            return Row(
                "A keystroke's echo / docker exec true", *compare(ours, baseline, _TRIALS), 0.1
            )


def _empty_cell(server: Server) -> Row:
    workspace = server.container_workspace()
    other = server.container_workspace()  # A kernel would be a job beside the no-op.
    cell, no_op = timed(lambda: workspace.sh("", kernel="python")), timed(lambda: other.sh("true"))
    return Row("A warm empty cell / a no-op in a container", *compare(cell, no_op, _TRIALS), 2)


@contextmanager
def _served_directly(folder: Path) -> Iterator[str]:
    command = [sys.executable, "-u", "-m", "http.server", "-b", "127.0.0.1", "-d", str(folder), "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().decode().partition("(")[2].partition(")")[0]
        finally:
            process.kill()


def _curl(url: str) -> float:
    options = ["-fsS", "--noproxy", "*", "-o", os.devnull, "-w", "%{size_download} %{time_total}"]
    size, seconds = subprocess.check_output(["curl", *options, url], text=True).split()
    if int(size) != _MEBIBYTES << 20:
        raise RuntimeError(f"The download has {size} bytes.")
    return float(seconds)


def _download(server: Server, rounds: int) -> Iterator[Row]:
    workspace = server.container_workspace()
    workspace.sh(f"head -c {_MEBIBYTES}M /dev/urandom >/tmp/large; echo >/tmp/small")
    live.serve(workspace, "python3 -m http.server -b 127.0.0.1 -d /tmp 8000", 8000)
    _, visitor = live.preview(workspace, 8000)
    visitor.get("/small").raise_for_status()
    (web,) = server.processes("deskhand-web")
    before = peak_mib(web.pid)
    with (server.folder / "large").open("wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(_MEBIBYTES))
    with _served_directly(server.folder) as direct:
        through = f"http://{visitor.host}/large"
        times = compare(lambda: _curl(through), lambda: _curl(f"{direct}large"), rounds)
    yield Row(f"{_MEBIBYTES} MiB through a preview / direct", *times, 4)
    yield Row("The web process's peak, after those / before", peak_mib(web.pid), before, 1.1, "MiB")


def rows(docker: dict[str, str], rounds: int) -> Iterator[Row]:
    with Server(docker, container_runtime="docker") as server:
        yield _keystroke(server)
        yield _empty_cell(server)
        yield from _download(server, rounds)
