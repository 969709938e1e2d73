import re
import shlex
from datetime import timedelta

import pytest
from django.utils import timezone

from egress.services import policies
from execution.models import Execution
from tests.webui.world import Page
from workspaces.models import Workspace
from workspaces.services import tokens, workspaces


def opened(client, world):
    """The settings form, as a browser would send it back untouched."""
    response = client.get(f"{world.url}/settings")
    fields = {field.name: field.value() or "" for field in response.context["form"]}
    for tag, one in Page(response).elements:
        if tag == "input" and one["name"].startswith("initial-"):
            fields.setdefault(one["name"], []).append(one.get("value", ""))
    return fields


def test_the_list_is_searched_by_name_and_label_and_counts_what_runs(world, editor):
    workspaces.create(world.actor, name="other", labels={"project": "Billing", "city": "Zürich"})
    place = world.workspace
    Execution.objects.create(workspace=place, name="e", may_write=True, active_in=place.id)

    def listed(query):
        rows = editor.get(world.team_url, {"q": query}).context["rows"]
        return [(row["workspace"].name, row["running"]) for row in rows]

    assert listed("") == [("other", 0), ("w", 1)]
    assert listed("OTH") == listed("billing") == listed("project=bill") == [("other", 0)]
    assert listed("city=zürich") == listed("ZÜRICH") == listed("zu\u0308r oth") == [("other", 0)]
    assert listed("team=bill") == listed("u00fc") == listed('"') == []


def test_create_fork_delete_and_bring_back(world, owner):
    world.write("a", b"old")
    world.write("a", b"new")
    assert owner.post(f"{world.team_url}/new", {"name": "w", "policy": "npm"}).status_code == 409
    owner.post(f"{world.team_url}/new", {"name": "n", "policy": "npm"})
    owner.post(f"{world.url}/fork", {"name": "f", "revision": 1})
    assert owner.post(f"{world.url}/delete", {"confirm": "x"}).status_code == 400
    owner.post(f"{world.url}/delete", {"confirm": "w"})
    assert owner.get(world.url).status_code == 404
    owner.post(f"{world.team_url}/deleted/{world.workspace.id}/restore", {"name": "back"})

    assert Workspace.objects.get(name="n").egress == {"default": "npm"}
    raw = [owner.get(f"{world.team_url}/workspaces/{name}/raw/a") for name in ("f", "back")]
    assert [one.getvalue() for one in raw] == [b"old", b"new"]


def test_settings_save_only_what_was_changed(world, owner):
    odd = {"A": " two\nlines ", "B": '"quoted"', "C": "x=y#z"}
    workspaces.update(world.actor, world.workspace, egress={"default": "all"}, env=odd)
    fields = opened(owner, world)
    workspaces.update(world.actor, world.workspace, egress={"default": "none"}, labels={"a": "b"})
    fields["env"] += "\r\n# a comment\r\nexport D = 'typed'"
    fields |= {"egress_shell": "npm", "backends": ["shell"], "expires_at": "24", "name": "v"}
    response = owner.post(f"{world.url}/settings", fields)
    saved = Workspace.objects.get(pk=world.workspace.pk)

    assert response["Location"].endswith("/workspaces/v/settings")
    assert (saved.egress, saved.labels) == ({"default": "none", "shell": "npm"}, {"a": "b"})
    assert (saved.env, saved.backends) == (odd | {"D": "typed"}, ["shell"])
    assert saved.expires_at is not None


def test_an_untouched_form_changes_nothing_and_a_refused_one_is_kept(world, editor):
    workspaces.update(world.actor, world.workspace, local_paths=["a", "b"], env={"A": "1", "B": ""})
    fields = opened(editor, world)
    editor.post(f"{world.url}/settings", fields | {"local_paths": "a\r\nb"})
    refused = editor.post(f"{world.url}/settings", fields | {"env": "bad name=1", "name": "kept"})

    assert len(world.events("workspace.update")) == 1
    assert "not a variable name" in Page(refused).text
    assert "kept" in Page(refused).values("input", "value")


def test_an_editor_narrows_the_network_and_cannot_widen_it(world, editor):
    workspaces.update(world.actor, world.workspace, egress={"default": "all", "shell": "none"})
    fields, url = opened(editor, world), f"{world.url}/settings"
    widened = [editor.post(url, fields | {"egress_shell": name}) for name in ("", "all", "npm")]

    assert [one.status_code for one in widened] == [403, 403, 400]
    assert editor.post(f"{world.team_url}/new", {"name": "n", "policy": "all"}).status_code == 400
    assert editor.post(url, fields | {"egress": "none"}).status_code == 303


def test_a_pasted_env_is_saved_with_notes_that_hold_no_value(world, editor):
    pasted = 'PORT=8080 # note\r\nDIR="C:\\new"\r\nUSER="CORP\\nancy"\r\n'
    fields = opened(editor, world) | {"env": pasted, "labels": "cost center=4711\r\nbug=see #12"}
    shown = Page(editor.post(f"{world.url}/settings", fields, follow=True))
    saved = Workspace.objects.get(pk=world.workspace.pk)
    notes = next(line for line in shown.text.splitlines() if "Environment, " in line)

    assert saved.env == {"PORT": "8080", "DIR": "C:\\new", "USER": "CORP\nancy"}
    assert saved.labels == {"cost center": "4711", "bug": "see"}
    assert re.findall(r"\w+, \w+:", notes) == ["Environment, USER:", "Labels, bug:"]
    assert "ancy" not in notes


