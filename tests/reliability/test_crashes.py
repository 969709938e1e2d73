"""`--rounds 500 --seed N` makes a long run of it."""

import random
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.harness.server import has_ended
from tests.harness.waiting import eventually
from tests.reliability.load import check_installation, check_records, working

pytestmark = pytest.mark.container

VICTIMS = {
    "web": "deskhand-web",
    "worker": "deskhand-worker",
    "computerd": "deskhand-computerd",
    "container": "",
    "redis": "redis-server",
    "FUSE server": "deskhand-fuse",
}


def containers_of(server):
    """Docker's are no children of the server, so they are known by what they have mounted."""
    found = []
    for process in psutil.process_iter(["name"]):
        with suppress(OSError):
            mounts = Path(f"/proc/{process.pid}/mountinfo")
            if process.info["name"] == "deskhand-agent" and str(server.data) in mounts.read_text():
                found.append(process)
    return found


def candidates(server, victim):
    """A computerd outlives the worker that started it, so it is known by its open files."""
    if victim == "container":
        return containers_of(server)
    found = set(server.processes(VICTIMS[victim]))
    for process in psutil.process_iter(["cmdline"]):
        with suppress(psutil.Error):
            if VICTIMS[victim] in (process.info["cmdline"] or ()):
                paths = (Path(file.path) for file in process.open_files())
                found |= {process for path in paths if path.is_relative_to(server.data)}
    return sorted(found, key=lambda process: process.pid)


def held_by_the_kernel(server):
    loops = Path("/sys/block").glob("loop*/loop/backing_file")
    texts = []
    for path in (Path("/proc/mounts"), *loops):
        with suppress(OSError):
            texts += path.read_text().splitlines()
    return [line for line in texts if str(server.data) in line]


@pytest.mark.parametrize("setup", ["bubblewrap-fuse", "docker-fuse"])
@pytest.mark.thorough("docker")
def test_kills_at_random_moments_lose_nothing_and_leave_nothing(make_server, setup, pytestconfig):
    seed, rounds = pytestconfig.getoption("--seed"), pytestconfig.getoption("--rounds")
    chance, seen, kills = random.Random(seed), set(), Counter()
    with make_server(setup) as server:
        with working(server, 3, seed) as (agents, all_get_on):
            for number in range(rounds):
                if number % len(VICTIMS) == 0:
                    order = chance.sample(list(VICTIMS), len(VICTIMS))
                all_get_on()
                time.sleep(chance.random() * 0.3)  # The random moment.
                victim = order[number % len(VICTIMS)]
                found = eventually(lambda: candidates(server, victim))  # noqa: B023
                seen |= {*found, *server.processes(), *containers_of(server)}
                with suppress(psutil.NoSuchProcess):
                    chance.choice(found).kill()
                    kills[victim] += 1
            all_get_on()
        for agent in agents:
            check_records(server, agent.workspace)
            agent.ask("DELETE", "/container")
        print(dict(kills), "turns, and spoilt:", [(one.turns, one.spoilt) for one in agents])

        assert eventually(lambda: not list(server.data.glob("containers/*")))
        assert eventually(lambda: not held_by_the_kernel(server) + containers_of(server))
        check_installation(server)
        server.stop()
        assert eventually(lambda: all(map(has_ended, seen)))
