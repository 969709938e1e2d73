"""Pointing E2B's SDKs at a server, and calling its routes without them."""

from tests.harness.server import Api, Workspace, checked

USUAL_SCOPES = ("read", "write", "exec", "manage")


def key_of(server: Api, *scopes: str, **fields: object) -> str:
    asked = {"name": "e2b", "scopes": scopes or USUAL_SCOPES, **fields}
    return checked(server.api.post("/tokens", json=asked))["token"]


def environment(server: Api, key: str) -> dict[str, str]:
    root = f"{server.url}/e2b"
    return {"E2B_API_URL": root, "E2B_SANDBOX_URL": root, "E2B_API_KEY": key}


def client(server: Api, **headers: str):
    made = server.client(None)
    made.base_url = f"{server.url}/e2b"
    made.headers.update({name.replace("_", "-"): value for name, value in headers.items()})
    return made


def create(server: Api, key: str | None = None, **fields: object) -> dict:
    control = client(server, x_api_key=key or server.admin_token)
    return checked(control.post("/v2/sandboxes", json={"templateID": "base", **fields}))


def workspace_of(server: Api, sandbox_id: str) -> Workspace:
    name = sandbox_id[:16]
    return Workspace(server.api, name, checked(server.api.get(f"/workspaces/{name}"))["id"])
