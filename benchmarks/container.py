"""Commands in the container, beside the same image in a plain Docker container on plain disk."""

import io
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import django

from benchmarks.timing import Row, compare, timed
from tests.harness.server import Server, Workspace, checked


class Work(NamedTuple):
    name: str
    before: str
    script: str


_SOURCES = "tar -xf /tmp/django.tar"
_WORK = [
    Work("create 1,000 files", "", "for n in {1..1000}; do echo $n >f$n; done"),
    Work("remove 1,000 files", "touch f{1..1000}", "rm f*"),
    Work("untar Django", "", _SOURCES),
    Work("write 64 MiB", "", "cat /tmp/random >big"),
    Work("read 64 MiB", "cp /tmp/random big", "cat big >/dev/null"),
    Work("copy 64 MiB", "cp /tmp/random big", "cp big other"),
    Work("git init, add and commit Django", _SOURCES, "git init -q; git add -A; git commit -qm m"),
]
_STORED = [
    Work("grep -r Django, from the FUSE layer", "", "grep -r 'no such text' django || [ $? = 1 ]"),
    Work("read 64 MiB, from the FUSE layer", "", "cat random >/dev/null"),
]


def django_tar() -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        source = Path(django.__file__).parent
        archive.add(source, "django", filter=lambda i: None if "__pycache__" in i.name else i)
    return packed.getvalue()


class Plain:
    def __init__(self, name: str, environment: dict[str, str]) -> None:
        self._command = ["docker", "exec", name]
        self._environment = environment

    def run(self, *command: str) -> str:
        return subprocess.check_output([*self._command, *command], env=self._environment, text=True)

    def sh(self, source: str) -> str:
        return self.run("bash", "-c", f"cd /workspace\n{source}")


@contextmanager
def plain_container(server: Server) -> Iterator[Plain]:
    """The server must be on Docker. /workspace is a folder on the same disk as its data."""
    built = server.run("image", "build")
    built.check_returncode()
    (server.folder / "disk").mkdir()
    (server.folder / "disk" / "django.tar").write_bytes(django_tar())
    docker = partial(subprocess.check_output, env=server.environment, text=True)
    options = ["--rm", "-d", "--network=none", f"--volume={server.folder}/disk:/workspace"]
    name = docker(["docker", "run", *options, built.stdout.split()[-1], "sleep", "3600"]).strip()
    try:
        plain = Plain(name, server.environment)
        plain.sh(
            f"mv django.tar /tmp; {_SOURCES}; head -c 64M /dev/urandom | tee random >/tmp/random"
        )
        yield plain
        plain.sh("rm -rf ./*")
    finally:
        docker(["docker", "rm", "-f", name])


def rows(server: Server, plain: Plain, rounds: int) -> Iterator[Row]:
    workspace = server.container_workspace()
    no_op = compare(timed(lambda: workspace.sh("true")), timed(lambda: plain.run("true")), 100)
    yield Row("no-op exec over HTTP / docker exec true", *no_op, target=0.5)

    workspace.write("django.tar", django_tar())
    checked(workspace.upload(django_tar()))
    workspace.sh("head -c 64M /dev/urandom >random")
    checked(workspace.delete("/container"))  # From here, both are read through FUSE.
    workspace.sh("cp django.tar random /tmp")

    def inside(shell: Plain | Workspace, work: Work, where: str) -> float:
        shell.sh(f"rm -rf run; mkdir run; cd run; {work.before}")
        clocked = f"set -e; cd {where}; a=$EPOCHREALTIME; {work.script}; echo $a $EPOCHREALTIME"
        started, ended = shell.sh(clocked).split()
        return float(ended) - float(started)

    for work in (*_WORK, *_STORED):
        where = "." if work in _STORED else "run"
        trials = (partial(inside, shell, work, where) for shell in (workspace, plain))
        yield Row(work.name, *compare(next(trials), next(trials), rounds))

    def until_durable(shell: Plain | Workspace, script: str) -> float:
        shell.sh("rm -rf run; mkdir run; head -c 64M /dev/urandom >/tmp/random; sync -f .")
        return timed(lambda: shell.sh(f"cd run; {script}"))()

    script = "cat /tmp/random >big"
    durable = compare(
        partial(until_durable, workspace, script),
        partial(until_durable, plain, f"{script}; sync big"),
        rounds,
    )
    yield Row("write 64 MiB until committed / exec and sync", *durable)
