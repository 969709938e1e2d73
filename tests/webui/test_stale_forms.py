"""A page is opened, somebody else changes what it shows, and then it is saved."""

from datetime import timedelta
from html.parser import HTMLParser

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, Permission, User
from django.test import RequestFactory
from django.utils import timezone

from egress.models import Policy
from egress.services import policies, secrets
from execution.models import NamedBackend
from operations.admin import PasswordForm
from tests.egress.policies import allow
from workspaces.edit_admin import EditAdmin
from workspaces.forms import EditForm
from workspaces.models import Member, Team, Workspace
from workspaces.services import members, workspaces


class Opened(HTMLParser):
    """It holds what a browser would send for the untouched forms of a page."""

    def __init__(self, client, url, response=None):
        super().__init__()
        self.client, self.url, self.fields, self._open = client, url, {}, None
        self.feed((response or client.get(url)).text)

    def handle_starttag(self, tag, attributes):
        one = dict(attributes)
        if tag in ("select", "textarea"):
            self._open = tag, one["name"]
            self.fields[one["name"]] = [] if tag == "select" else ""
        elif tag == "option" and "selected" in one:
            self.fields[self._open[1]].append(one["value"])
        elif tag == "input" and "name" in one and one.get("type") != "submit":
            if one.get("type") != "checkbox":
                self.fields[one["name"]] = one.get("value", "")
            elif "checked" in one:
                self.fields.setdefault(one["name"], []).append(one.get("value", "on"))

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.fields[self._open[1]] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None

    def post(self, **typed):
        return self.client.post(self.url, self.fields | typed)

    def save(self, **typed):
        response = self.post(**typed)
        assert response.status_code in (302, 303), response.context["errors"]


@pytest.fixture
def in_admin(world, admin_client):
    def open_page(row):
        place = f"{row._meta.app_label}/{row._meta.model_name}"
        return Opened(admin_client, f"/admin/{place}/{row.pk}/change/")

    return open_page


def stored(world):
    return Workspace.objects.get(pk=world.workspace.pk)


def test_every_admin_and_inline_that_edits_rows_has_the_mechanism(world, admin_user):
    request = RequestFactory().get("/")
    request.user = admin_user
    admin.autodiscover()
    editing = [
        one
        for model, one in admin.site._registry.items()
        if one.has_change_permission(request, model())
    ]

    assert len(editing) >= 8
    for one in editing:
        assert isinstance(one, EditAdmin), one
        assert all(issubclass(part.form, EditForm) for part in (one, *one.inlines)), one


def test_saving_a_label_in_the_admin_changes_only_that(world, in_admin):
    first = {"egress": {"default": "all"}, "env": {"A": "1", "B": "2"}, "backends": []}
    workspaces.update(world.actor, world.workspace, labels={"a": "1"}, skills=True, **first)
    page = in_admin(world.workspace)
    theirs = {
        "name": "renamed",
        "egress": {"default": "none"},
        "env": {"A": "rotated"},
        "backends": ["shell"],
        "skills": False,
        "local_paths": ["cache"],
        "expires_at": timezone.now() + timedelta(days=1, microseconds=1),
    }
    workspaces.update(world.actor, world.workspace, labels={"a": "2", "b": "2"}, **theirs)
    page.save(labels='{"a": "1", "mine": "x"}')

    assert {name: getattr(stored(world), name) for name in theirs} == theirs
    assert stored(world).labels == {"a": "2", "b": "2", "mine": "x"}
    assert world.events("workspace.update")[-1].details["after"].keys() == {"labels"}


def test_a_form_that_was_refused_still_knows_what_its_user_changed(world, in_admin):
    workspaces.update(world.actor, world.workspace, egress={"default": "all"}, env={"A": "1"})
    page = in_admin(world.workspace)
    workspaces.update(world.actor, world.workspace, egress={"default": "none"})
    refused = page.post(name="not a name", egress='{"default": "all", "shell": "npm"}', env="{}")
    Opened(page.client, page.url, refused).save(name="w")

    assert (stored(world).egress, stored(world).env) == ({"default": "none", "shell": "npm"}, {})


def test_settings_merge_env_labels_and_lists_by_entry(world, owner):
    first = {"env": {"KEY": "old", "GONE": "1", "X": "1"}, "labels": {"a": "1"}}
    workspaces.update(world.actor, world.workspace, local_paths=["a"], **first)
    page = Opened(owner, f"{world.url}/settings")
    theirs = {"env": {"KEY": "new", "X": "1"}, "labels": {"b": "2"}, "local_paths": ["b"]}
    workspaces.update(world.actor, world.workspace, backends=["shell", "javascript"], **theirs)
    page.save(
        env="KEY=old\r\nGONE=1\r\nMINE=x",
        labels="a=1\r\nc=3",
        local_paths="a\r\nc",
        backends=["container", "shell"],
    )
    now = stored(world)

    assert (now.env, now.labels) == ({"KEY": "new", "MINE": "x"}, {"b": "2", "c": "3"})
    assert (now.local_paths, now.backends) == (["b", "c"], ["shell"])


