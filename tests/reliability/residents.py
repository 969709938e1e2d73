"""Agents that live in their containers, each with what a crash must not do to its kind of work."""

from collections import defaultdict
from contextlib import suppress

import httpx
from websockets.exceptions import WebSocketException

from tests import bank
from tests.archives import describe_tar, member, tar_of
from tests.harness.live import TTY, attached, preview
from tests.harness.server import Workspace, checked
from tests.harness.waiting import eventually
from tests.reliability.load import HANG_SECONDS, Agent


class _Resident(Agent):
    def execution(self, name):
        return self.ask("GET", f"/executions/{name}").json()

    def begin(self, mark, source, **fields):
        self.ask("POST", "/exec", json={"id": mark, "source": source, "background": True, **fields})
        return mark

    def keep_running(self, name, mark, source, **fields):
        """Returns the background execution `name`, or a new one if that has ended."""
        if name and not self.execution(name)["finished_at"]:
            return name
        return self.begin(mark, source, **fields)


class Typist(_Resident):
    """Uses terminals, a kernel and a preview. Work that was cut short may be there or not."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.steps = [self._terminal, self._cell, self._preview]
        self._possible = defaultdict(lambda: {None})
        self._server, self._visitor = None, preview(self.workspace, 8000, expires_in=86_400)[1]

    def _wrote(self, name, mark, is_acknowledged):
        data = f"{mark}\n".encode()
        self._possible[name] = {data} if is_acknowledged else self._possible[name] | {data, b""}

    def _terminal(self, name, mark):
        self.begin(mark, "exec bash --norc", tty=TTY)
        try:
            with attached(self.workspace, mark) as viewer:
                viewer.type(f"echo {mark} >{name}.typed; exit\r")
                viewer.exit()
        except TimeoutError:
            raise
        except (OSError, WebSocketException):
            self.ask("POST", f"/executions/{mark}/kill", json={"signal": "SIGKILL"})
        ended = eventually(
            lambda: (now := self.execution(mark))["finished_at"] and now, HANG_SECONDS
        )
        self._wrote(f"{name}.typed", mark, self.note("terminal", ended["exit_code"] == 0, ended))

    def _cell(self, name, mark):
        source = f"with open('{name}.cell', 'w') as file: print('{mark}', file=file)"
        result = self.execute("cell", mark, source, kernel="python")
        self._wrote(f"{name}.cell", mark, result["status"] == "completed")

    def _preview(self, name, mark):
        """A page is never older than the last write."""
        self._server = self.keep_running(self._server, mark, "exec python3 -m http.server")
        self.ask("PUT", f"/files/{name}.page", content=f"{mark}\n")
        self._wrote(f"{name}.page", mark, True)

        def visit():
            with suppress(httpx.NetworkError, httpx.RemoteProtocolError):
                if (reply := self._visitor.get(f"/{name}.page")).status_code < 500:
                    return reply
            return self.execution(self._server)["finished_at"]

        reply = eventually(visit, HANG_SECONDS)
        # Where its files have stopped being served, it answers 404 until the container ends.
        if self.note("preview", getattr(reply, "status_code", 0) == 200, reply):
            assert reply.text == f"{mark}\n"

    def check_files(self):
        found = describe_tar(self.ask("GET", "/archive").content)
        for name in found.keys() | self._possible.keys():
            assert (found[name][2] if name in found else None) in self._possible[name], name


class Banker(_Resident):
    """Its job writes a database. Each revision is sound, and none goes back."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.steps = [self._sync, self._look, self._look]
        self._job, self._count = None, 0
        self._mode = self._chance.choice(["delete", "wal"])
        bank.start(self.workspace, self._mode, 1)
        checked(self.workspace.post("/container/stop"))

    def _look(self, _, mark):
        source = f'exec python3 -c "$S" {self._mode} 1 20'
        self._job = self.keep_running(self._job, mark, source, env={"S": bank.JOB})
        self.check_files()

    def _sync(self, name, mark):
        self.ask("POST", "/container/sync")
        self._look(name, mark)

    def check_files(self):
        count = bank.transactions_in(self.ask("GET", "/archive").content)
        assert count >= self._count
        self._count = count


class Merger(Agent):
    """Writes in a fork, and merges that into a workspace in which commands run."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.steps = [self._merge, self._merge, self._container]
        made = checked(self.workspace.post("/fork", name=f"{self.workspace.name}-fork"))
        self._fork = Workspace(self.workspace.api, made["name"], made["id"])

    def _merge(self, name, mark):
        files = {f"{name}.{end}": f"{mark}\n".encode() for end in ("one", "two")}
        for path, data in files.items():
            self.ask("PUT", f"/files/{path}", of=self._fork, content=data)
        self.ask("POST", "/merge", json={"source": self._fork.name})
        self.files |= files


class Installer(Agent):
    """Changes its system files, and stops. What a new container has seen is never lost, and no
    loss goes untold. It has enough files for copy mode to keep them between containers."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.steps = [self._install, self._install, self._container]
        many = {f"many{number}": b"%d" % number for number in range(400)}
        checked(self.workspace.upload(tar_of(*(member(*one) for one in many.items()))))
        self.files |= many
        self._possible, self._latest = [""], ""

    def execute(self, *arguments, **fields):
        result = super().execute(*arguments, **fields)
        # A loss is told once, perhaps to a command that is itself lost.
        if result["status"] != "completed" or "system_files" in str(result["restarted"]):
            self._latest = None
        return result

    def _install(self, _, mark):
        source = f"cat /opt/mark; echo -n {mark} >/opt/new; mv /opt/new /opt/mark"
        result = self.execute("install", mark, source)
        if result["status"] == "completed":
            found = result["stdout"]
            assert found in self._possible, result
            assert self._latest in (None, found), result
            if result["restarted"]:
                del self._possible[: self._possible.index(found)]
            self._latest = mark
        self._possible.append(mark)
        if self._chance.random() < 0.5:
            self.ask("POST", "/container/stop")


RESIDENTS = (Typist, Banker, Merger, Installer)
