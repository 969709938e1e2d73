"""Clients write and run commands through any node, while each part fails in turn."""

import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.harness.cluster import frozen
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import all_pages

pytestmark = pytest.mark.cluster

HANG_SECONDS = 90


class Agent:
    """Sends each request again until it is answered, as a client behind a load balancer would."""

    def __init__(self, workspace, nodes, witness, seed):
        self.witness = witness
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
                "source": f"curl -sf {self.witness}/{self.workspace.name}/e{turn} && sleep 0.3 && "
                f"echo e{turn} | tee -a log",
            }
            self.results[command["id"]] = self.ask("POST", "/exec", json=command)


@pytest.fixture
def witness(cluster):
    """Hears of every run, also of one whose files died with its node."""
    heard = Counter()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard[self.path] += 1
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rule = {"action": "allow", "host": "127.0.0.1", "ports": [server.server_port]}
        policy = {"name": "witness", "allow_networks": ["127.0.0.1"], "rules": [rule]}
        checked(cluster.nodes[0].api.post("/egress-policies", json=policy))
        yield f"http://127.0.0.1:{server.server_port}", heard
        server.shutdown()


def test_no_acknowledged_write_is_lost_and_no_command_runs_twice(cluster, witness):
    parts, reachable = cluster.parts, list(cluster.nodes)
    url, heard = witness
    made = (cluster.nodes[0].workspace(egress={"default": "witness"}) for _ in range(3))
    agents = [Agent(workspace, reachable, url, seed) for seed, workspace in enumerate(made)]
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
                # It moves on a request, and its agent may be waiting for the sleeper's answer.
                away = first.using(cluster.apart_from(sleeper).api)
                eventually(lambda: away.get("/revisions").is_success, HANG_SECONDS)
                assert cluster.home_of(first) is not sleeper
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

    assert set(heard.values()) == {1}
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
        assert workspace.read("log").decode().split() == completed != []
        assert {one["status"] for one in agent.results.values()} <= {"completed", "failed", "lost"}
        assert {events[one["revision"]] for one in revisions if one["revision"]} == {1}
    for check in (("fsck", *(agent.workspace.name for agent in agents)), ("audit", "verify")):
        done = cluster.nodes[1].run(*check)
        assert done.returncode == 0, done.stdout + done.stderr
