"""History in a large, old workspace beside a small, new one; and a fork beside a plain copy."""

import itertools
import os
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from uuid import UUID

from benchmarks.speed.inputs import packed
from benchmarks.timing import Row, compare, timed
from tests.harness.server import Server, Workspace, checked
from workspaces.store import Author, Draft, Store

_TRIALS = 100
_numbers = itertools.count()


def _name(number: int) -> str:
    return f"d{number // 1000}/f{number % 1000}"


def store_path(server: Server, workspace: Workspace) -> Path:
    return server.data / "workspaces" / UUID(workspace.id).hex / "store.sqlite3"


def with_files(server: Server, names: Iterable[str]) -> Workspace:
    workspace = server.workspace()
    checked(workspace.upload(packed((name, b"file %d\n" % n) for n, name in enumerate(names))))
    return workspace


def _filled(server: Server, files: int, revisions: int) -> Workspace:
    workspace = with_files(server, map(_name, range(files)))

    def edit(number: int, draft: Draft) -> None:
        # Half of the history is that of the file which is then measured.
        path = _name(number * 7 % files if number % 2 else 0).encode()
        draft.write(path, draft.staging.add([b"edit %d\n" % number]))

    with closing(Store(store_path(server, workspace))) as store:
        for number in range(revisions - 1):
            store.edit(Author("benchmark", "file.write"), partial(edit, number))
    return workspace


def _after_a_change(workspace: Workspace, work: Callable[[Workspace, int], object]) -> float:
    revision = workspace.write(_name(0), b"change %d\n" % next(_numbers))["revision"]
    return timed(lambda: work(workspace, revision))()


_WORK: dict[str, Callable[[Workspace, int], object]] = {
    "snapshot": lambda w, number: checked(w.post("/snapshots", name=f"s{number}")),
    "diff of one file": lambda w, number: checked(w.get("/diff", to=number))["results"][0],
    "undo of one file": lambda w, number: checked(w.post(f"/revisions/{number}/undo")),
}


def rows(server: Server, rounds: int) -> Iterator[Row]:
    large, small = _filled(server, 100_000, 10_000), _filled(server, 1000, 1)
    for name, work in _WORK.items():
        first, second = (partial(_after_a_change, one, work) for one in (large, small))
        yield Row(f"{name}, 100,000 files / 1,000", *compare(first, second, _TRIALS), target=1.5)

    source = server.workspace()
    for number in range(16):
        source.write(f"part{number}", os.urandom(64 << 20))
    with closing(Store(store_path(server, source))) as store:
        store.db.empty_log(wait=True)

    def fork() -> float:
        name = f"fork{next(_numbers)}"
        seconds = timed(lambda: checked(source.post("/fork", name=name)))()
        checked(server.api.delete(f"/workspaces/{name}"))
        return seconds

    def copy() -> float:
        script = 'cp --reflink=never "$0" "$1" && sync "$1"'
        names = store_path(server, source), server.folder / f"copy{next(_numbers)}"
        return timed(lambda: subprocess.run(["sh", "-c", script, *names], check=True))()

    yield Row("fork 1 GiB / cp and sync of its file", *compare(fork, copy, rounds), target=2)
