"""Only with `--soak MINUTES`."""

import statistics
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.reliability.load import check_installation, check_records, working
from tests.reliability.residents import RESIDENTS

pytestmark = [pytest.mark.container, pytest.mark.soak]

MIB = 1 << 20
KINDS = (
    "deskhand-web",
    "deskhand-worker",
    "deskhand-gateway",
    "deskhand-computerd",
    "deskhand-fuse",
    "deskhand-forks",
    "redis-server",
)
# What may come and go without being a leak.
SLACK = {"MiB": 8, "descriptors": 12, "processes": 0}
CONTAINERS = "deskhand-computerd", "processes"


def sample(server):
    found = Counter()
    for kind in KINDS:
        for process in server.processes(kind):
            with suppress(psutil.NoSuchProcess):
                found[kind, "MiB"] += process.memory_info().rss / MIB
                found[kind, "descriptors"] += process.num_fds()
                found[kind, "processes"] += 1
    for name, pattern in (("control WAL", "*-wal"), ("stores' WAL", "workspaces/*/*-wal")):
        for path in server.data.glob(pattern):
            with suppress(FileNotFoundError):
                found[name, "MiB"] += path.stat().st_size / MIB
    return found


def test_memory_descriptors_and_logs_stay_flat(make_server, pytestconfig):
    seconds, samples = 60 * pytestconfig.getoption("--soak"), []
    retention = {"keep_history_seconds": seconds / 20, "collect_seconds": seconds / 20}
    with make_server("bubblewrap-fuse", **retention) as server:
        with working(server, 2, pytestconfig.getoption("--seed"), RESIDENTS) as (
            agents,
            all_get_on,
        ):
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                all_get_on()
                agents[0].workspace.exec("export default 1", backend="javascript")
                agents[1].workspace.exec("curl http://denied.invalid", backend="shell")
                samples.append(sample(server))
                time.sleep(seconds / 400)
        for agent in agents:
            agent.ask("DELETE", "/container")
            check_records(server, agent.workspace)
        check_installation(server)
        assert [agent.spoilt for agent in agents] == [0] * len(agents)

    # One agent keeps stopping its container, and sums compare only if they cover the same ones.
    assert max(one[CONTAINERS] for one in samples) <= len(agents) + 1
    samples = [one for one in samples if one[CONTAINERS] == len(agents)]
    assert len(samples) >= 4, "Give it more minutes."
    # The first quarter fills the caches.
    quarter, grown = len(samples) // 4, []
    print("turns:", sum(agent.turns for agent in agents), "samples:", len(samples))
    for key in samples[-1]:
        medians = [
            statistics.median(one[key] for one in samples[at * quarter : (at + 1) * quarter])
            for at in range(4)
        ]
        print(*key, *(f"{median:.0f}" for median in medians))
        grown += [key] * (medians[3] > 1.1 * medians[1] + SLACK[key[1]])
    assert grown == []
