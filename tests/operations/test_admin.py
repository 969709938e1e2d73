import json
import re

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.urls import reverse
from django.utils import timezone

from audit.models import Event, Review
from egress.models import Policy, Rule, Secret
from execution.models import Blob, Bookmark, Container, Execution, Module, NamedBackend, SystemFiles
from execution.services import templates
from mounts.models import Mount, Source
from sharing.services import artifact_tokens, artifacts
from workspaces.models import Member, Token, Workspace
from workspaces.services import teams, tokens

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
    assert events("team.create")[-1].actor == "user:admin"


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
