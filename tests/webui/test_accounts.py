import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db.models import F
from django.test import Client

from audit.models import Event
from primitives.errors import DeskhandError
from tests.webui.world import Page, World
from webui import throttle
from webui.models import Attempt
from workspaces.models import Member
from workspaces.services import members, uploads


@pytest.fixture
def user(world):
    return User.objects.create_user("ada", password="right")


def sign_in(password, name="ada", address="10.0.0.1", url="/login", **more):
    fields = {"username": name, "password": password, **more}
    return Client().post(url, fields, REMOTE_ADDR=address)


def test_guessing_is_throttled_at_both_doors_until_the_window_has_passed(user):
    spellings = ["ada", " ada ", "ａda", "ada", "ada"]
    assert [sign_in("wrong", name).status_code for name in spellings] == [400] * 5
    refused = [sign_in("right", url=url) for url in ("/login", "/admin/login/")]

    assert [one.status_code for one in refused] == [429, 429]
    assert 890 < int(refused[0]["Retry-After"]) <= 900
    assert json.loads(Event.objects.latest("id").detail)["reason"] == "throttled"
    assert sign_in("right", address="10.0.0.2").status_code == 303
    Attempt.objects.update(time=F("time") - timedelta(seconds=900))
    assert sign_in("right").status_code == 303


@pytest.mark.parametrize(
    ("names", "addresses", "allowed"),
    [("n{}", "10.0.0.1", 30), ("ada", "10.0.0.{}", 50), ("ada", "2001:db8::{}", 5)],
)
def test_varying_the_name_or_the_address_has_limits_too(db, names, addresses, allowed):
    for number in range(allowed):  # None has ended, as when they come side by side.
        throttle.begin(names.format(number), addresses.format(number))
    with pytest.raises(DeskhandError, match="Try again in 15 minutes"):
        throttle.begin(names.format(99), addresses.format(99))


def test_a_success_forgives_earlier_slips(user):
    statuses = [sign_in(password).status_code for password in (["wrong"] * 4 + ["right"]) * 2]
    assert statuses == ([400] * 4 + [303]) * 2


@pytest.mark.parametrize("wanted", ["//evil.test", "https://evil.test", "/\\evil.test", "x"])
def test_signing_in_leads_only_to_this_site(user, wanted):
    assert sign_in("right", next=wanted)["Location"] == "/"
    assert sign_in("right", next="/teams/a?q=1")["Location"] == "/teams/a?q=1"


def test_a_new_password_ends_other_sessions(user):
    here, there = Client(), Client()
    here.force_login(user)
    there.force_login(user)
    new = dict.fromkeys(("new_password1", "new_password2"), "long and unusual")

    assert here.post("/password", new | {"old_password": "wrong"}).status_code == 400
    assert here.post("/password", new | {"old_password": "right"}).status_code == 303
    assert "You are in no team yet" in Page(here.get("/")).text
    assert there.get("/").status_code == 303
    changes = Event.objects.filter(action="auth.password_change").order_by("seq")
    assert [event.outcome for event in changes] == ["denied", "allowed"]


def test_the_start_page_lists_only_ones_own_teams(world, editor):
    assert editor.get("/")["Location"] == "/teams/crew"
    Member.objects.create(team=World("second").team, user=editor.user)
    World("third")
    links = Page(editor.get("/")).values("a", "href")
    assert [link for link in links if "teams" in link] == ["/teams/crew", "/teams/second"]


def test_an_admin_adds_changes_and_removes_a_member(world, owner):
    newcomer, url = world.person("outsider"), f"{world.team_url}/members"
    assert owner.post(f"{url}/add", {"username": "nobody", "role": "viewer"}).status_code == 404
    owner.post(f"{url}/add", {"username": newcomer.user.username, "role": "viewer"})
    member = Member.objects.get(user=newcomer.user).pk
    statuses = [newcomer.get(f"{world.url}/settings").status_code]
    for verb in ("role", "remove"):
        owner.post(f"{url}/{member}/{verb}", {"role": "editor"})
        statuses.append(newcomer.get(f"{world.url}/settings").status_code)

    assert statuses == [403, 200, 404]
    assert json.loads(world.events("member.update")[0].detail) == {
        "before": "viewer",
        "after": "editor",
    }
    assert owner.post(f"{url}/{owner.member.pk}/remove").status_code == 409


def test_an_upload_does_not_outlast_its_role(world, editor):
    (actor,) = members.actors_of(editor.user).values()
    upload = uploads.FileUpload(actor, world.workspace, b"late")
    members.change_role(world.actor, editor.member.pk, "viewer")

    with pytest.raises(DeskhandError, match="role"):
        upload.finish()
    assert world.head == 0


def test_the_admin_and_the_pages_link_to_each_other(world, admin_client):
    execution, event = world.ran("e"), world.denied()
    for admin_url, page_url in {
        f"workspaces/workspace/{world.workspace.pk}": world.url,
        f"workspaces/team/{world.team.pk}": world.team_url,
        f"execution/execution/{execution.pk}": f"{world.url}/executions/e",
        f"audit/event/{event.pk}": f"{world.team_url}/audit/{event.seq}",
    }.items():
        assert page_url in Page(admin_client.get(f"/admin/{admin_url}/change/")).values("a", "href")
        assert "/admin/" in Page(admin_client.get(page_url)).values("a", "href")


def test_the_admins_search_keeps_to_permissions(world, admin_client):
    link = f"/admin/workspaces/team/{world.team.pk}/change/"
    clerk = world.person("outsider", is_staff=True)

    assert link in Page(admin_client.get("/admin/search/?q=crew")).values("a", "href")
    assert "Nothing was found" in Page(clerk.get("/admin/search/?q=crew")).text


@pytest.mark.parametrize("addresses", [["10.0.0.1"] * 5, [f"10.0.0.{n}" for n in range(50)]])
def test_a_password_that_is_reset_works_at_once_and_is_throttled_anew(user, addresses):
    for address in addresses:
        throttle.begin("ada", address)
    assert sign_in("right").status_code == 429
    user.set_password("new")
    user.save()

    assert sign_in("new").status_code == 303
    assert [sign_in("wrong").status_code for _ in range(6)] == [400] * 5 + [429]


def test_the_last_admin_is_not_offered_to_step_down(world, owner):
    def is_offered():
        actions = Page(owner.get(f"{world.team_url}/members")).values("form", "action")
        return f"{world.team_url}/members/{owner.member.pk}/role" in actions

    world.person("admin", is_active=False)
    assert not is_offered()
    world.person("admin")
    assert is_offered()
