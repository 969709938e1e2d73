"""Walks the URL table itself, so that a new route cannot be left without its gate."""

import re
from functools import cache

import pytest
from django.urls import URLResolver, get_resolver

from tests.harness.server import checked
from tests.replies import message, refusal
from workspaces.api.endpoint import Endpoint
from workspaces.models import Scope

PUBLIC = {"schema", "docs"}
# What the contract asks for, written out apart from the code's own declarations.
SCOPES = {
    r"\w+ (.*/)?tools(/.*)?": [{"read", "exec", "write"}],
    r"(GET|HEAD) mount-sources.*": [{"manage", "operator"}],
    r"\w+ mount-sources.*": [{"operator"}],
    r"(GET|HEAD) .*/mounts.*": [{"read", "exec", "manage"}],
    r"\w+ .*/mounts.*": [{"manage"}],
    r"(GET|HEAD) (workspaces(/{workspace})?|backends|team|templates.*)": [
        {"read", "exec", "manage"}
    ],
    r"\w+ (workspaces(/{workspace})?|templates.*)": [{"manage"}],
    r"\w+ ((tokens|egress-policies|secrets|deleted-workspaces).*|.*/purge)": [{"admin"}],
    r"POST .*/fork|DELETE .*/snapshots/.*": [{"manage"}],
    r"\w+ audit.*": [{"audit"}],
    r"(GET|HEAD) .*/(artifacts.*|assets)": [{"read", "exec", "write"}],
    r"\w+ .*/(git|artifacts.*|assets.*)": [{"write"}],
    r"\w+ .*/(previews.*|tunnel)|(PUT|DELETE) .*/container/files/.*": [{"exec"}, {"write"}],
    r"\w+ .*/(stdin|resize|container/files/.*)": [{"exec"}],
    r"(GET|HEAD) .*": [{"read", "exec"}],
    r"\w+ .*/(files/.*|fs/.*|archive|undo|apply|restore|snapshots)": [{"write"}],
    r"POST .*/merge": [{"read", "exec"}, {"write"}],
    r"POST .*/sync|DELETE .*/executions/.*": [{"exec"}, {"write"}],
    r"\w+ .*/(exec|kill|container(/stop)?|processes/.*)": [{"exec"}],
}


@pytest.fixture(scope="module")
def server(application):
    return application


def _patterns(patterns, prefix=""):
    for entry in patterns:
        text = prefix + str(entry.pattern).removeprefix("^").removesuffix(r"\Z")
        if isinstance(entry, URLResolver):
            yield from _patterns(entry.url_patterns, text)
        elif text.startswith("api/v1/"):
            template = re.sub(r"\(\?P<(\w+)>[^)]*\)", r"{\1}", text.removeprefix("api/v1/"))
            yield template, entry.callback.view_class


VIEWS = dict(_patterns(get_resolver().url_patterns))
ROUTES = [
    (method.upper(), template)
    for template, view in VIEWS.items()
    if template not in PUBLIC
    for method in view.http_method_names
    if hasattr(view, "get" if method == "head" else method)
]


@pytest.fixture(scope="module")
def target(server):
    workspace = server.workspace()
    workspace.write("f", b"x")
    token = checked(server.api.post("/tokens", json={"name": "target"}))["id"]
    checked((gone := server.workspace()).delete())
    secret = {"name": "target", "value": "v", "hosts": ["a.test"]}
    source = {"name": "target", "kind": "storage", "location": "target"}
    template = {"name": "target", "workspace": workspace.name}
    named = {
        "source": checked(server.api.post("/mount-sources", json=source))["name"],
        "template": checked(server.api.post("/templates", json=template))["name"],
        "mount": 1,
        "deleted": gone.id,
        "revision": 1,
        "artifact": checked(workspace.post("/artifacts", name="target"))["name"],
        "asset": checked(workspace.post("/assets", path="f"))["id"],
        "snapshot": checked(workspace.post("/snapshots", name="target"))["name"],
        "policy": checked(server.api.post("/egress-policies", json={"name": "target"}))["name"],
        "secret": checked(server.api.post("/secrets", json=secret))["name"],
    }
    yield named | {
        "workspace": workspace.name,
        "path": "f",
        "execution": "e",
        "pid": 2,
        "port": 80,
        "file": "tmp/f",
        "preview": checked(workspace.post("/previews", port=80))["id"],
        "tool": "ls",
        "token": token,
    }
    assert (workspace.show()["revision"], workspace.read("f")) == (1, b"x")


@pytest.fixture(scope="module")
def outsider(server):
    return server.client(server.token(",".join(Scope.values), "--team", "outsiders"))


@cache
def client_without(server, scopes):
    return server.client_with(*(set(Scope.values) - scopes))


def test_only_the_reference_is_public():
    assert {name for name, view in VIEWS.items() if not issubclass(view, Endpoint)} == PUBLIC
    assert len(ROUTES) > 35


@pytest.mark.parametrize(("method", "template"), ROUTES)
def test_no_token_gets_401(server, target, method, template):
    for api in (server.client(None), server.client("dh_wrong")):
        response = api.request(method, template.format(**target))
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize(("method", "template"), [r for r in ROUTES if "{" in r[1]])
def test_another_team_gets_404(outsider, target, method, template):
    body = {"url": "a.test"} if template.endswith("/test") else None
    response = outsider.request(method, template.format(**target), json=body)

    assert response.status_code == 404
    assert method == "HEAD" or re.match(
        "There is no (workspace|token|policy|secret|mount source|template)", message(response)
    )


@pytest.mark.parametrize(("method", "template"), ROUTES)
def test_a_missing_scope_gets_403_and_an_event(server, target, method, template):
    needs = next(v for key, v in SCOPES.items() if re.fullmatch(key, f"{method} {template}"))
    for withheld in needs:
        api = client_without(server, frozenset(withheld))
        assert api.request(method, template.format(**target)).status_code == 403
        newest = checked(server.api.get("/audit", params={"limit": 2}))["results"][1]
        assert (newest["outcome"], newest["detail"]["code"]) == ("denied", "EACCES")


def test_the_schema_describes_every_route(server):
    public = server.client(None)
    paths = checked(public.get("/schema"))["paths"]
    described = {(m.upper(), p.removeprefix("/api/v1/")) for p in paths for m in paths[p]}
    assets = re.findall(r'(?:src|href)="(/static/[^"]+)"', public.get("/docs").text)

    assert described == {route for route in ROUTES if route[0] != "HEAD"}
    assert {public.get(server.url + asset).status_code for asset in assets} == {200}


def test_errors_outside_any_route_are_json_too(server):
    assert refusal(server.api.post("/nowhere")) == (404, "ENOENT")
    assert refusal(server.api.put("/workspaces")) == (405, "EMETHOD")
    assert refusal(server.api.get("/workspaces", headers={"Host": "rebound.test"})) == (
        400,
        "EINVAL",
    )
    assert refusal(server.client(None).post("/workspaces", content=bytes(2 << 20))) == (
        401,
        "EAUTH",
    )
