"""Walks E2B's routes, so that a new one cannot be left without its gate."""

import re

import pytest
from django.urls import get_resolver

from tests.harness import e2b
from tests.harness.server import ALL_SCOPES, checked
from toolkit.e2b.api import connect
from toolkit.e2b.api.endpoint import served

get_resolver().url_patterns  # noqa: B018  This declares the routes.
ROUTES = [(method, pattern) for pattern, methods in served.items() for method in methods]
BY_KEY = [one for one in ROUTES if re.search("sandboxes|snapshots|templates", one[1])]
INSIDE = [one for one in ROUTES if one not in BY_KEY]
CODES = {"unauthenticated": 401, "permission_denied": 403, "unavailable": 502}


@pytest.fixture(scope="module")
def server(application):
    return application


@pytest.fixture(scope="module")
def made(server):
    made = e2b.create(server)
    yield made
    assert e2b.workspace_of(server, made["sandboxID"]).show()["revision"] == 0


def status(server, route, sandbox_id, **headers):
    method, pattern = route
    path = re.sub(
        r"\(\?P<name>[^)]*\)", "name", pattern.replace("(?:v2/)?", "").replace("\\.", ".")
    )
    path = re.sub(r"\(\?P<sandbox>[^)]*\)", sandbox_id, path)
    response = e2b.client(server, e2b_sandbox_id=sandbox_id, **headers).request(method, path)
    if response.headers.get("Content-Type") != "application/connect+json":
        return response.status_code
    (message,) = connect.Frames().feed(b"\0" + response.content[1:])
    return CODES.get(message["error"]["code"])


def statuses(server, routes, sandbox_id, **headers):
    return {status(server, route, sandbox_id, **headers) for route in routes}


def tokens(opened):
    return {
        "x_access_token": opened["envdAccessToken"],
        "e2b_traffic_access_token": opened["trafficAccessToken"],
    }


def test_nothing_answers_without_its_own_kind_of_token(server, made):
    others, sandbox_id = tokens(e2b.create(server)), made["sandboxID"]
    swapped = dict(zip(others, reversed(tokens(made).values()), strict=True))

    assert min(len(BY_KEY), len(INSIDE)) > 12
    for headers in ({}, others, swapped, {"x_access_token": server.admin_token}):
        assert statuses(server, ROUTES, sandbox_id, **headers) == {401}
    assert statuses(server, BY_KEY, sandbox_id, x_api_key=made["envdAccessToken"]) == {401}
    assert statuses(server, INSIDE, sandbox_id, x_api_key=server.admin_token) == {401}
    assert server.client(made["envdAccessToken"]).get("/workspaces").status_code == 401


def test_the_name_alone_or_another_teams_key_finds_nothing(server, made):
    outsider = server.token(ALL_SCOPES, "--team", "outsiders")
    elsewhere = e2b.key_of(server, workspace=server.workspace().name)
    named = [route for route in BY_KEY if "<sandbox>" in route[1]]

    for key in (outsider, elsewhere):
        assert statuses(server, named, made["sandboxID"], x_api_key=key) == {404}
        assert checked(e2b.client(server, x_api_key=key).get("/v2/sandboxes")) == []
    for guess in (made["sandboxID"][:16], made["sandboxID"][:16] + "a" * 26):
        assert statuses(server, named, guess, x_api_key=server.admin_token) == {404}
        assert statuses(server, INSIDE, guess, **tokens(made)) == {502}


@pytest.mark.parametrize("lacking", ["write", "exec", "manage"])
def test_sandboxes_need_three_scopes_and_a_denial_is_audited(server, made, lacking):
    key = e2b.key_of(server, *set(e2b.USUAL_SCOPES) - {lacking})
    routes = [route for route in BY_KEY if "sandboxes" in route[1]]

    assert statuses(server, routes, made["sandboxID"], x_api_key=key) == {403}
    event = checked(server.api.get("/audit", params={"action": "sandbox", "limit": 1}))["results"][
        0
    ]
    assert event["outcome"] == "denied"


def test_an_access_token_ends_with_its_token(server):
    token = checked(server.api.post("/tokens", json={"name": "short"}))
    opened = e2b.create(server, token["token"])
    health = ("GET", "health")

    assert status(server, health, opened["sandboxID"], **tokens(opened)) == 204
    checked(server.api.delete(f"/tokens/{token['id']}"))
    assert statuses(server, INSIDE, opened["sandboxID"], **tokens(opened)) == {401}


def test_by_host_name_only_e2b_is_served(server, made):
    def get(host, path, **headers):
        return server.client(None).get(server.url + path, headers={"Host": host} | headers)

    inside = f"49983-{made['sandboxID']}.localhost:81"
    key, access = {"X-API-Key": server.admin_token}, {"X-Access-Token": made["envdAccessToken"]}

    assert get("api.localhost:81", "/v2/sandboxes", **key).json()[0]["domain"] == "localhost:81"
    assert get(inside, "/health", **access).status_code == 204
    for host in ("api.localhost", inside):
        assert {get(host, path).status_code for path in ("/login", "/api/v1/schema")} == {501}
    assert get("api.elsewhere.test", "/v2/sandboxes", **key).status_code == 400
