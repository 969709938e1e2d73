import json
import re
from datetime import timedelta
from urllib.parse import urljoin

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group, Permission, User
from django.urls import reverse
from django.utils import timezone

from audit.models import Event, Review
from egress.models import Policy, Rule, Secret
from execution.models import Blob, Bookmark, Container, Execution, Module, NamedBackend, SystemFiles
from execution.services import templates
from mounts.models import Mount, Source
from primitives.errors import DeskhandError
from sharing.services import artifact_tokens, artifacts
from tests.webui.world import Page
from workspaces.models import Member, Team, Token, Workspace
from workspaces.services import housekeeping, teams, tokens

FORM = {
    "name": "made",
    "backends": "null",
    "egress": "{}",
    "env": '{"KEY": "hidden"}',
    "labels": "",
}


def events(action):
    return list(Event.objects.filter(action=action).order_by("seq"))


@pytest.fixture
def made(admin_client):
    admin_client.post("/admin/workspaces/workspace/add/", FORM | {"team": teams.default().pk})
    return Workspace.objects.get(name="made")


def test_every_model_has_pages_that_open(admin_client, made):
    tokens.create(tokens.Actor("test", made.team_id), "<b>bold</b>", ["read"])
    Execution.objects.create(workspace=made, name="e", may_write=True, source="<b>bold</b>")
    Container.objects.create(workspace=made, name="e", renewed_at=timezone.now())
    backend = NamedBackend.objects.create(id="e", kind="javascript")
    Module.objects.create(backend=backend, name="m", source="<b>bold</b>")
    Rule.objects.create(policy=Policy.objects.create(team=made.team, name="e"), host="<b>bold</b>")
    Workspace.objects.create(team=made.team, name="e", deleted_at=timezone.now())
    Secret.objects.create(team=made.team, name="e", hosts=["<b>bold</b>"])
    Member.objects.create(team=made.team, user=User.objects.get())
    Review.objects.create(event=Event.objects.first(), verdict="flagged", note="<b>bold</b>")
    actor = tokens.Actor("<b>bold</b>", made.team_id)
    artifact_tokens.create(actor, made, artifacts.create(actor, made, "e", "<b>bold</b>").name)
    templates.save(actor, made, "e")
    made.assets.create(name="<b>bold</b>", path="e", size=0, expires_at=timezone.now())
    made.previews.create(backend="container", port=80, expires_at=timezone.now())
    source = Source.objects.create(team=made.team, name="e", kind="storage", location="<b>bold</b>")
    Mount.objects.create(workspace=made, path="e", source=source)
    ours, inline = (
        ("audit", "workspaces", "execution", "egress", "sharing", "mounts"),
        (Module, Rule, Bookmark, Blob, SystemFiles),
    )
    models = [m for m in apps.get_models() if m._meta.app_label in ours and m not in inline]
    admin.autodiscover()

    assert all(admin.site.is_registered(model) for model in models)
    assert admin.site.check(None) == []
    for model in models:
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        for url in (
            reverse(f"{name}_changelist") + "?q=e",
            reverse(
                f"{name}_change", args=[(made if model is Workspace else model.objects.first()).pk]
            ),
        ):
            response = admin_client.get(url)
            assert (response.status_code, b"<b>bold" in response.content) == (200, False)
    assert len(events("admin.view")) == 2 * len(models)
    assert sorted(e.workspace for e in events("admin.view") if e.workspace) == ["e", *["made"] * 7]


def test_logins_and_logouts_are_audited(client, admin_user):
    for name, password in (("admin", "wrong"), ("my-password", ""), ("admin", "password")):
        client.post("/admin/login/", {"username": name, "password": password})
    client.post("/admin/logout/")

    assert [(e.actor, e.outcome, e.target) for e in events("auth.login")] == [
        ("anonymous", "denied", "admin"),
        ("anonymous", "denied", ""),
        ("user:admin", "allowed", ""),
    ]
    assert [event.actor for event in events("auth.logout")] == ["user:admin"]


def test_workspace_edits_go_through_the_services(admin_client, made):
    url = f"/admin/workspaces/workspace/{made.pk}"
    refused = admin_client.post(f"{url}/change/", FORM | {"backends": '["gpu"]'})
    admin_client.post(f"{url}/change/", FORM | {"backends": "[]"})
    admin_client.post(f"{url}/delete/", {"post": "yes"})
    made.refresh_from_db()

    assert b"no backend" in refused.content
    assert (made.store_path.exists(), made.backends, bool(made.deleted_at)) == (True, [], True)
    assert json.loads(events("workspace.update")[0].detail)["after"] == {"backends": []}
    assert [event.actor for event in events("workspace.delete")] == ["user:admin"]
    assert not Event.objects.filter(detail__contains="hidden")


