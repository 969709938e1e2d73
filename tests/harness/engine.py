"""A Docker engine: the host's if one answers, or else one in a network namespace of its own."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import docker
from docker.errors import DockerException

from computerd import linux
from tests.harness.waiting import eventually


def _answers(environment: dict[str, str]) -> bool:
    try:
        return bool(docker.from_env(environment=os.environ | environment, timeout=5).ping())
    except (DockerException, OSError):
        return False


def why_no_engine() -> str | None:
    if _answers({}):
        return None
    if os.geteuid() != 0:
        return "no Docker engine runs, and starting one needs root"
    return None if linux.which("dockerd") else "dockerd is not installed"


def pid_of(environment: dict[str, str]) -> int:
    """Of a private engine."""
    return int(
        Path(environment["DOCKER_HOST"].removeprefix("unix://")).with_name("pid").read_text()
    )


@contextmanager
def engine(*, private: bool = False) -> Iterator[dict[str, str]]:
    """Gives the environment that points a client at it."""
    if not private and _answers({}):
        yield {}
        return
    folder = Path(tempfile.mkdtemp(prefix="deskhand-engine-"))
    environment = {"DOCKER_HOST": f"unix://{folder}/docker.sock"}
    folder.chmod(0o711)  # The socket itself admits only root and the docker group.
    (folder / "daemon.json").write_text("{}")
    command = [
        *("unshare", "-n", linux.which("dockerd") or "dockerd"),
        *(f"--host={environment['DOCKER_HOST']}", f"--config-file={folder}/daemon.json"),
        *(f"--data-root={folder}/data", f"--exec-root={folder}/run", f"--pidfile={folder}/pid"),
        *("--iptables=false", "--ip6tables=false"),
        *("--ip-forward=false", "--ip-masq=false", "--cgroup-parent=deskhand-engine"),
    ]
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, stdin=subprocess.DEVNULL)
    try:
        eventually(lambda: process.poll() is not None or _answers(environment))
        if process.poll() is not None:
            raise RuntimeError(f"dockerd did not start:\n{(folder / 'log').read_text()[-2000:]}")
        yield environment
    finally:
        process.terminate()
        process.wait()
        linux.unmount(folder / "run" / "netns" / "default")
        shutil.rmtree(folder, ignore_errors=True)
