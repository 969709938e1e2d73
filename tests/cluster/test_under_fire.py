"""Clients write and run commands through any node, while each part fails in turn."""

import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.harness.cluster import frozen
from tests.harness.waiting import eventually
from tests.replies import all_pages

pytestmark = pytest.mark.cluster

HANG_SECONDS = 90


class Agent:
    """Sends each request again until it is answered, as a client behind a load balancer would."""

    def __init__(self, workspace, nodes, seed):
        self.workspace, self.nodes, self._chance = workspace, nodes, random.Random(seed)
        self.written, self.results, self.is_over = {}, {}, threading.Event()

    def ask(self, method, route, **fields):
        while True:
            try:
                api = self._chance.choice(self.nodes).api
                reply = api.request(
                    method, self.workspace.url + route, timeout=HANG_SECONDS, **fields
                )
            except httpx.TimeoutException:
                raise
            except httpx.TransportError:
                continue
            if reply.status_code != 503:
                return reply.raise_for_status().json()
            self.is_over.wait(0.2)

    def run(self):
        for turn in itertools.count():
            if self.is_over.wait(0.3):
                return
            data = self._chance.randbytes(self._chance.choice([10, 300_000]))
            self.ask("PUT", f"/files/f{turn}", content=data)
            self.written[f"f{turn}"] = data
            command = {
                "id": f"e{turn}",
                "backend": "shell",
                "source": f"sleep 0.3; echo e{turn} | tee -a log",
            }
            self.results[command["id"]] = self.ask("POST", "/exec", json=command)


def test_no_acknowledged_write_is_lost_and_no_command_runs_twice(cluster):
    parts, reachable = cluster.parts, list(cluster.nodes)
    agents = [Agent(cluster.nodes[0].workspace(), reachable, seed) for seed in range(3)]
    first = agents[0].workspace

    def all_get_on():
        before = [len(agent.results) for agent in agents]
        eventually(
            lambda: (
                any(run.done() and run.result() for run in runs)
                or all(len(a.results) > count + 1 for a, count in zip(agents, before, strict=True))
            ),
            HANG_SECONDS,
        )

    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(agent.run) for agent in agents]
        try:
            all_get_on()
            (victim := cluster.home_of(first)).kill()
            all_get_on()
            victim.start()
            cluster.wait_until_settled()

            reachable.remove(sleeper := cluster.home_of(first))
            with frozen(sleeper):
                eventually(lambda: cluster.home_of(first) is not sleeper, HANG_SECONDS)
            reachable.append(sleeper)
            all_get_on()

            parts.redis.stop()
            parts.redis.start()
            all_get_on()

            with parts.s3.frozen():
                eventually(
                    lambda: first.api.put(first.file_url("x"), content=b"").status_code == 503
                )
            all_get_on()

            parts.postgresql.stop()
            parts.postgresql.start()
            all_get_on()
        finally:
            for agent in agents:
                agent.is_over.set()
    for run in runs:
        run.result()

    for agent in agents:
        workspace = agent.workspace
        completed = [name for name, one in agent.results.items() if one["status"] == "completed"]
        revisions = all_pages(workspace.api, f"{workspace.url}/revisions")
        events = Counter(
            e["revision"]
            for e in workspace.events(outcome="allowed")
            if e["action"] != "exec.finish"
        )
        assert {name: workspace.read(name) for name in agent.written} == agent.written
        assert workspace.read("log").decode().split() == completed
        assert {one["status"] for one in agent.results.values()} <= {"completed", "lost"}
        assert {events[one["revision"]] for one in revisions if one["revision"]} == {1}
    for check in (("fsck", *(agent.workspace.name for agent in agents)), ("audit", "verify")):
        done = cluster.nodes[1].run(*check)
        assert done.returncode == 0, done.stdout + done.stderr
