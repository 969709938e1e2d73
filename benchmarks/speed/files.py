"""Work on files in the container."""

import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from benchmarks.history import store_path
from benchmarks.speed.bench import Case, Plain
from benchmarks.speed.inputs import MIB, noise, packed, sources
from benchmarks.timing import rested, timed
from tests.harness.server import Server, Workspace, checked
from workspaces.store import Store

Shell = Plain | Workspace


class Work(NamedTuple):
    name: str
    target: float
    before: str
    script: str


_UNTAR = "tar -xf /tmp/sources.tar"
_BIG = "cp /tmp/noise big"
_READ = "cat big >/dev/null"
_WARM = f"{_READ}; {_READ}"  # The kernel sorts its pages at the second read.
_OVERWRITE = "dd if=/tmp/noise of=big bs=1M conv=notrunc status=none"
_GREP = "grep -rq 'no such text!' src* || [ $? = 1 ]"
_COMMIT = "git init -q; git add -A; git -c gc.auto=0 commit -qm m"
# This packs npm's own package, with all that it bundles, to install under several names.
_PACK_NPM = (
    'tar -czf /tmp/npm.tgz -C "$(dirname "$(readlink -f "$(which npm)")")/../.." '
    "--transform s/^npm/package/ npm"
)


def _work(scale: float) -> list[Work]:
    count, copies = round(1000 * scale), round(2 * scale)
    needs = ", ".join(f'"p{n}": "file:/tmp/npm.tgz"' for n in range(copies))
    manifest = f"""echo '{{"dependencies": {{{needs}}}}}' > package.json"""
    return [
        Work("write 64 MiB", 1.5, "", "cat /tmp/noise >big"),
        Work("read 64 MiB", 1.5, _BIG, _READ),
        Work("copy 64 MiB", 1.5, _BIG, "cp big other"),
        Work("overwrite 64 MiB", 1.5, _BIG, _OVERWRITE),
        Work("git add and commit 10,000 files", 1.5, _UNTAR, _COMMIT),
        Work("untar 10,000 files", 1.5, "", _UNTAR),
        Work("offline npm install", 1.5, manifest, "npm install -s --offline --no-audit"),
        Work("create 1,000 files", 2.5, "", f"for n in {{1..{count}}}; do echo $n >f$n; done"),
        Work("remove 1,000 files", 2.5, f"touch f{{1..{count}}}", "rm f*"),
    ]


def _time_in(shell: Shell, script: str) -> float:
    started, ended = shell.sh(f"set -e; a=$EPOCHREALTIME; {script}; echo $a $EPOCHREALTIME").split()
    return float(ended) - float(started)


def _reset(shell: Shell, before: str) -> None:
    """Neither side pays for writing out what an earlier trial left."""
    shell.sh(f"set -e; rm -rf run; mkdir run; cd run; {before}")
    os.sync()


def _copy_sources(shell: Shell, scale: float) -> None:
    shell.write("sources.tar", packed(sources(scale)))
    shell.sh("mv sources.tar /tmp")


def inside(server: Server, plain: Plain, scale: float) -> Iterator[Case]:
    shells = server.container_workspace(), plain
    for shell in shells:
        _copy_sources(shell, scale)
        shell.sh(f"head -c {round(64 * scale)}M /dev/urandom >/tmp/noise; {_PACK_NPM}")

    def trial(shell: Shell, work: Work) -> float:
        _reset(shell, work.before)
        return _time_in(shell, f"cd run; {work.script}")

    for work in _work(scale):
        ours, baseline = (partial(trial, shell, work) for shell in shells)
        yield Case(f"{work.name} / on disk", ours, baseline, work.target)