@pytest.mark.parametrize(
    "fault", [{"labels": "no sign"}, {"name": "other"}, {"local_paths": "../up"}, {"egress": "x"}]
)
def test_pasted_text_survives_any_refusal_of_the_settings(world, editor, fault):
    workspaces.create(world.actor, name="other")
    pasted = "\n# keep me\nA = 'one'  # and me"
    refused = editor.post(f"{world.url}/settings", opened(editor, world) | {"env": pasted} | fault)

    assert refused.status_code in (400, 409)
    assert pasted in Page(refused).text
    assert Workspace.objects.get(pk=world.workspace.pk).env == {}


def test_a_slip_in_the_name_to_delete_is_shown_in_place(world, editor):
    refused = Page(editor.post(f"{world.url}/delete", {"confirm": "ww"}))

    assert "type its name: w." in refused.text
    assert "ww" in refused.values("input", "value")


def test_a_damaged_workspace_is_not_offered_for_a_fork_or_a_template(world, editor, monkeypatch):
    def offered():
        links = Page(editor.get(f"{world.url}/settings")).values("a", "href")
        return [f"{world.url}/{page}" in links for page in ("fork", "template")]

    assert offered() == [True, True]
    monkeypatch.setattr("workspaces.api.workspaces.figures_of", lambda workspace: None)
    assert offered() == [False, False]


def test_expiry_is_shown_in_the_list_and_the_settings(world, editor):
    pages = (world.team_url, f"{world.url}/settings")
    assert ["expires" in Page(editor.get(url)).text for url in pages] == [False, False]
    workspaces.update(world.actor, world.workspace, expires_at=timezone.now() + timedelta(hours=5))

    assert ["expires in 5 hours" in Page(editor.get(url)).text for url in pages] == [True, True]


def test_deleted_workspaces_of_one_name_differ_and_are_offered_a_free_name(world, owner):
    world.write("a", bytes(2048))
    workspaces.delete(world.actor, world.workspace)
    second = workspaces.create(
        world.actor, name="w", labels={"run": "Ünï"}, expires_at=timezone.now()
    )
    workspaces.delete_expired()
    for name in ("w", "w-2"):
        workspaces.create(world.actor, name=name)
    listed = Page(owner.get(f"{world.team_url}/deleted"))
    newer, older = listed.text.split("Bring back")[:2]
    found = owner.get(f"{world.team_url}/deleted", {"q": "üNÏ"}).context["rows"]

    assert all(fact in newer for fact in ("run=Ünï", "0 revisions", "Expired", second.id.hex[:8]))
    assert all(fact in older for fact in ("1 revision", "Deleted", world.workspace.id.hex[:8]))
    assert listed.values("input", "value").count("w-3") == 2
    assert [row[0].id for row in found] == [second.id]


@pytest.mark.parametrize(("name", "status", "cause"), [("a b", 400, "letters"), ("x", 409, "x")])
def test_a_refused_name_stays_in_the_list_of_deleted_workspaces(world, owner, name, status, cause):
    workspaces.create(world.actor, name="x")
    workspaces.delete(world.actor, world.workspace)
    refused = owner.post(f"{world.team_url}/deleted/{world.workspace.id}/restore", {"name": name})
    [(_, typed, problem)] = refused.context["rows"]

    assert (refused.status_code, typed) == (status, name)
    assert cause in problem
    assert problem in Page(refused).text


def test_every_deleted_workspace_of_one_name_can_be_reached(world, owner, monkeypatch):
    monkeypatch.setattr("webui.views.workspaces.PAGE", 1)
    workspaces.delete(world.actor, world.workspace)
    workspaces.delete(world.actor, workspaces.create(world.actor, name="w"))
    url = f"{world.team_url}/deleted"
    older = owner.get(url + owner.get(url, {"q": "w"}).context["following"]).context

    assert [row[0].id for row in older["rows"]] == [world.workspace.id]
    assert not older["following"]


@pytest.mark.parametrize("extra", ["admin", "operator"])
def test_a_token_is_shown_once_and_is_limited_to_its_workspace(world, owner, extra):
    url = f"{world.url}/connect"
    assert owner.post(url, {"name": "a", "scopes": ["read", extra]}).status_code == 400
    response = owner.post(url, {"name": "it's", "scopes": ["exec"], "expires_at": "1"})
    made = response.context["made"]
    actor = tokens.authenticate(made["secret"], "")

    assert (actor.scopes, actor.workspace_id) == ({"exec"}, world.workspace.id)
    assert shlex.split(made["curl"])[2] == f"Authorization: Bearer {made['secret']}"
    assert (response["Cache-Control"], made["secret"] in Page(owner.get(url)).text) == (
        "no-store",
        False,
    )
    owner.post(f"{url}/{made['token'].pk}/revoke")
    assert world.events("token.revoke")[0].actor == f"user:{owner.user}"


def test_a_direct_policy_is_offered_only_to_those_who_may_assign_it(world, owner):
    policies.create(world.actor, "wide-open", mode="direct")
    people = owner, world.person("admin", is_superuser=True)
    pages = [Page(one.get(f"{world.url}/settings")) for one in people]

    assert ["wide-open" in page.values("option", "value") for page in pages] == [False, True]
