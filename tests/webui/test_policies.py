import pytest
from django.contrib.auth.models import Permission

from egress import loading
from egress.decision import Request, decide
from egress.services import policies
from tests.webui.world import Page
from workspaces.models import Workspace
from workspaces.services import workspaces


def allows(workspace, host, port=443):
    policy = loading.in_force(Workspace.objects.get(pk=workspace.pk), "shell")
    return decide(policy, Request(host, port)).is_allowed


def test_the_most_denied_host_leads_to_a_new_policy_and_then_to_a_rule_in_it(world, owner):
    workspaces.update(world.actor, world.workspace, egress={"default": "npm"})
    for host, port in [("rare.test", 8080), ("often.test", 443), ("often.test", 443)]:
        world.denied(host, port)
    page = Page(owner.get(f"{world.team_url}/audit"))
    often, rare = (link for link in page.values("a", "href") if link.endswith("/allow"))

    owner.post(often, {"policy": "npm"})
    assert [allows(world.workspace, h) for h in ("often.test", "registry.npmjs.org")] == [True] * 2
    assert owner.post(rare, {"policy": "npm"}).status_code == 409
    for _ in range(2):
        owner.post(rare, {"policy": "w-network"})
    assert [allows(world.workspace, "rare.test", port) for port in (8080, 443)] == [True, False]
    assert len(policies.read(world.actor, "w-network")["rules"]) == 2
    url = f"{world.team_url}/policies"
    assert "allow often.test" in Page(owner.get(url)).values("button", "value")
    owner.post(f"{url}/w-network/remove-rule", {"rule": "allow often.test"})
    assert not allows(world.workspace, "often.test")
    assert allows(world.workspace, "rare.test", 8080)


def test_a_draft_says_when_a_rule_alone_would_not_do(world, owner):
    page = Page(owner.get(f"{world.team_url}/audit/{world.denied('10.0.0.1').seq}/allow"))
    assert "a private address" in page.text


@pytest.mark.parametrize("host", ["*", "*.com", "a.test,b.test", "a.test b.test"])
def test_an_agent_cannot_word_its_own_rule(world, owner, host):
    url = f"{world.team_url}/audit/{world.denied(host).seq}/allow"
    assert owner.post(url, {"policy": "none"}).status_code == 400


def test_a_draft_cannot_touch_a_policy_that_reaches_inside(world, owner):
    policies.create(world.actor, "inner", allow_networks=["10.0.0.0/8"])
    workspaces.update(world.actor, world.workspace, egress={"default": "inner"})
    url = f"{world.team_url}/audit/{world.denied().seq}/allow"

    assert owner.post(url, {"policy": "inner"}).status_code == 403
    assert not allows(world.workspace, "a.test")


def assign(world, **fields):
    policies.create(world.actor, "p", **fields)
    workspaces.update(world.actor, world.workspace, egress={"default": "p"})


def rule(action, **fields):
    return {"action": action, "host": "a.test", **fields}


@pytest.mark.parametrize(
    "fields",
    [
        {"mode": "all", "rules": [rule("deny")]},
        {"rules": [rule("deny")]},
        {"rules": [rule("allow"), rule("deny", host="*.test")]},
        {"rules": [rule("allow"), rule("deny", path_prefix="/admin")]},
        {"rules": [rule("allow"), rule("deny", methods=["GET"])], "report_only": True},
    ],
)
def test_a_request_that_a_deny_rule_stops_leads_to_that_rule(world, owner, fields):
    assign(world, **fields)
    url = f"{world.team_url}/audit/{world.denied(path='/x/../Admin/users').seq}/allow"
    page = Page(owner.get(url))

    assert "has a rule against this request" in page.text
    assert ("already allows" in page.text, "Allow it" in page.text) == (False, False)
    assert f"{world.team_url}/policies#policy-p" in page.values("a", "href")
    assert owner.post(url, {"policy": "p"}).status_code == 409
    assert policies.read(world.actor, "p")["rules"] == fields["rules"]


def test_a_deny_rule_for_other_requests_is_named_and_is_no_obstacle(world, owner):
    assign(world, rules=[rule("deny", path_prefix="/admin")])
    url = f"{world.team_url}/audit/{world.denied(path='/docs').seq}/allow"

    assert "stay denied by: deny a.test/admin" in Page(owner.get(url)).text
    owner.post(url, {"policy": "p"})
    assert "already allows this host" in Page(owner.get(url)).text


@pytest.mark.parametrize("is_superuser", [False, True])
def test_only_a_superuser_is_offered_edits_of_a_policy_that_reaches_inside(world, is_superuser):
    assign(world, allow_networks=["10.0.0.0/8"], rules=[rule("allow", host="b.test")])
    person = world.person("admin", is_staff=True, is_superuser=is_superuser)
    person.user.user_permissions.set(Permission.objects.filter(codename="change_policy"))
    draft = Page(person.get(f"{world.team_url}/audit/{world.denied().seq}/allow")).text
    listing = Page(person.get(f"{world.team_url}/policies")).text

    assert ["Allow it" in draft, "in the admin" in draft, "Remove" in listing] == [is_superuser] * 3
    assert ("only a superuser can change it" in draft) is not is_superuser


def test_a_full_policy_is_offered_no_rule(world, owner, monkeypatch):
    monkeypatch.setattr("webui.review.proposals.MAX_RULES", 1)
    assign(world, rules=[rule("allow", host="b.test")])
    draft = Page(owner.get(f"{world.team_url}/audit/{world.denied().seq}/allow")).text

    assert ("as many rules as it may have" in draft, "Allow it" in draft) == (True, False)


def test_no_draft_is_offered_for_a_host_without_a_name_or_a_workspace(world, owner):
    def offered():
        links = Page(owner.get(f"{world.team_url}/audit")).values("a", "href")
        return [link for link in links if link.endswith("/allow")]

    named, wildcard = world.denied(), world.denied("*.com")
    assert offered() == [f"{world.team_url}/audit/{named.seq}/allow"]
    assert "Allow this host" not in Page(owner.get(f"{world.team_url}/audit/{wildcard.seq}")).text
    workspaces.delete(world.actor, world.workspace)
    assert offered() == []
