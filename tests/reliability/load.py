"""Agents that keep working whatever happens to the server, and know what their files must be."""

import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from tests.archives import describe_tar
from tests.harness.waiting import eventually
from tests.replies import all_pages

HANG_SECONDS = 120
_FAILURES_IN_A_ROW = 12  # Kills may come that close together. More is a backend that stays broken.
_NAMES = 30  # Few, so that a long run rewrites its files and does not pile them up.


class Agent:
    def __init__(self, workspace, seed):
        self.workspace, self.files, self.turns = workspace, {}, 0
        self._chance = random.Random(seed)
        self._failures, self.spoilt = Counter(), 0
        self.steps = [self._write, self._container, self._shell]

    def ask(self, method, route, *, of=None, **fields):
        """Sends it again until it is answered."""

        def attempt():
            try:
                url = (of or self.workspace).url + route
                reply = self.workspace.api.request(method, url, timeout=HANG_SECONDS, **fields)
            except (httpx.NetworkError, httpx.RemoteProtocolError):
                return None
            assert reply.is_success or reply.status_code == 503, reply.text
            return reply if reply.is_success else None

        return eventually(attempt, HANG_SECONDS)

    def _write(self, name, _):
        data = self._chance.randbytes(self._chance.choice([0, 100, 20_000, 600_000]))
        self.ask("PUT", f"/files/{name}.bin", content=data)
        self.files[f"{name}.bin"] = data

    def note(self, kind, has_worked, evidence):
        self._failures[kind] = 0 if has_worked else self._failures[kind] + 1
        self.spoilt += not has_worked
        assert self._failures[kind] <= _FAILURES_IN_A_ROW, str(evidence)
        return has_worked

    def execute(self, kind, mark, source, **fields):
        request = {"id": mark, "source": source, "backend": "container", **fields}
        result = self.ask("POST", "/exec", json=request).json()
        assert result["status"] in ("completed", "lost", "failed"), str(result)
        self.note(kind, result["status"] == "completed", result)
        return result

    def _run(self, backend, name, mark, source):
        """Its two files are in one revision, or in none."""
        result = self.execute(backend, mark, source, backend=backend)
        assert result["committed"] == (result["status"] == "completed"), str(result)
        if result["committed"]:
            self.files |= dict.fromkeys((f"{name}.a", f"{name}.b"), f"{mark}\n".encode())

    def _container(self, name, mark):
        job = "sleep 1 >/dev/null 2>&1 &" * (self._chance.random() < 0.2)
        self._run("container", name, mark, f"echo {mark} >{name}.a; cp {name}.a {name}.b; {job}")

    def _shell(self, name, mark):
        self._run("shell", name, mark, f"echo {mark} | tee {name}.a >{name}.b")

    def check_files(self):
        found = describe_tar(self.ask("GET", "/archive").content)
        assert {name: fields[2] for name, fields in found.items()} == self.files

    def work(self, is_over):
        for turn in itertools.count(1):
            if is_over.wait(0.05):
                return
            step = self._chance.choice(self.steps)
            step(f"f{self._chance.randrange(_NAMES)}", f"e{turn}")
            if turn % 20 == 0:
                self.check_files()
            self.turns = turn


@contextmanager
def working(server, count, seed, more=()):
    """Gives the agents, and a function that waits until each has got further. `more` are kinds
    of agent to add to the plain ones."""
    kinds = [*[Agent] * count, *more]
    agents = [kind(server.workspace(), f"{seed} {number}") for number, kind in enumerate(kinds)]
    is_over = threading.Event()

    def all_get_on():
        for agent, run, before in [(a, r, a.turns) for a, r in zip(agents, runs, strict=True)]:
            eventually(lambda: run.done() or agent.turns > before + 1, HANG_SECONDS)  # noqa: B023
            if run.done():
                run.result()

    with ThreadPoolExecutor(len(agents)) as pool:
        runs = [pool.submit(agent.work, is_over) for agent in agents]
        try:
            yield agents, all_get_on
        finally:
            is_over.set()
    for agent, run in zip(agents, runs, strict=True):
        run.result()
        agent.check_files()
        for backend in ("container", "shell"):
            assert agent.workspace.sh("echo works", backend=backend) == "works\n"


def check_records(server, workspace):
    """Every revision that is kept has exactly one event."""
    events = all_pages(server.api, "/audit", workspace=workspace.name, limit=1000)
    made = [e["revision"] for e in events if e["revision"] and e["action"] != "exec.finish"]
    assert sorted(made) == list(range(1, workspace.show()["revision"] + 1))


def check_installation(server):
    for command in (["fsck"], ["audit", "verify"]):
        done = server.run(*command)
        assert done.returncode == 0, done
