"""`--rounds 500 --seed N` makes a long run of it."""

import json
import random
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.harness.server import has_ended
from tests.harness.waiting import eventually
from tests.reliability.load import check_installation, check_records, working
from tests.reliability.residents import RESIDENTS

pytestmark = pytest.mark.container

VICTIMS = {
    "web": "deskhand-web",
    "worker": "deskhand-worker",
    "computerd": "deskhand-computerd",
    "container": "",
    "redis": "redis-server",
    "FUSE server": "deskhand-fuse",
    "spare": "deskhand-spare",
    "fork server": "deskhand-forks",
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
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            if process.info["name"] == VICTIMS[victim][:15]:
                owner = process.parent() if victim == "FUSE server" else process
                paths = (Path(file.path) for file in owner.open_files()) if owner else ()
                found |= {process for path in paths if path.is_relative_to(server.data)}
    return sorted(found, key=lambda process: process.pid)


def control_groups(server):
    found = set()
    for pattern in ("*", "spares/*"):
        for record in server.data.glob(f"containers/{pattern}/cgroups.json"):
            with suppress(FileNotFoundError, ValueError):
                found.update(map(Path, json.loads(record.read_text())))
    return found


def held_by_the_kernel(server):
    loops = Path("/sys/block").glob("loop*/loop/backing_file")
    texts = []
    for path in (Path("/proc/mounts"), *loops):
        with suppress(OSError):
            texts += path.read_text().splitlines()
    return [line for line in texts if str(server.data) in line]


@pytest.mark.parametrize("setup", ["bubblewrap-fuse", "docker-fuse", "bubblewrap-copy-nobody"])
@pytest.mark.thorough("docker", "copy")
def test_kills_at_random_moments_lose_nothing_and_leave_nothing(make_server, setup, pytestconfig):
    seed, rounds = pytestconfig.getoption("--seed"), pytestconfig.getoption("--rounds")
    chance, seen, groups, kills = random.Random(seed), set(), set(), Counter()
    victims = [victim for victim in VICTIMS if "fuse" in setup or victim != "FUSE server"]
    with make_server(setup) as server:
        with working(server, 1, seed, RESIDENTS) as (agents, all_get_on):
            for number in range(max(rounds, len(victims))):
                if number % len(victims) == 0:
                    order = chance.sample(victims, len(victims))
                all_get_on()
                time.sleep(chance.random() * 0.3)  # The random moment.
                victim = order[number % len(victims)]
                found = eventually(partial(candidates, server, victim))
                seen |= {*found, *server.processes(), *containers_of(server)}
                groups |= control_groups(server)
                with suppress(psutil.NoSuchProcess):
                    chance.choice(found).kill()
                    kills[victim] += 1
            all_get_on()
        for agent in agents:
            agent.ask("DELETE", "/container")
            check_records(server, agent.workspace)
        print(dict(kills), "turns, and spoilt:", [(one.turns, one.spoilt) for one in agents])

        assert eventually(lambda: not server.leftovers())
        assert eventually(lambda: len(containers_of(server)) <= 1)  # One is the spare.
        check_installation(server)
        server.stop()
        assert eventually(lambda: all(map(has_ended, seen)))
        assert eventually(lambda: not held_by_the_kernel(server) + containers_of(server))
        assert [group for group in groups if group.exists()] == []
