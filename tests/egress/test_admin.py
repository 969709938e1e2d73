import json
import re

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission, User

from audit.models import Event
from egress import loading
from egress.models import Policy, Secret
from workspaces import sealing
from workspaces.access import Actor
from workspaces.models import Token, Workspace
from workspaces.services import teams, tokens, workspaces

POLICY, SECRET = "/admin/egress/policy", "/admin/egress/secret"

pytestmark = pytest.mark.django_db


def save(client, policy=None, rows=(), **fields):
    """Each row is a rule's fields. The first ones edit the rules that are there."""
    stored = list(policy.rules.all()) if policy else []
    data = {"team": teams.default().pk, "name": "p", "mode": "custom", **fields}
    data |= {"rules-TOTAL_FORMS": len(rows), "rules-INITIAL_FORMS": len(stored)}
    for index, row in enumerate(rows):
        known = {"id": stored[index].pk} if index < len(stored) else {}
        data |= {f"rules-{index}-{k}": v for k, v in ({"action": "allow"} | known | row).items()}
    return client.post(f"{POLICY}/{f'{policy.pk}/change' if policy else 'add'}/", data)


def complaints(response):
    assert response.status_code == 200
    return " ".join(re.findall(r'class="errorlist.*?</ul>', response.text))


def rules():
    return list(map(str, loading.find(teams.default().pk, "p").rules))


def staff(client, *permissions):
    user = User.objects.create(username="staff", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    client.force_login(user)
    return client


def test_rules_come_from_rows_and_from_pasted_lists_and_edits_are_audited(admin_client):
    row = {
        "host": "API.test",
        "ports": "443, 8000-8999",
        "methods": "get post",
        "path_prefix": "/v1",
    }
    pasted = {"allow": "HTTPS://A.test/,\r\nb.test\r\n", "deny": "c.test"}
    assert save(admin_client, rows=[row, {}], **pasted).status_code == 302
    first = rules()
    rows = [row, {"host": "a.test", "DELETE": "on"}, {"host": "b.test"}]
    rows += [{"action": "deny", "host": "d.test", "ports": "22"}]
    assert save(admin_client, Policy.objects.get(), rows, allow="B.test").status_code == 302
    event = Event.objects.get(action="policy.update")
    detail = json.loads(event.detail)

    assert first == [
        "allow GET,POST api.test:443,8000-8999/v1",
        *("allow a.test", "allow b.test", "deny c.test"),
    ]
    assert rules() == [first[0], "allow b.test", "deny d.test:22"]
    assert [len(detail[when]["rules"]) for when in ("before", "after")] == [4, 3]
    assert event.actor == "user:admin"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"allow": "a.test, b..test"}, "b..test"),
        ({"rows": [{"host": "a.test", "ports": "http"}]}, "1 to 65535"),
        ({"allow_networks": "inside"}, "network"),
        ({"name": "all"}, "exists already"),
        ({"mode": "direct", "deny": "a.test"}, "around the gateway"),
    ],
)
def test_a_bad_form_says_why_and_keeps_what_was_typed(admin_client, fields, named):
    response = save(admin_client, **{"allow": "typed.test"} | fields)

    assert named in complaints(response)
    assert fields.get("allow", "typed.test") in response.text
    assert not Policy.objects.exists()


def test_a_page_that_is_out_of_date_saves_nothing_and_says_why(admin_client):
    save(admin_client, mode="all")
    policy = Policy.objects.get()
    page = admin_client.get(f"{POLICY}/{policy.pk}/change/").text
    opened_at = re.search(r'name="opened_at" value="([^"]+)', page)[1]
    first = save(admin_client, policy, mode="none", opened_at=opened_at)
    second = save(admin_client, policy, mode="all", deny="typed.test", opened_at=opened_at)

    assert (first.status_code, Policy.objects.get().mode) == (302, "none")
    assert ("changed after you opened it" in complaints(second), "typed.test" in second.text) == (
        True,
        True,
    )


