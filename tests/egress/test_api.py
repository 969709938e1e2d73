import pytest

from tests.egress.policies import allow, assign, deny, edit_policy, make_policy, mark
from tests.harness.server import checked
from tests.replies import all_pages, message, refusal

POLICIES = "/egress-policies"


@pytest.fixture(scope="module")
def server(application):
    return application


def newest(server, action):
    return checked(server.api.get("/audit", params={"action": action, "limit": 1}))["results"][0]


def make_secret(server, **fields):
    body = {"name": mark(), "value": "hush-hush", "hosts": ["a.test"], **fields}
    return server.api.post("/secrets", json=body)


def test_a_policy_is_stored_in_its_normal_form_and_edits_are_audited(server):
    rule = allow("*.Bücher.Test.", ports=["443", "1-9"], methods=["get"], path_prefix="/a/../b c")
    name = make_policy(server, rule, allow_networks=["10.1.2.3"])
    shown = checked(server.api.get(f"{POLICIES}/{name}"))
    edited = edit_policy(server, name, **shown | {"rules": [deny("a.test")], "report_only": True})
    detail = newest(server, "policy.update")["detail"]

    assert shown["rules"] == [
        allow("*.xn--bcher-kva.test", ports=[443, "1-9"], methods=["GET"], path_prefix="/b%20c")
    ]
    assert (shown["mode"], shown["allow_networks"]) == ("custom", ["10.1.2.3/32"])
    assert edited == shown | {"rules": [deny("a.test")], "report_only": True}
    assert (detail["before"]["rules"], detail["after"]["rules"]) == (
        shown["rules"],
        edited["rules"],
    )


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"mode": "open"}, "mode: Give one of none, all"),
        ({"rules": [{"host": "a.test"}]}, "rules.0.action"),
        ({"rules": [{"action": "allow"}]}, "rules.0.host"),
        ({"rules": ["a.test"]}, "rules.0"),
        ({"rules": [7]}, "rules.0"),
        ({"rules": [allow("a.test", port=1)]}, "rules.0.port: Unknown"),
        ({"rules": [allow("a.test"), allow("https://a.test")]}, "rules.1.host"),
        ({"rules": [allow("a.test", ports=[0])]}, "ports"),
        ({"rules": [allow("a.test", ports=[True])]}, "ports"),
        ({"rules": [allow("a.test", ports=["9-1"])]}, "ports"),
        ({"rules": [allow("a.test", methods=["DELTE"])]}, "methods"),
        ({"rules": [allow("a.test", path_prefix="v1")]}, "path_prefix"),
        ({"rules": [allow("a.test", path_prefix="/v1/*")]}, "path_prefix"),
        ({"rules": [allow("a.test", path_prefix="/a%2fb")]}, "encoded slash"),
        ({"rules": [allow("a.test")] * 2001}, "2000"),
        ({"allow_networks": ["10.0.0.1/8"]}, "host bits"),
        ({"allow_networks": ["intranet"]}, "allow_networks"),
        ({"secrets": ["missing"]}, "no secret named missing"),
        ({"include": ["all"]}, "include"),
        ({"mode": "direct", "rules": [deny("a.test")]}, "around the gateway"),
    ],
)
def test_a_bad_policy_is_refused_and_changes_nothing(server, fields, named):
    name = make_policy(server, allow("kept.test"))
    made = server.api.post(POLICIES, json={"name": mark(), **fields})

    for response in (made, server.api.patch(f"{POLICIES}/{name}", json=fields)):
        assert (refusal(response), named in message(response)) == ((400, "EINVAL"), True)
    assert checked(server.api.get(f"{POLICIES}/{name}"))["rules"] == [allow("kept.test")]


def test_built_in_policies_are_listed_and_a_team_may_stand_in_for_a_ready_made_one(server):
    api = server.client(server.token("admin,manage", "--team", mark()))

    def passes(url):
        return checked(api.post(f"{POLICIES}/npm/test", json={"url": url}))["allowed"]

    listed = [policy["name"] for policy in all_pages(api, POLICIES, limit=4)]
    assert listed == ["all", "debian", "github", "none", "npm", "pypi"]
    assert refusal(api.post(POLICIES, json={"name": "none", "mode": "all"})) == (409, "EEXIST")
    assert refusal(api.patch(f"{POLICIES}/all", json={})) == (403, "EROFS")
    checked(api.post(POLICIES, json={"name": "npm", "rules": [allow("mirror.test")]}))
    assert refusal(api.post(POLICIES, json={"name": "npm"})) == (409, "EEXIST")
    assert (passes("mirror.test"), passes("registry.npmjs.org")) == (True, False)
    checked(api.post("/workspaces", json={"name": "w", "egress": {"default": "npm"}}))
    assert refusal(api.delete(f"{POLICIES}/npm")) == (409, "EBUSY")
    checked(api.delete("/workspaces/w"))
    checked(api.delete(f"{POLICIES}/npm"))
    assert (passes("mirror.test"), passes("registry.npmjs.org")) == (False, True)


def test_the_tester_names_the_deciding_rule(server):
    secret = checked(make_secret(server))["name"]
    name = make_policy(server, deny("a.test", methods=["PUT"]), mode="all", secrets=[secret])
    asked = [("a.test", "GET"), ("HTTPS://A.test/x", "put"), ("http://10.0.0.1", "GET")]
    asked.append(("http://host.deskhand.internal", "GET"))
    answers = [
        checked(server.api.post(f"{POLICIES}/{name}/test", json={"url": url, "method": method}))
        for url, method in asked
    ]

    assert [(one["allowed"], one["rule"], one["secrets"]) for one in answers] == [
        (True, "mode all", [secret]),
        (False, "deny PUT a.test", []),
        (False, "public addresses only", []),
        (False, "public addresses only", []),
    ]


