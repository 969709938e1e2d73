import json

import pytest
from django.contrib.auth.models import Permission

from audit.models import Event
from primitives.errors import DeskhandError
from tests.webui.world import Page, World
from workspaces.access import Actor
from workspaces.models import Team
from workspaces.quotas import limits, rate
from workspaces.services import teams

pytestmark = pytest.mark.django_db


def test_a_superuser_sets_limits_even_on_the_default_team(admin_client):
    team = teams.default()
    form = {"name": "renamed", "max_running": 3}
    admin_client.post(f"/admin/workspaces/team/{team.pk}/change/", form)
    team.refresh_from_db()
    detail = json.loads(Event.objects.get(action="team.update").detail)

    assert (team.name, team.max_running) == ("default", 3)
    assert (detail["before"]["max_running"], detail["after"]) == (None, {"max_running": 3})


def test_other_staff_cannot_change_limits():
    world = World()
    Team.objects.update(max_running=3)
    staff = world.person("admin", is_staff=True)
    staff.user.user_permissions.add(Permission.objects.get(codename="change_team"))
    form = {"name": "renamed", "max_running": 99}
    staff.post(f"/admin/workspaces/team/{world.team.pk}/change/", form)

    assert Team.objects.get(name="renamed").max_running == 3


def test_people_see_the_limits_and_are_not_held_to_the_rate():
    world = World()
    Team.objects.update(max_requests_per_minute=1, max_containers=4)
    limits.forget(world.team.id)
    rate.admit(agent := Actor("agent", world.team.id))
    with pytest.raises(DeskhandError):
        rate.admit(agent)
    text = Page(world.person("viewer").get(world.team_url)).text

    assert "1 of 1 requests a minute" in text
    assert "0 of 4 containers" in text