def test_the_page_has_a_tester_and_the_workspaces_that_use_it(admin_client):
    save(admin_client, allow="*.a.test", deny="b.a.test/x")
    url = f"{POLICY}/{Policy.objects.get().pk}"
    workspaces.create(Actor("test", teams.default().pk), name="user", egress={"shell": "p"})
    pages = [
        admin_client.get(f"{url}/change/", {"url": typed}).text
        for typed in ("c.a.test", "http://b.a.test/x/<b>bold", "ftp://a.test")
    ]
    admin_client.post(f"{url}/delete/", {"post": "yes"})

    assert re.search(r"Allowed.*rule: allow \*.a.test", pages[0])
    assert re.search(r"Denied.*rule: deny b.a.test/x", pages[1])
    assert ("<b>bold" in pages[1], "must start with http" in pages[2]) == (False, True)
    assert ">user</a> (shell)" in pages[0]
    assert Policy.objects.exists()


def test_what_reaches_the_host_needs_a_superuser(client):
    staff(client, "add_policy", "add_workspace", "add_token")
    Policy.objects.create(team=teams.default(), name="d", mode="direct")
    form = {"team": teams.default().pk, "name": "w", "egress": '{"default": "d"}'}
    offered = client.get(f"{POLICY}/add/").text + client.get("/admin/workspaces/token/add/").text

    assert not re.search('value="direct"|name="allow_networks"|value="operator"', offered)
    assert "superuser" in complaints(save(client, mode="direct"))
    assert "operator" in complaints(client.post("/admin/workspaces/workspace/add/", form))
    assert "superuser" in complaints(
        client.post("/admin/workspaces/token/add/", form | {"scopes": ["operator"]})
    )
    assert (Workspace.objects.exists(), Token.objects.exists()) == (False, False)
    save(client, rows=[{"host": "a.test"}], allow_networks="10.0.0.0/8")
    assert (rules(), Policy.objects.get(name="p").allow_networks) == (["allow a.test"], [])


def test_a_viewer_sees_and_changes_nothing(admin_client, client):
    save(admin_client, allow="a.test")
    secret = Secret.objects.create(
        team=teams.default(), name="s", sealed="SEALED", hosts=["b.test"]
    )
    staff(client, "view_policy", "view_secret")
    page = client.get(f"{SECRET}/{secret.pk}/change/").text

    assert "a.test" in client.get(f"{POLICY}/{Policy.objects.get().pk}/change/").text
    assert ("b.test" in page, "SEALED" in page) == (True, False)
    assert save(client, Policy.objects.get(), mode="all").status_code == 403


def test_a_secret_is_write_only(admin_client):
    team = teams.default()
    form = {"team": team.pk, "name": "s", "header": "X-Key", "format": "{value}"}
    empty = admin_client.post(f"{SECRET}/add/", form | {"hosts": "a.test"})
    refused = admin_client.post(f"{SECRET}/add/", form | {"hosts": "a.test/x", "value": "hush"})
    admin_client.post(f"{SECRET}/add/", form | {"hosts": "https://A.test/", "value": "hush"})
    url = f"{SECRET}/{Secret.objects.get().pk}/change/"
    admin_client.post(url, form | {"hosts": "a.test, b.test"})
    secret = Secret.objects.get()
    shown = refused.text + admin_client.get(url).text + str([*Event.objects.values()])

    assert ("required" in complaints(empty), "hosts alone" in complaints(refused)) == (True, True)
    assert (secret.hosts, sealing.unseal(sealing.secret_label(team.pk, "s"), secret.sealed)) == (
        ["a.test", "b.test"],
        b"hush",
    )
    assert ("hush" in shown, secret.sealed in shown) == (False, False)


def test_a_policy_takes_no_secret_of_another_team(admin_client):
    theirs = Secret.objects.create(team=teams.ensure("other", "test"), name="s")
    ours = Secret.objects.create(team=teams.default(), name="s")

    assert "another team" in complaints(save(admin_client, secrets=[theirs.pk]))
    save(admin_client, secrets=[ours.pk])
    assert list(Policy.objects.get().secrets.all()) == [ours]


