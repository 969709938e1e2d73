"""What a command costs before it does anything."""

import itertools
import os
from collections.abc import Iterator
from functools import partial

from benchmarks.speed.bench import Case, Plain
from benchmarks.speed.inputs import MIB, packed
from benchmarks.timing import rested, timed
from tests.harness.server import Server, Workspace, checked

_PAUSE_SECONDS = 0.2
_NO_OPS = (
    ("container", "true", 0.2),
    ("shell", "true", 0.2),
    ("javascript", "export default () => 1", 0.2),
)
_WRITE_MANY = """python3 -c '
import os
for n in range({count}):
    os.makedirs(f"d{{n // 100}}", exist_ok=True)
    open(f"d{{n // 100}}/f{{n}}", "w").write(str(n))'"""


def no_ops(server: Server, plain: Plain, scale: float) -> Iterator[Case]:
    """The size is the number of files in the workspace."""
    workspace = server.workspace()
    checked(
        workspace.upload(packed((f"d{n // 100}/f{n}", b"") for n in range(round(1000 * scale))))
    )
    baseline = rested(timed(partial(plain.run, "true")), _PAUSE_SECONDS)
    for backend, source, target in _NO_OPS:
        ours = rested(timed(partial(workspace.sh, source, backend=backend)), _PAUSE_SECONDS)
        yield Case(f"no-op, {backend} / docker exec true", ours, baseline, target, trials=10)
    dry, usual = (
        rested(
            timed(partial(workspace.sh, "true", backend="container", commit=commit)), _PAUSE_SECONDS
        )
        for commit in ("never", "always")
    )
    yield Case("dry run of a no-op / a no-op", dry, usual, 2, trials=10)


def after_much_work(server: Server, _: Plain, scale: float) -> Iterator[Case]:
    full, empty = server.container_workspace(), server.container_workspace()
    full.sh(_WRITE_MANY.format(count=round(100_000 * scale)))
    for name, source, target in (
        ("no-op after 100,000 files / empty", "true", 1.3),
        ("one write after 100,000 files / empty", "date +%N > stamp", None),
        ("no-op after 100,000 files, beside a job / empty", "true", 1.3),
    ):
        for workspace in (full, empty) if "job" in name else ():
            workspace.sh("sleep 1d >/dev/null 2>&1 &")
        ours, baseline = (timed(partial(one.sh, source)) for one in (full, empty))
        yield Case(name, ours, baseline, target, trials=10)


def first(server: Server, _: Plain, scale: float) -> Iterator[Case]:
    full, empty = server.container_workspace(), server.container_workspace()
    small = ((f"d{n // 100}/f{n}", b"%d" % n) for n in range(round(100_000 * scale)))
    large = ((f"large/{n}", os.urandom(MIB)) for n in range(round(1024 * scale)))
    checked(full.upload(packed(itertools.chain(small, large))))

    def cold(workspace: Workspace) -> float:
        checked(workspace.delete("/container"))
        return timed(partial(workspace.sh, "true"))()

    trials = partial(cold, full), partial(cold, empty)
    yield Case("first exec on 100,000 files and 1 GiB / empty", *trials, 1.5)
