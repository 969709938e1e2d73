"""The isolates, over HTTP, beside `docker exec` and beside GNU grep on plain disk."""

import io
import itertools
import statistics
import subprocess
import sysconfig
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.container import Plain
from benchmarks.timing import Row, Trial, compare, rested, timed
from tests.harness.server import Server, checked

_NO_OPS = (
    ("shell", "true", 0.3),
    ("auto", "true", 0.3),
    ("javascript", "export default () => 1", 0.4),
)
_PAUSE_SECONDS = 0.2
_RUN_LENGTH = 30
_SOURCE_FILES = 2000
_SEARCHES = ("grep -rn 'raise NotImplementedError' .", r"grep -rnE 'def \w+_(error|failure)\(' .")


def _source_tree() -> bytes:
    """The first Python files of the installed packages, in name order."""
    top, packed = Path(sysconfig.get_path("purelib")), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path in itertools.islice(sorted(top.rglob("*.py")), _SOURCE_FILES):
            archive.add(path, str(path.relative_to(top)))
    return packed.getvalue()


def _mean_of_a_run(trial: Trial) -> Trial:
    """A mean, since calls that find a spare alternate with calls that wait for one."""
    return lambda: statistics.mean(trial() for _ in range(_RUN_LENGTH))


def rows(server: Server, plain: Plain, rounds: int) -> Iterator[Row]:
    workspace, docker_exec = server.workspace(), timed(lambda: plain.run("true"))
    for backend, source, target in _NO_OPS:
        ours = timed(partial(workspace.sh, source, backend=backend))
        apart = compare(
            rested(ours, _PAUSE_SECONDS), rested(docker_exec, _PAUSE_SECONDS), 10 * rounds
        )
        yield Row(f"{backend} no-op, 200 ms apart / docker exec", *apart, target=target)
        in_a_row = compare(_mean_of_a_run(ours), _mean_of_a_run(docker_exec), rounds)
        yield Row(f"{backend} no-op, back to back / docker exec", *in_a_row)

    tree, disk = _source_tree(), server.folder / "sources"
    checked(workspace.upload(tree))
    disk.mkdir()
    subprocess.run(["tar", "-xf", "-", "-C", disk], input=tree, check=True)
    for name, search in zip(("text", "pattern"), _SEARCHES, strict=True):
        environment = {"LC_ALL": "C.UTF-8", "PATH": "/usr/bin:/bin"}
        gnu = partial(
            subprocess.check_output, search, shell=True, cwd=disk, env=environment, text=True
        )
        shell = partial(workspace.sh, search, backend="shell")
        if sorted(shell().splitlines()) != sorted(gnu().splitlines()):
            raise AssertionError(f"The shell and GNU grep disagree on: {search}")
        times = compare(rested(timed(shell), _PAUSE_SECONDS), timed(gnu), 2 * rounds)
        yield Row(f"grep -r for a {name}, 2,000 files / GNU grep", *times)