def test_a_token_is_granted_policies(admin_client):
    form = {"team": teams.default().pk, "name": "t", "scopes": ["manage"]}
    url = "/admin/workspaces/token/add/"

    assert "no policy" in complaints(admin_client.post(url, form | {"policies": "npn"}))
    admin_client.post(url, form | {"policies": "npm, pypi"})
    assert Token.objects.get().policies == ["npm", "pypi"]


def test_a_stored_deny_with_no_ports_covers_every_port_in_the_tester(admin_client):
    policy = Policy.objects.create(team=teams.default(), name="p", mode="all")
    policy.rules.create(action="deny", host="bad.example")
    page = admin_client.get(f"{POLICY}/{policy.pk}/change/", {"url": "https://bad.example:8443/"})

    assert re.search(r"Denied.*rule: deny bad.example\)", page.text)


def history():
    return [entry.get_change_message() for entry in LogEntry.objects.order_by("id")]


def test_the_tester_judges_and_keeps_what_is_typed_and_saves_nothing(admin_client):
    trial = {"_test": "Test", "url": "https://new.test/x", "allow": "new.test"}
    adding = save(admin_client, **trial).text
    assert ("Allowed." in adding, Policy.objects.exists()) == (True, False)
    save(admin_client, allow="a.test")
    policy, rows = Policy.objects.get(), [{"host": "edited.test"}]
    denied = save(admin_client, policy, rows, deny="new.test/x", **trial).text
    faulty = save(admin_client, policy, rows, deny="b..test", **trial)

    assert re.search(r"Denied.*rule: deny new.test/x", denied)
    for typed in ('value="edited.test"', "new.test/x</textarea>", 'value="https://new.test/x"'):
        assert typed in denied
    assert ("Nothing is saved yet" in denied, "errornote" in denied) == (True, False)
    assert ("b..test" in complaints(faulty), "Allowed." in faulty.text) == (True, False)
    assert (rules(), history()) == (["allow a.test"], ["Added."])


def test_history_has_the_rules_and_the_values_that_changed(admin_client):
    save(admin_client, allow="a.test b.test")
    rows = [{"host": "a.test", "ports": "22"}, {"host": "b.test"}]
    save(admin_client, Policy.objects.get(), rows, deny="c.test", report_only="on")

    assert history()[-1] == (
        "Changed report only from no to yes. Added to rules: allow a.test:22; deny c.test. "
        "Removed from rules: allow a.test."
    )


def test_a_secrets_new_value_is_in_history_by_name_and_is_asked_for_after_an_error(admin_client):
    form = {"team": teams.default().pk, "name": "s", "header": "X-Key", "format": "{value}"}
    admin_client.post(f"{SECRET}/add/", form | {"hosts": "a.test", "value": "hush"})
    url = f"{SECRET}/{Secret.objects.get().pk}/change/"
    refused = admin_client.post(url, form | {"hosts": "a..test", "value": "hush2"})
    admin_client.post(url, form | {"hosts": "a.test", "value": "hush2"})

    assert "Enter it again" in complaints(refused)
    assert history() == ["Added.", "Replaced the value."]


def test_staff_are_offered_nothing_on_a_policy_that_would_be_refused(client):
    team = teams.default()
    inner = Policy.objects.create(team=team, name="inner", allow_networks=["10.0.0.0/8"])
    workspaces.create(Actor("test", team.pk), name="user", egress={"shell": "inner"})
    staff(client, "change_policy", "delete_policy")
    page = client.get(f"{POLICY}/{inner.pk}/change/", {"url": "a.test"}).text

    assert not re.search(r'name="_save"|deletelink|/admin/workspaces/workspace/', page)
    for shown in ("only a superuser can change it", "10.0.0.0/8", "user (shell)", "Denied."):
        assert shown in page


def test_deleting_a_policy_records_the_tokens_that_lose_it(admin_client):
    save(admin_client)
    token, _ = tokens.create(Actor("test", teams.default().pk), "t", ["manage"], policies=["p"])
    admin_client.post(f"{POLICY}/{Policy.objects.get().pk}/delete/", {"post": "yes"})

    assert Event.objects.get(action="policy.delete").details["tokens"] == [str(token)]
