"""`deskhand serve` as a user runs it, and a thin client."""

import atexit
import os
import re
import secrets
import shutil
import sqlite3
import ssl
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote
from uuid import UUID

import httpx
import psutil

from tests.harness import postgresql
from tests.harness.waiting import eventually

DESKHAND = str(Path(sys.executable).with_name("deskhand"))
ALL_SCOPES = "read,write,exec,manage,audit,admin,operator"
# Servers speak plain HTTP, and each client would otherwise spend a while loading certificates.
_NO_ROOTS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Api(ABC):
    """What a test needs to call the API, whether a `Server` or an `Application` answers it."""

    url: str
    api: httpx.Client  # Its token has every scope.

    def __init__(self, transport: httpx.BaseTransport | None = None) -> None:
        self.admin_token = ""
        self._transport = transport
        self._clients: list[httpx.Client] = []

    @abstractmethod
    def token(self, scopes: str, *arguments: str) -> str:
        """Runs `deskhand token create`."""

    def client(self, token: str | None) -> httpx.Client:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers=headers,
            timeout=120,
            trust_env=False,
            transport=self._transport,
            verify=_NO_ROOTS,
        )
        self._clients.append(client)
        return client

    def client_with(self, *scopes: str, **fields: object) -> httpx.Client:
        made = self.api.post("/tokens", json={"name": "scoped", "scopes": scopes, **fields})
        return self.client(checked(made)["token"])

    def workspace(self, **fields: object) -> "Workspace":
        name = f"w{secrets.token_hex(6)}"
        made = checked(self.api.post("/workspaces", json={"name": name, **fields}))
        return Workspace(self.api, name, made["id"])

    def container_workspace(self, **fields: object) -> "Workspace":
        """One where `auto` can only mean the container."""
        return self.workspace(backends=["container"], **fields)


class Server(Api):
    """Keyword arguments are DESKHAND_ settings. Unless it `is_new`, its data folder starts as
    a copy of one that is migrated and has a token, which halves the time to start."""

    # Tests name a folder in memory here, so that no request waits for a disk. Benchmarks do not.
    scratch: str | None = None

    def __init__(
        self,
        environment: dict[str, str] | None = None,
        *,
        is_new: bool = False,
        is_on_disk: bool = False,
        **settings: object,
    ) -> None:
        super().__init__()
        self._is_new = is_new
        parent = None if is_on_disk else self.scratch
        self.folder = Path(tempfile.mkdtemp(prefix="deskhand-", dir=parent))
        self.data = self.folder / "data"
        self.command = [DESKHAND]
        self.environment = {
            **os.environ,
            "DESKHAND_NO_IMAGE_BUILD": "true",
            **(environment or {}),
            "DESKHAND_DATA_DIR": str(self.data),
            **{f"DESKHAND_{name.upper()}": str(value) for name, value in settings.items()},
        }
        self._has_own = any(
            name.endswith(("_KEY", "DATABASE_URL"))
            for name in self.environment.keys() - os.environ.keys()
        )
        if postgresql.everything_url and "DATABASE_URL" not in self.environment:
            self.environment["DATABASE_URL"] = postgresql.new_database(postgresql.everything_url)
        self.port = 0

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for client in self._clients:
            client.close()
        self.stop()
        subprocess.run(["chmod", "-R", "u+rwX", self.folder], check=False)
        shutil.rmtree(self.folder)

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    @property
    def admin_password(self) -> str:
        return str(re.findall(r"Password: +(\S+)", self.first_log)[0])

    def _prepare(self) -> None:
        if self._is_new or self._has_own or self.data.exists():
            return
        model, self.admin_token = _prepared()
        shutil.copytree(model.data, self.data)
        if (owner := self.folder.stat()).st_uid != os.geteuid():
            subprocess.run(["chown", "-R", f"{owner.st_uid}:{owner.st_gid}", self.data], check=True)
        if url := model.environment.get("DATABASE_URL"):
            copy = postgresql.new_database(postgresql.everything_url, like=url)
            self.environment["DATABASE_URL"] = copy

    def sql(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        """On its control database, with `?` for each value."""
        if url := self.environment.get("DATABASE_URL"):
            return postgresql.query(url, statement.replace("?", "%s"), *values)
        with closing(sqlite3.connect(self.data / "control.sqlite3", timeout=30)) as db, db:
            db.execute("PRAGMA wal_autocheckpoint=0")
            return db.execute(statement, values).fetchall()

    def start(self, *arguments: str) -> None:
        self._prepare()
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [*self.command, "serve", "--port", str(self.port), *arguments],
                env=self.environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                stdin=subprocess.DEVNULL,
            )
        eventually(lambda: self.process.poll() is not None or "is ready at" in self.log, 120)
        ready = re.search(r"is ready at (http://\S+:(\d+))", self.log)
        if ready is None:
            raise RuntimeError(f"The server did not start:\n{self.log}")
        self.url, self.port = ready[1], int(ready[2])
        if not self._clients:
            self.first_log = self.log
            self.admin_token = self.admin_token or self.token(ALL_SCOPES)
            self.api = self.client(self.admin_token)

    def stop(self) -> None:
        if hasattr(self, "process"):
            self.process.terminate()
            self.process.wait(120)

    def processes(self, word: str = "") -> list[psutil.Process]:
        """The server's own processes that are named `word`, or have it in their command line."""
        top = psutil.Process(self.process.pid)
        found = []
        for process in (top, *top.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                # Linux keeps 15 characters of a name.
                if word[:15] == process.name() or word in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def computerd_of(self, workspace: "Workspace") -> psutil.Process:
        lock = self.data / "containers" / f"{UUID(workspace.id).hex}-container.lock"
        daemons = self.processes("deskhand-computerd")
        return next(one for one in daemons if str(lock) in _open_files(one))

    def leftovers(self) -> list[Path]:
        """Lists what containers have in the data folder, apart from spares and kept copies."""
        found = self.data.glob("containers/*")
        return [path for path in found if path.name not in ("spares", "copies")]

    def kill(self, word: str = "") -> None:
        """SIGKILL, with no chance for one process to notice another's death first."""
        victims = self.processes(word)
        if not victims:
            raise LookupError(f"No process of the server matches {word!r}.")
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in victims:
                with suppress(psutil.NoSuchProcess):
                    action(process)
        if not word:
            self.process.wait()
        eventually(lambda: all(map(has_ended, victims)))

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.command, *arguments],
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )

    def token(self, scopes: str, *arguments: str) -> str:
        done = self.run("token", "create", "--name", "test", "--scopes", scopes, *arguments)
        done.check_returncode()
        return done.stdout.strip()