def test_a_deleted_workspace_is_brought_back(admin_client, made):
    admin_client.post(f"/admin/workspaces/workspace/{made.pk}/delete/", {"post": "yes"})
    chosen = {"action": "bring_back", "_selected_action": made.pk}
    admin_client.post("/admin/workspaces/deletedworkspace/", chosen)
    made.refresh_from_db()

    assert (made.deleted_at, events("workspace.undelete")[0].actor) == (None, "user:admin")


def test_a_token_is_shown_once_and_can_be_revoked(admin_client):
    form = {"team": teams.default().pk, "name": "t", "scopes": ["read"]}
    page = admin_client.post("/admin/workspaces/token/add/", form).content.decode()
    secret = re.search(r'id="secret">([^<]+)', page)[1]
    assert tokens.authenticate(secret, "").scopes == {"read"}

    chosen = {"action": "revoke", "_selected_action": Token.objects.get().pk}
    admin_client.post("/admin/workspaces/token/", chosen)

    assert Token.objects.get().why_unusable == "revoked"
    assert (len(events("token.create")), len(events("token.revoke"))) == (1, 1)


def test_user_and_team_edits_are_audited(admin_client):
    passwords = dict.fromkeys(("password1", "password2"), "long and unusual")
    admin_client.post("/admin/auth/user/add/", {"username": "new", **passwords})
    admin_client.post(
        f"/admin/auth/user/{User.objects.get(username='new').pk}/delete/", {"post": 1}
    )
    admin_client.post("/admin/workspaces/team/add/", {"name": "second"})

    assert [event.target for event in events("user.create") + events("user.delete")] == ["new"] * 2
    assert Event.objects.get(action="team.create", target="second").actor == "user:admin"


def test_not_even_a_superuser_changes_an_event(admin_client, made):
    url = f"/admin/audit/event/{Event.objects.first().pk}"

    for response in (admin_client.post(f"{url}/{verb}/") for verb in ("change", "delete")):
        assert response.status_code == 403
    assert [event.outcome for event in events("admin.view")] == ["denied", "denied"]


def test_an_execution_can_be_killed(admin_client, made):
    queued = Execution.objects.create(workspace=made, name="e", may_write=True)
    admin_client.post(
        "/admin/execution/execution/", {"action": "kill", "_selected_action": queued.pk}
    )
    queued.refresh_from_db()

    assert (queued.status, events("exec.kill")[0].actor) == ("cancelled", "user:admin")


def history():
    return [entry.get_change_message() for entry in LogEntry.objects.order_by("id")]


@pytest.fixture
def ada(db):
    user = User.objects.create_user("ada")
    for name, role in (("one", "admin"), ("two", "viewer")):
        Member.objects.create(team=teams.ensure(name, "test"), user=user, role=role)
    return user


def edit_user(client, user, **fields):
    joined = {"date_joined_0": f"{user.date_joined:%F}", "date_joined_1": f"{user.date_joined:%T}"}
    form = {"username": user.username, "is_active": "on", **joined, **fields}
    assert client.post(f"/admin/auth/user/{user.pk}/change/", form).status_code == 302


@pytest.mark.parametrize("in_bulk", [False, True])
def test_deleting_a_user_is_recorded_in_each_of_their_teams(admin_client, ada, in_bulk):
    chosen = {"action": "delete_selected", "_selected_action": ada.pk, "post": "yes"}
    admin_client.post("/admin/auth/user/" + f"{ada.pk}/delete/" * (not in_bulk), chosen)

    assert {
        (e.team_id, e.actor, e.target, e.details["before"]) for e in events("member.delete")
    } == {
        (Team.objects.get(name=name).pk, "user:admin", "ada", role)
        for name, role in (("one", "admin"), ("two", "viewer"))
    }
    assert events("user.delete")[0].details["before"]["is_active"] is True


def test_a_users_new_rights_are_in_the_event_and_in_history(admin_client, ada):
    group, right = Group.objects.create(name="ops"), Permission.objects.get(codename="add_token")
    edit_user(admin_client, ada, is_superuser="on", groups=group.pk, user_permissions=right.pk)
    detail = events("user.update")[0].details

    assert detail["before"] == {"is_superuser": False, "groups": [], "permissions": []}
    assert detail["after"] == {
        "is_superuser": True,
        "groups": ["ops"],
        "permissions": ["workspaces.add_token"],
    }
    assert history() == [
        "Changed is superuser from no to yes. Added to groups: ops. "
        "Added to permissions: workspaces.add_token."
    ]
    assert events("member.update") == []