def test_an_edit_that_lands_while_a_form_is_being_checked_stays(world):
    read = stored(world)
    workspaces.update(world.actor, world.workspace, env={"THEIRS": "1"})
    workspaces.update(world.actor, read, merge=True, env={"MINE": "2"})

    assert stored(world).env == {"THEIRS": "1", "MINE": "2"}


def test_a_users_page_gives_back_no_right(world, in_admin):
    user = User.objects.create_superuser("ann")
    old, new = (Group.objects.create(name=name) for name in ("old", "new"))
    user.groups.add(old)
    user.user_permissions.add(Permission.objects.first())
    page = in_admin(user)
    taken = {"is_active": False, "is_superuser": False, "last_login": timezone.now()}
    User.objects.filter(pk=user.pk).update(**taken)
    user.groups.clear()
    user.user_permissions.clear()
    page.save(first_name="Ann", groups=[old.pk, new.pk])

    assert User.objects.filter(first_name="Ann", date_joined=user.date_joined, **taken).exists()
    assert (list(user.groups.all()), user.user_permissions.count()) == ([new], 0)


def test_a_new_password_does_not_enable_an_account_again(world):
    user = User.objects.create_user("ann")
    form = PasswordForm(user, dict.fromkeys(("password1", "password2"), "long and unusual"))
    User.objects.filter(pk=user.pk).update(is_active=False)
    assert form.is_valid()
    form.save()
    user.refresh_from_db()

    assert (user.is_active, user.check_password("long and unusual")) == (False, True)


def test_groups_teams_and_secrets(world, in_admin):
    group = Group.objects.create(name="g")
    group.permissions.add(Permission.objects.first())
    secret = secrets.create(world.actor, "s", "hush", hosts=["a.test", "b.test"])
    pages = [in_admin(row) for row in (group, world.team, secret)]
    group.permissions.clear()
    Team.objects.filter(pk=world.team.pk).update(max_running=1)
    secrets.update(world.actor, "s", hosts=["a.test"], format="Bearer {value}")
    pages[0].save(name="h")
    pages[1].save(max_containers="2")
    pages[2].save(header="X-Key", hosts="a.test, b.test, c.test")
    secret.refresh_from_db()

    assert Group.objects.get(name="h").permissions.count() == 0
    assert Team.objects.filter(max_running=1, max_containers=2).exists()
    assert (secret.hosts, secret.format) == (["a.test", "c.test"], "Bearer {value}")
    assert secret.header == "X-Key"


def test_a_role_that_was_left_alone_is_not_given_back(world, owner, in_admin):
    member = world.person("admin").member
    pages = [in_admin(member), Opened(owner, f"{world.team_url}/members")]
    pages[1].url += f"/{member.pk}/role"
    members.change_role(world.actor, member.pk, "viewer")
    for page in pages:
        page.save(role="admin")
        assert Member.objects.get(pk=member.pk).role == "viewer"

    pages[1].save(role="editor")
    assert Member.objects.get(pk=member.pk).role == "editor"


def test_a_backend_and_its_modules(world, in_admin):
    backend = NamedBackend.objects.create(id="js", kind="javascript")
    renamed, left, gone = (backend.modules.create(name=n, source=" a\nb\n") for n in "xyz")
    page = in_admin(backend)
    NamedBackend.objects.update(access="read-only")
    backend.modules.filter(pk=renamed.pk).update(source="fixed\n")
    gone.delete()
    backend.modules.create(name="added", source="1")
    assert "was deleted after you opened" in page.post(**{"modules-2-source": "2"}).text
    page.save(**{"timeout_ms": "5", "modules-0-name": "w"})

    assert NamedBackend.objects.filter(access="read-only", timeout_ms=5).exists()
    assert backend.module_sources() == {"w": "fixed\n", left.name: " a\nb\n", "added": "1"}


def test_a_policy_keeps_its_rules_and_refuses_a_page_that_is_out_of_date(world, in_admin):
    rules = [allow("a.test", ports=[1, "3-4"], methods=["GET"]), allow("b.test")]
    policies.create(world.actor, "p", rules=rules, include=["npm"])
    in_admin(Policy.objects.get()).save(report_only="on")
    page = in_admin(Policy.objects.get())
    assert Policy.objects.get().described()["rules"] == rules
    theirs = policies.update(world.actor, "p", rules=rules[1:], report_only=False)

    assert "changed after you opened it" in page.post(mode="all").text
    assert Policy.objects.get().described() == theirs