def test_what_reaches_the_host_needs_an_operator(server):
    admin = server.client_with("admin", "manage")
    direct, inner = make_policy(server, mode="direct"), make_policy(server, allow_networks=["::1"])
    isolated = server.workspace(backends=["shell"], egress={"default": direct})
    refused = [
        admin.post(POLICIES, json={"name": mark(), "mode": "direct"}),
        admin.post(POLICIES, json={"name": mark(), "allow_networks": ["10.0.0.0/8"]}),
        admin.patch(f"{POLICIES}/{inner}", json={"mode": "all"}),
        admin.post("/workspaces", json={"name": mark(), "egress": {"shell": direct}}),
        admin.patch(isolated.url, json={"backends": None}),
    ]

    assert {(refusal(one), "operator" in message(one)) for one in refused} == {
        ((403, "EACCES"), True)
    }
    assert checked(admin.get(f"{POLICIES}/{direct}"))["audited"] is False
    assert isolated.show()["backends"] == ["shell"]
    assert checked(admin.patch(f"{POLICIES}/{direct}", json={"mode": "none"}))["audited"] is True


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ({}, {"default": "npm"}, 200),
        ({}, {"default": "all"}, 403),
        ({}, {"worker-shell": "pypi"}, 403),
        ({"default": "all"}, {}, 200),
        ({"default": "all"}, {"default": "all", "shell": "npm"}, 200),
        ({"default": "all", "shell": "none"}, {"default": "all"}, 403),
        ({"shell": "all"}, {"shell": "all", "container": "all"}, 403),
        ({}, {"default": "missing"}, 400),
    ],
)
def test_a_token_cannot_widen_its_own_network(server, before, after, status):
    agent, workspace = (
        server.client_with("manage", policies=["npm"]),
        server.workspace(egress=before),
    )
    response = agent.patch(workspace.url, json={"egress": after})

    assert response.status_code == status
    assert workspace.show()["egress"] == {"default": "none"} | (after if status == 200 else before)
    if not before:
        made = agent.post("/workspaces", json={"name": mark(), "egress": after})
        assert made.status_code == (201 if status == 200 else status)


def test_a_deleted_policy_leaves_no_workspace_and_no_grant_to_its_successor(server):
    name = make_policy(server)
    agent = server.client(server.token("manage", "--policies", name))
    workspace = server.workspace().using(agent)
    assign(workspace, name)
    busy = server.api.delete(f"{POLICIES}/{name}")
    assign(workspace, "none")
    checked(server.api.delete(f"{POLICIES}/{name}"))
    unknown = server.api.post("/tokens", json={"name": "t", "policies": [name]})
    make_policy(server, name=name, mode="all")

    assert (refusal(busy), workspace.name in message(busy)) == ((409, "EBUSY"), True)
    assert refusal(unknown) == (400, "EINVAL")
    assert agent.patch(workspace.url, json={"egress": {"default": name}}).status_code == 403


def test_a_token_of_one_workspace_changes_no_policy(server, workspace):
    limited = server.client_with("admin", workspace=workspace.name)

    assert refusal(limited.patch(f"{POLICIES}/{make_policy(server)}", json={})) == (403, "EACCES")


def test_another_teams_policies_and_secrets_cannot_be_used(server):
    policy, secret = make_policy(server, mode="all"), checked(make_secret(server))["name"]
    outsider = server.client(server.token("admin,manage", "--team", mark()))

    assert outsider.post(POLICIES, json={"name": "p", "secrets": [secret]}).status_code == 400
    made = outsider.post("/workspaces", json={"name": "w", "egress": {"default": policy}})
    assert made.status_code == 400


def test_a_secrets_value_never_comes_back(server):
    made = make_secret(server, env="KEY")
    url = f"/secrets/{made.json()['name']}"
    changed = server.api.patch(url, json={"value": "hush-again", "hosts": ["*.B.test"]})
    replies = [made, changed, server.api.get(url), server.api.get("/secrets")]
    replies += [make_secret(server, name=made.json()["name"]), server.api.get("/audit")]

    assert [reply.status_code for reply in replies] == [201, 200, 200, 200, 409, 200]
    assert (changed.json()["hosts"], changed.json()["env"]) == (["*.b.test"], "KEY")
    assert "hush" not in "".join(reply.text for reply in replies)
    assert newest(server, "secret.update")["detail"]["new_value"] is True


@pytest.mark.parametrize(
    "fields",
    [
        *({"value": value} for value in ("", " \n", "hush\r\nX: 1", "hush é", 7, "hush" * 3000)),
        *({"hosts": hosts} for hosts in ([], ["*"], ["a.test/x"], "a.test")),
        *({"header": header} for header in ("Host", "content_length", "A: b", "")),
        *({"format": text} for text in ("Bearer", "{value}\r\nX: 1", "{value.__class__}")),
        *({"env": name} for name in ("1A", "PATH", "https_proxy")),
    ],
    ids=lambda fields: str(fields)[:40],
)
def test_a_bad_secret_is_refused_without_being_quoted(server, fields):
    response = make_secret(server, **fields)

    assert (response.status_code, message(response).startswith(*fields)) == (400, True)
    assert "hush" not in response.text
