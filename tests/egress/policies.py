"""Making and assigning policies through the API."""

import secrets

from tests.harness.server import checked


def mark():
    return "m" + secrets.token_hex(6)


def allow(host, **fields):
    return {"action": "allow", "host": host, **fields}


def deny(host, **fields):
    return {"action": "deny", "host": host, **fields}


def make_policy(server, *rules, **fields):
    body = {"name": mark(), "rules": rules, **fields}
    return checked(server.api.post("/egress-policies", json=body))["name"]


def edit_policy(server, name, /, **fields):
    return checked(server.api.patch(f"/egress-policies/{name}", json=fields))


def assign(workspace, policy, **others):
    checked(workspace.api.patch(workspace.url, json={"egress": {"default": policy, **others}}))


def egress_events(workspace, **filters):
    return workspace.events(action="egress.request", **filters)
