"""What a container costs to start and to keep, and what an ordinary user gets."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import psutil

from benchmarks.speed.bench import Case, Plain
from benchmarks.speed.hosts import RELEASE, Hosts
from benchmarks.speed.inputs import MIB, packed
from benchmarks.timing import rested, timed
from tests.harness.server import Server, Workspace, checked

_APART_SECONDS = 2
_SETTLE_SECONDS = 5  # This covers the look at the system files that follows a command.


def _started(server: Server) -> Workspace:
    (workspace := server.container_workspace()).sh("true")
    return workspace


def first_command(hosts: Hosts, plain: Plain, scale: float) -> Iterator[Case]:
    """The size is the number of containers that run already."""
    baseline = rested(timed(partial(plain.run, "true")), _APART_SECONDS)

    def trial(server: Server) -> float:
        made: list[Workspace] = []
        seconds = rested(timed(lambda: made.append(_started(server))), _APART_SECONDS)()
        checked(made[0].delete())
        return seconds

    for runtime in ("bubblewrap", "docker"):
        with hosts.on(runtime) as server:
            for _ in range(round(2 * scale)):
                _started(server)
            work = f"new workspace and command, {runtime} / docker exec true"
            yield Case(work, partial(trial, server), baseline, 1, trials=3)


def _busy_seconds() -> float:
    """It counts the whole machine, so that no process and no work of the kernel is left out."""
    spent = psutil.cpu_times()
    return float(spent.user + spent.nice + spent.system + spent.irq + spent.softirq)


def _cpu_for_each(count: int, server: Server) -> float:
    before, own = _busy_seconds(), time.process_time()
    with ThreadPoolExecutor(count) as pool:
        made = list(pool.map(_started, [server] * count))
    time.sleep(0.5)  # The next spare counts too.
    spent = _busy_seconds() - before - (time.process_time() - own)
    for workspace in made:
        checked(workspace.delete())
    return spent / count


def _beside_release(
    hosts: Hosts, work: str, trial: Callable[[Server], float], target: float, unit: str
) -> Iterator[Case]:
    with hosts.on("bubblewrap") as ours, hosts.of_release() as release:
        trials = partial(trial, ours), partial(trial, release)
        yield Case(f"{work} / at {RELEASE}", *trials, target, trials=0.6, unit=unit)


def many_at_once(hosts: Hosts, _: Plain, scale: float) -> Iterator[Case]:
    trial = partial(_cpu_for_each, round(50 * scale))
    return _beside_release(hosts, "CPU for each of 50 starts at once", trial, 0.3, "ms")


def _settled_mib(server: Server) -> float:
    """Sums all of its processes, and divides each page among those that share it."""
    time.sleep(_SETTLE_SECONDS)
    total = 0
    for process in server.processes():
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / MIB


def memory(hosts: Hosts, _: Plain, scale: float) -> Iterator[Case]:
    """Only one server runs at a time, or the two would share the pages of their libraries."""

    def at_rest(new_server: Callable[[], Server]) -> float:
        with new_server() as server:
            for _ in range(round(10 * scale)):
                workspace = server.workspace()
                workspace.write("f", os.urandom(1000))
                workspace.sh("wc -c f", backend="shell")
                workspace.sh("export default () => 1", backend="javascript")
                workspace.sh("wc -c f", backend="container")
                checked(workspace.delete("/container"))
            return _settled_mib(server)

    def idle(new_server: Callable[[], Server]) -> float:
        with new_server() as server:
            _started(server)
            before, count = _settled_mib(server), round(10 * scale)
            for _ in range(count):
                _started(server)
            return (_settled_mib(server) - before) / count

    ours = partial(hosts.on, "bubblewrap")
    for name, trial, target in (
        ("an idle container", idle, 0.6),
        ("the server at rest", at_rest, 0.8),
    ):
        trials = partial(trial, ours), partial(trial, hosts.of_release)
        yield Case(f"memory of {name} / at {RELEASE}", *trials, target, trials=0.2, unit="MiB")


def ordinary_user(hosts: Hosts, _: Plain, scale: float) -> Iterator[Case]:
    def after_a_stop(workspace: Workspace) -> float:
        checked(workspace.post("/container/stop"))  # It stops just as an idle one does.
        return rested(timed(partial(workspace.sh, "true")), _APART_SECONDS)()

    with hosts.of_ordinary_user() as server:
        full, empty = server.container_workspace(), server.container_workspace()
        files = ((f"d{n // 100}/f{n}", b"%d" % n) for n in range(round(50_000 * scale)))
        checked(full.upload(packed(files)))
        for name, source, target in (
            ("no-op", "true", 1.5),
            ("one write", "date +%N > stamp", None),
            ("one removal", "touch gone; rm gone", None),
        ):
            ours, baseline = (timed(partial(one.sh, source)) for one in (full, empty))
            work = f"as a user, {name} on 50,000 files / empty"
            yield Case(work, ours, baseline, target, trials=10 if target else 2)
        trials = partial(after_a_stop, full), partial(after_a_stop, empty)
        yield Case("as a user, first command on 50,000 files / empty", *trials, 3)
