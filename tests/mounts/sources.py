"""Sources as their owner sees them: from outside Deskhand."""

import secrets
from contextlib import contextmanager

from tests.harness.s3 import BUCKET
from tests.harness.server import checked
from tests.harness.waiting import eventually


def define(server, kind, location, **fields):
    fields |= {"name": f"s{secrets.token_hex(4)}", "kind": kind, "location": str(location)}
    return checked(server.api.post("/mount-sources", json=fields))["name"]


class Mounted:
    def __init__(self, workspace, source, path="up/m", **fields):
        self.workspace = workspace
        self.made = checked(workspace.post("/mounts", path=path, source=source, **fields))
        self.url = f"/mounts/{self.made['id']}"

    def show(self):
        return checked(self.workspace.get(self.url))

    def refresh(self):
        return self.workspace.post(f"{self.url}/refresh")

    def reaches(self, state):
        return eventually(lambda: (now := self.show())["state"] == state and now)


class _Storage:
    def __init__(self, server, files):
        self.server, self.prefix = server, f"data/{secrets.token_hex(4)}"
        self.name = define(server, "storage", self.prefix, writable=True)
        for name, data in files.items():
            self.put(name, data)

    def becomes(self, files):
        eventually(lambda: self.files() == files)


class Local(_Storage):
    @property
    def folder(self):
        return self.server.data / "storage" / self.prefix

    def put(self, name, data):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(data)

    def delete(self, name):
        (self.folder / name).unlink()

    def files(self):
        try:
            found = [path for path in self.folder.rglob("*") if path.is_file()]
            return {str(path.relative_to(self.folder)): path.read_bytes() for path in found}
        except (FileNotFoundError, NotADirectoryError):  # It is being written to.
            return self.files()

    @contextmanager
    def down(self):
        aside = self.folder.rename(self.folder.with_suffix(".aside"))
        try:
            yield
        finally:
            aside.rename(self.folder)


class Bucket(_Storage):
    def put(self, name, data):
        self._backend().put_object(BUCKET, f"{self.prefix}/{name}", data)

    def delete(self, name):
        self.server.s3.delete_object(Bucket=BUCKET, Key=f"{self.prefix}/{name}")

    def files(self):
        keys, start = self._backend().buckets[BUCKET].keys, f"{self.prefix}/"
        found = {name: keys.get(name) for name in list(dict.keys(keys)) if name.startswith(start)}
        return {name.removeprefix(start): key.value for name, key in found.items() if key}

    @staticmethod
    def _backend():
        """The server runs in this process, and a thousand requests would take seconds."""
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends

        return s3_backends[DEFAULT_ACCOUNT_ID]["aws"]

    @contextmanager
    def down(self):
        bucket = self._backend().buckets.pop(BUCKET)
        try:
            yield
        finally:
            self._backend().buckets[BUCKET] = bucket
