"""Searching without a container, beside GNU grep on disk with a warm cache."""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.speed.bench import Case, Plain
from benchmarks.speed.inputs import packed, sources
from benchmarks.timing import rested, timed
from tests.harness.server import Server, Workspace, checked

_QUERIES = (
    ("text", "-F", "raise RecursionError"),
    ("pattern", "-E", r"def \w+_failure\("),
    ("text in any case", "-iF", "raise recursionerror"),
)


def _by_api(workspace: Workspace, query: str, option: str) -> list[str]:
    options = {"regex": "E" in option, "ignore_case": "i" in option}
    found, page = [], checked(workspace.get("/fs/grep", query=query, limit=1000, **options))
    while True:
        found += [f"{m['path'].removeprefix('/workspace/')}:{m['line']}:" for m in page["results"]]
        if not page["next"]:
            return found
        page = checked(workspace.api.get(page["next"]))


def _lines(run: Callable[[], str]) -> list[str]:
    return [":".join(line.split(":")[:2]) + ":" for line in run().splitlines()]


def searches(server: Server, plain: Plain, scale: float) -> Iterator[Case]:
    workspace = server.workspace()
    plain.write("sources.tar", packed(sources(scale)))
    plain.sh("rm -rf run; mkdir run; tar -xf sources.tar -C run; sync")
    checked(workspace.upload(packed(sources(scale))))
    environment = {"LC_ALL": "C.UTF-8", "PATH": "/usr/bin:/bin"}
    for name, option, query in _QUERIES:
        run = partial(subprocess.check_output, cwd=plain.folder / "run", env=environment, text=True)
        gnu = partial(_lines, partial(run, ["grep", "-rn", option, query]))
        in_shell = partial(workspace.sh, f"grep -rn {option} '{query}'", backend="shell")
        for way, ours, target in (
            ("fs/grep", partial(_by_api, workspace, query, option), 1.5),
            ("grep -r in the shell", partial(_lines, in_shell), 5),
        ):
            if sorted(ours()) != sorted(gnu()):
                raise AssertionError(f"{way} and GNU grep disagree on: {query}")
            work = f"{way}, a {name} in 10,000 files / GNU grep"
            yield Case(work, rested(timed(ours), 0.2), timed(gnu), target)
