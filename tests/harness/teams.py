"""A new team on a running server. Its rows are written directly, since a command takes a second."""

import hashlib
import json
import secrets
import uuid
from datetime import UTC, datetime, timedelta

from tests.harness.server import ALL_SCOPES, Workspace, checked
from tests.harness.waiting import eventually


def ago(seconds):
    return str(datetime.now(UTC).replace(tzinfo=None) - timedelta(seconds=seconds))


def insert(server, table, **row):
    marks = ", ".join("?" * len(row))
    server.sql(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", *row.values())


class Team:
    def __init__(self, server, **limits):
        self.server, self.id = server, uuid.uuid4().hex
        insert(server, "workspaces_team", id=self.id, name=self.id, created_at=ago(0), **limits)
        self.api = self.client(ALL_SCOPES)

    def client(self, scopes):
        secret = secrets.token_hex()
        row = {"name": "t", "prefix": "", "policies": "[]", "created_at": ago(0)}
        row |= {"digest": hashlib.sha256(secret.encode()).hexdigest(), "team_id": self.id}
        insert(self.server, "workspaces_token", scopes=json.dumps(scopes.split(",")), **row)
        return self.server.client(secret)

    def workspace(self, **fields):
        name = f"w{secrets.token_hex(6)}"
        made = checked(self.api.post("/workspaces", json={"name": name, **fields}))
        return Workspace(self.api, name, made["id"])

    def container_workspace(self):
        return self.workspace(backends=["container"])

    def uses(self, name):
        return checked(self.api.get("/team"))["usage"][name]

    def details(self, action):
        query = "SELECT detail FROM audit_event WHERE team_id = ? AND action = ? ORDER BY seq"
        return [json.loads(detail) for (detail,) in self.server.sql(query, self.id, action)]


def is_running(workspace):
    return checked(workspace.get("/container"))["state"] == "running"


def accepted(workspace, source):
    """The result, once there is room."""
    return eventually(lambda: (r := workspace.post("/exec", source=source)).is_success and r).json()