def until_committed(server: Server, plain: Plain, scale: float) -> Iterator[Case]:
    """Every trial's contents are new to the store. The baseline leaves out `docker exec`."""
    workspace = server.container_workspace()
    for shell in (workspace, plain):
        _copy_sources(shell, scale)
    # This changes each file's last line, and keeps its length.
    renew_sources = r'LC_ALL=C sed -i "/^#~/s/....$/$(printf %04x $RANDOM)/" /tmp/sources.tar'
    renew_noise = f"head -c {round(64 * scale)}M /dev/urandom >/tmp/noise"

    def committed(before: str, script: str) -> float:
        _reset(workspace, before)
        return timed(partial(workspace.sh, f"cd run; {script}"))()

    def synced(before: str, script: str) -> float:
        _reset(plain, before)
        return _time_in(plain, f"cd run; {script}; sync -f .")

    for name, target, before, script in (
        ("untar 10,000 files", 2, renew_sources, _UNTAR),
        ("write 64 MiB", 5, renew_noise, "cat /tmp/noise >big"),
    ):
        ours, baseline = (partial(trial, before, script) for trial in (committed, synced))
        yield Case(f"{name} until committed / on disk, and sync", ours, baseline, target)


def stored(server: Server, plain: Plain, scale: float) -> Iterator[Case]:
    """Measures a file that is older than the container, and so comes through FUSE. The disk's copy
    is always cached."""
    workspace, size = server.container_workspace(), round(64 * scale)
    workspace.write("big", noise(size * MIB))
    plain.write("big", noise(size * MIB))

    def trial(shell: Shell, before: str, script: str) -> float:
        if shell is workspace:
            checked(workspace.delete("/container"))
        shell.sh(f"rm -f other; head -c {size}M /dev/urandom >/tmp/noise; {before}")
        os.sync()
        return _time_in(shell, script)

    for name, target, before, script in (
        ("first read of", None, "", _READ),
        ("warm read of", 1.5, _WARM, _READ),
        ("warm copy of", 1.5, _WARM, "cp big other"),
        ("first overwrite of", None, _WARM, _OVERWRITE),
    ):
        ours, baseline = (partial(trial, shell, before, script) for shell in (workspace, plain))
        yield Case(f"{name} 64 uploaded MiB / on disk", ours, baseline, target)


def uploaded(server: Server, plain: Plain, scale: float) -> Iterator[Case]:
    workspace = server.container_workspace()
    _copy_sources(plain, scale)
    _reset(plain, f"{_UNTAR}; {_COMMIT}; cd ..; tar -cf all.tar run")
    with (plain.folder / "all.tar").open("rb") as archive:
        checked(workspace.upload(archive))
    for name, script in (
        ("warm git status", 'said=$(git status --porcelain); [ -z "$said" ]'),
        ("warm grep -r", _GREP),
    ):
        ours, baseline = (partial(_time_in, s, f"cd run; {script}") for s in (workspace, plain))
        yield Case(f"{name}, 10,000 uploaded files / on disk", ours, baseline, 2)


def first_search(server: Server, _: Plain, scale: float) -> Iterator[Case]:
    workspace = server.container_workspace()
    checked(workspace.upload(packed(sources(scale / 2))))
    search = partial(_time_in, workspace, _GREP)

    def first() -> float:
        checked(workspace.delete("/container"))
        workspace.sh("true")
        return rested(search, 1)()

    yield Case("first grep -r, 5,000 uploaded files / the warm one", first, search, 3)


def one_byte(server: Server, _: Plain, scale: float) -> Iterator[Case]:
    workspace, size = server.container_workspace(), round(1024 * scale) * MIB
    workspace.write("big", noise(size))

    def used() -> int:
        with closing(Store(store_path(server, workspace))) as store:
            return store.stored_bytes()

    def change() -> float:
        before, at = used(), int.from_bytes(os.urandom(4)) % size
        flip = f"f = open('big', 'r+b'); f.seek({at}); b = f.read(1)[0]; f.seek({at})"
        workspace.sh(f'python3 -c "{flip}; f.write(bytes([b ^ 1]))"')
        return (used() - before) / 1024

    yield Case("stored for 1 byte of 1 GiB / 1 MiB", change, lambda: 1024, 1, unit="KiB")
