"""Starting from a large template, and stopping a container that has changed nothing."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row, Trial, compare, timed
from tests.harness.server import Server, Workspace, checked

_MIB = 1 << 20
_FILES, _FILE_KIB = 16_384, 64  # Together they are 1 GiB.
_FILL = f"""mkdir /opt/large; cd /opt/large
head -c {_FILES * _FILE_KIB}K /dev/urandom | split -b {_FILE_KIB}K -a 4"""
_FURTHER = 5


def _first_command(server: Server, **fields: str) -> Trial:
    def trial() -> float:
        made: list[Workspace] = []

        def start() -> None:
            made.append(server.container_workspace(**fields))
            made[0].sh("true")

        seconds = timed(start)()
        checked(made[0].delete())
        return seconds

    return trial


def _disk_bytes(*folders: Path) -> int:
    said = subprocess.check_output(["du", "-scxB1", *folders], text=True)
    return int(said.splitlines()[-1].split()[0])


def _on(runtime: str, docker: dict[str, str], rounds: int) -> Iterator[Row]:
    # A template gets no spare, so the baseline has none either.
    with Server(docker, is_on_disk=True, container_runtime=runtime, container_spares=0) as server:
        source = server.container_workspace()
        source.sh(_FILL)
        template = {"name": "large", "workspace": source.name}
        checked(server.api.post("/templates", json=template, timeout=None))
        checked(source.delete("/container"))
        trials = _first_command(server, template="large"), _first_command(server)
        work = f"{runtime}: first command, 1 GiB template / none, no spare"
        yield Row(work, *compare(*trials, 3 * rounds), 1.3)

        engine = Path(docker.get("DOCKER_HOST", "").removeprefix("unix://")).with_name("data")
        folders = [server.data, engine if docker else Path("/var/lib/docker")]
        disk, stored = _disk_bytes(*folders), _disk_bytes(server.data / "storage")
        for _ in range(_FURTHER):
            further = server.container_workspace(template="large")
            further.sh("cat /opt/large/xaaa* >/dev/null")
            checked(further.post("/container/stop"))
        added = (_disk_bytes(*folders) - disk) / _FURTHER / _MIB
        yield Row(f"{runtime}: disk for each further workspace / 5 MiB", added, 5, 1, "MiB")
        after = _disk_bytes(server.data / "storage")
        work = f"{runtime}: storage after those stopped / before"
        yield Row(work, after / _MIB, stored / _MIB, 1, "MiB")


def rows(docker: dict[str, str], rounds: int) -> Iterator[Row]:
    for runtime in ("bubblewrap", "docker"):
        yield from _on(runtime, docker, rounds)