@cache
def _prepared() -> tuple[Server, str]:
    model = Server()
    atexit.register(shutil.rmtree, model.folder)
    return model, model.token(ALL_SCOPES)


def _open_files(process: psutil.Process) -> list[str]:
    with suppress(psutil.NoSuchProcess):
        return [file.path for file in process.open_files()]
    return []


def has_ended(process: psutil.Process) -> bool:
    try:
        if not process.is_running():
            return True
        # Its sockets and locks last until its other threads have gone too.
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return True


def checked(response: httpx.Response) -> Any:
    if response.is_error:
        raise AssertionError(f"{response.status_code}: {response.text}")
    return response.json() if response.content else None


class Workspace:
    def __init__(self, api: httpx.Client, name: str, workspace_id: str) -> None:
        self.api = api
        self.name = name
        self.id = workspace_id
        self.url = f"/workspaces/{name}"

    def using(self, api: httpx.Client) -> "Workspace":
        return Workspace(api, self.name, self.id)

    def file_url(self, path: str | bytes) -> str:
        return f"{self.url}/files/{quote(path)}"

    def get(self, route: str = "", **params: Any) -> httpx.Response:
        return self.api.get(self.url + route, params=params)

    def post(self, route: str, **body: Any) -> httpx.Response:
        return self.api.post(self.url + route, json=body)

    def delete(self, route: str = "", **params: Any) -> httpx.Response:
        return self.api.delete(self.url + route, params=params)

    def write(self, path: str | bytes, content: Any, **params: Any) -> Any:
        return checked(self.api.put(self.file_url(path), content=content, params=params))

    def read(self, path: str | bytes, **params: Any) -> bytes | None:
        response = self.api.get(self.file_url(path), params=params)
        return None if response.status_code == 404 else response.raise_for_status().content

    def upload(self, archive: Any, **params: Any) -> httpx.Response:
        return self.api.put(f"{self.url}/archive", content=archive, params=params)

    def paths(self, **params: Any) -> list[str]:
        found = checked(self.get("/fs/find", limit=10_000, **params))["results"]
        return [entry["path"].removeprefix("/workspace/") for entry in found]

    def show(self) -> Any:
        return checked(self.get())

    def exec(self, source: str, **fields: Any) -> Any:
        return checked(self.post("/exec", source=source, **fields))

    def sh(self, source: str, **fields: Any) -> str:
        """The output of a command that must succeed."""
        result = self.exec(source, **fields)
        if result["status"] != "completed":
            raise AssertionError(result)
        return str(result["stdout"])

    def begin(self, source: str, **fields: Any) -> str:
        """Starts a command, and returns its id once it has printed something."""
        name: str = self.exec(source, wait=False, **fields)["id"]
        eventually(lambda: (now := self.execution(name))["stdout"] or now["finished_at"])
        return name

    def execution(self, name: str) -> Any:
        return checked(self.get(f"/executions/{name}"))

    def outcome(self, name: str) -> Any:
        return eventually(lambda: (now := self.execution(name))["finished_at"] and now)

    def events(self, **filters: Any) -> list[Any]:
        """Audit events, oldest first."""
        params = {"workspace": self.name, "limit": 1000, **filters}
        return list(reversed(checked(self.api.get("/audit", params=params))["results"]))