def test_a_team_is_told_when_a_members_account_is_disabled(admin_client, ada):
    edit_user(admin_client, ada, is_active="")

    assert [event.details["account"] for event in events("member.update")] == [
        {"is_active": {"before": True, "after": False}}
    ] * 2


def test_a_new_password_is_recorded_without_its_hash(admin_client, ada):
    new = dict.fromkeys(("password1", "password2"), "long and unusual")
    admin_client.post(f"/admin/auth/user/{ada.pk}/password/", new | {"usable_password": "true"})
    (event,) = events("user.update")

    assert (event.target, set(event.details)) == ("ada", {"address", "changes"})
    assert "password" in event.detail.lower()


def test_a_groups_events_say_who_gains_and_loses_what(admin_client, ada):
    right = Permission.objects.get(codename="add_token")
    admin_client.post("/admin/auth/group/add/", {"name": "ops"})
    ada.groups.add(group := Group.objects.get())
    url = f"/admin/auth/group/{group.pk}"
    admin_client.post(f"{url}/change/", {"name": "ops", "permissions": right.pk})
    admin_client.post(f"{url}/delete/", {"post": "yes"})
    rights = {"permissions": ["workspaces.add_token"]}

    assert events("group.create")[0].details["after"]["permissions"] == []
    assert events("group.update")[0].details["after"] == rights
    assert events("group.delete")[0].details["before"] == rights | {"name": "ops", "users": ["ada"]}


def test_history_has_values_and_actions(admin_client, ada, made):
    member = ada.memberships.get(role="viewer")
    token, _ = tokens.create(tokens.Actor("test", made.team_id), "t", ["read"], made)
    for url, form in {
        f"member/{member.pk}/change/": {"role": "editor"},
        f"team/{member.team_id}/change/": {"name": "two", "max_running": 3},
        "token/": {"action": "revoke", "_selected_action": token.pk},
        f"workspace/{made.pk}/delete/": {"post": "yes"},
        "deletedworkspace/": {"action": "bring_back", "_selected_action": made.pk},
    }.items():
        admin_client.post(f"/admin/workspaces/{url}", form)

    assert history()[1:4] == [
        "Changed role from “viewer” to “editor”.",
        "Changed max running from empty to “3”.",
        "Revoked.",
    ]
    assert (
        "Brought back." in admin_client.get(f"/admin/workspaces/workspace/{made.pk}/history/").text
    )
    assert events("token.revoke")[0].workspace == "made"


def test_erasing_a_workspace_records_the_tokens_that_go_with_it(made):
    token, _ = tokens.create(tokens.Actor("test", made.team_id), "t", ["audit"], made)
    Workspace.objects.update(deleted_at=timezone.now() - timedelta(days=30))
    housekeeping.erase_deleted()

    assert events("workspace.purge")[0].details == {"tokens": [str(token)]}


def test_a_services_refusal_keeps_what_was_typed(admin_client, monkeypatch):
    def refuse(*_, **__):
        raise DeskhandError("ENOSPC", "The disk is full.")

    monkeypatch.setattr("workspaces.services.workspaces.create", refuse)
    form = FORM | {"team": teams.default().pk, "labels": '{"typed": "this"}'}
    page = admin_client.post("/admin/workspaces/workspace/add/", form).text

    assert ("The disk is full." in page, "typed" in page, history()) == (True, True, [])


@pytest.mark.parametrize(
    "rights",
    [
        "(view|add)_(user|team|member|workspace|token|policy)",
        "add_.*",
        "(change|delete)_(user|team|workspace)",
        "(view|change)_(member|token|policy|review)",
    ],
)
def test_staff_are_offered_no_link_that_is_refused(client, made, ada, rights):
    Review.objects.create(event=Event.objects.first(), verdict="flagged")
    tokens.create(tokens.Actor("test", made.team_id), "t", ["read"])
    Policy.objects.create(team=made.team, name="p")
    clerk = User.objects.create_user("clerk", is_staff=True)
    clerk.user_permissions.set(Permission.objects.filter(codename__regex=f"^{rights}$"))
    client.force_login(clerk)
    seen, waiting = set(), {"/admin/"}
    while waiting:
        seen.add(url := waiting.pop())
        response = client.get(url, follow=True)
        assert response.status_code == 200, url
        links = {urljoin(url, one).partition("?")[0] for one in Page(response).values("a", "href")}
        waiting |= {one for one in links if re.match("/(admin|teams)/[^#]*$", one)} - seen

    assert len(seen) >= 8
