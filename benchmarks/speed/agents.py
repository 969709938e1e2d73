"""Many agents at once, each with a token and a workspace of its own."""

import itertools
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.speed.bench import Case, Plain
from tests.harness.server import Server, Workspace, checked

_TURNS = 100  # The agents share this many turns, of eight calls each.


def _turn(workspace: Workspace, number: int) -> None:
    """Any error, and any wrong answer, ends the benchmark."""
    name, text = f"src/{number % 20}.txt", os.urandom(1000).hex()
    workspace.write(name, text)
    found = [
        workspace.read(name) == text.encode(),
        checked(workspace.get("/fs/stat", path=name))["size"] == len(text),
        name in workspace.paths(),
        checked(workspace.get("/fs/grep", query=text[:20]))["results"],
        workspace.sh(f"wc -c < {name} | tee size", backend="shell") == "2000\n",
        workspace.read("size") == b"2000\n",
        workspace.exec("export default () => 42", backend="javascript")["value"] == 42,
    ]
    if not all(found):
        raise AssertionError(found)


def _seconds_a_turn(agents: list[Workspace]) -> float:
    numbers = itertools.count()

    def work(workspace: Workspace) -> None:
        while (number := next(numbers)) < _TURNS:
            _turn(workspace, number)

    started = time.perf_counter()
    with ThreadPoolExecutor(len(agents)) as pool:
        list(pool.map(work, agents))
    return (time.perf_counter() - started) / _TURNS


def crowd(server: Server, _: Plain, scale: float) -> Iterator[Case]:
    agents = [
        server.workspace().using(server.client_with("read", "write", "exec"))
        for _ in range(round(50 * scale))
    ]
    ours, baseline = partial(_seconds_a_turn, agents), partial(_seconds_a_turn, agents[:1])
    yield Case("time for a turn, 50 agents at once / one agent", ours, baseline, 1)
