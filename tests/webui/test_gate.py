"""Walks the URL table itself, so that a new page cannot be left without its gate."""

import re
from urllib.parse import quote

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import URLResolver

from audit.models import Event
from egress.services import policies
from sharing.services import artifact_tokens, artifacts, assets
from tests.egress.policies import allow
from tests.webui.world import MARKUP, Page, World
from webui.urls import urlpatterns
from workspaces.services import events, snapshots, teams, tokens, workspaces
from workspaces.store import Author
from workspaces.stores import open_store

PUBLIC = {"", "login", "logout", "password"}
# Written out apart from the code's own declarations. All else is for editors.
FOR_VIEWERS = (
    r"GET teams/<name:team>(/members|/templates(/<name:template>)?"
    r"|/audit|/audit/chain|/audit/export.*|/audit/<number:seq>)?"
    r"|POST .*/audit/verify"
    r"|GET .*/<name:workspace>(/(files|tree|raw|archive|search|timeline)<.*|/console(/live)?"
    r"|/mounts|/shared|/artifacts/<name:artifact>|/running|/terminal(/<name:name>)?"
    r"|/forks|/compare/<name:other>|/merge/<name:source>"
    r"|/compare|/revisions/<number:number>|/executions/<name:name>"
    r"(/live|/<stream:stream>|/attach|/replay|/recording|/results/<number:index>)?)?"
)
FOR_ADMINS = r"\w+ .*/(connect.*|deleted.*|members/.*|allow|policies.*)"
_IDS = """token member deleted name snapshot policy artifact asset mount preview template other
source"""
FOLDERS = r".*/(tree|search|new-file|new-folder)<"


def _views(patterns, prefix=""):
    for entry in patterns:
        if isinstance(entry, URLResolver):
            yield from _views(entry.url_patterns, prefix + str(entry.pattern))
        else:
            yield prefix + str(entry.pattern), entry.callback


VIEWS = dict(_views(urlpatterns))
ROUTES = [(m, route) for route, view in VIEWS.items() for m in getattr(view, "methods", ())]


def address(route, parts):
    path = parts["path"].partition("/")[0] if re.match(FOLDERS, route) else parts["path"]
    filled = parts | {"path": "/" + quote(path)}
    found = "/" + re.sub(r"<\w+:(\w+)>", lambda name: str(filled[name[1]]), route)
    return found + ("?q=evil" if "/search<" in route else "")


def send(client, method, route, parts):
    return client.generic(method, address(route, parts), follow=method == "GET")


def status_of(route):
    """A plain GET is not a WebSocket's handshake."""
    return 400 if route.endswith("/attach") else 303 if route.endswith("/verify") else 200


def state():
    """All that a person could change. Sessions, the log and its tallies move with every look."""
    tables = connection.introspection.table_names()
    with connection.cursor() as cursor:
        return {
            table: cursor.execute(f"SELECT * FROM {table}").fetchall()
            for table in tables
            if not table.startswith(("webui_", "django_session", "audit_event"))
        }


def test_only_signing_in_is_outside_the_gate():
    assert {route for route, view in VIEWS.items() if not hasattr(view, "action")} == PUBLIC
    assert len(ROUTES) > 55


def test_nobody_who_is_signed_out_gets_anything(world):
    parts = world.furnish()
    for method, route in ROUTES:
        response = Client().generic(method, address(route, parts))
        expected = (303, "/login?next=") if method == "GET" else (401, "")
        assert (response.status_code, response.get("Location", "")[:12]) == expected, route


def test_an_outsider_sees_what_they_would_see_of_no_team(world):
    parts, outsider = world.furnish(), World("others").person("admin", is_staff=True)
    teams.default()  # It is told of teams that do not exist.
    before = state(), world.head
    for method, route in ROUTES:
        real, unreal = (
            send(outsider, method, route, parts | {"team": t}) for t in ("crew", "xxxx")
        )
        texts = [r.content.decode() if method == "PUT" else Page(r).text for r in (real, unreal)]
        assert (real.status_code, texts[0].replace("crew", "xxxx")) == (404, texts[1]), route
    told = Event.objects.filter(team_id=world.team.id, actor=f"user:{outsider.user}")

    assert list(told.values_list("outcome", flat=True)) == ["denied"] * len(ROUTES)
    assert (state(), world.head) == before


def test_ids_of_another_team_lead_nowhere(world):
    parts, other = world.furnish(), World("others")
    client, before = other.person("admin"), state()
    for method, route in ROUTES:
        if re.search(f":({'|'.join(_IDS.split())})>", route):
            url, body = address(route, parts | {"team": "others"}), {"name": "n", "role": "admin"}
            response = client.post(url, body) if method == "POST" else client.get(url)
            assert response.status_code == (404 if status_of(route) == 200 else 400), route
    assert state() == before


@pytest.mark.parametrize("role", ["viewer", "editor"])
def test_a_role_is_refused_all_that_is_beyond_it(world, role):
    parts, client = world.furnish(), world.person(role)
    before, refused = (state(), world.head), 0
    for method, route in ROUTES:
        named = f"{method} {route}"
        if re.fullmatch(FOR_VIEWERS, named):
            assert send(client, method, route, parts).status_code == status_of(route), named
        elif role == "viewer" or re.fullmatch(FOR_ADMINS, named):
            assert send(client, method, route, parts).status_code == 403, named
            refused += 1
    told = Event.objects.filter(actor=f"user:{client.user}", outcome="denied")

    assert ((state(), world.head), told.count()) == (before, refused)


def pages(client, parts):
    for method, route in ROUTES:
        if method == "GET":
            response = client.get(address(route, parts), follow=True)
            assert response.status_code == status_of(route), route
            if not response.streaming and response["Content-Type"] != "image/png":
                yield route, response


def test_no_get_changes_anything_and_no_post_works_without_its_csrf_token(world, owner):
    parts = world.furnish()
    before = state(), world.head
    list(pages(owner, parts))
    forged = Client(enforce_csrf_checks=True)
    forged.cookies = owner.cookies
    for method, route in ROUTES:
        if method != "GET":
            assert send(forged, method, route, parts).status_code == 403, route
        if ("GET", route) not in ROUTES:
            assert owner.get(address(route, parts)).status_code == 405, route
    assert (state(), world.head) == before


def test_a_viewer_is_offered_nothing_that_would_be_refused(world):
    parts, viewer = world.furnish(), world.person("viewer")
    offered = set()
    for method, route in ROUTES:
        if method == "GET" and re.fullmatch(FOR_VIEWERS, f"GET {route}"):
            response = viewer.get(address(route, parts))
            page = Page("" if response.streaming else response)
            offered |= {link.partition("#")[0] for link in page.values("a", "href")}
            posts = [one.get("action") for _, one in page.elements if one.get("method") == "post"]
            assert {*posts} <= {"/logout", "/teams/crew/audit/verify"}, route
    inside = sorted(link for link in offered if link.startswith("/teams/"))

    assert len(inside) > 30
    assert [link for link in inside if viewer.get(link).status_code not in (200, 404)] == []


def test_markup_stays_text_on_every_page(world):
    parts, root = world.furnish(), world.person("admin", is_superuser=True, is_staff=True)
    events.review(world.actor, parts["seq"], "flagged", MARKUP)
    showing = 0
    for route, response in pages(root, parts):
        page = Page(response)
        assert not [one for tag, one in page.elements if tag == "x-evil" or "onx" in one], route
        assert not [one for _, one in page.elements if "style" in one], route
        assert "script-src 'self';" in response["Content-Security-Policy"]
        showing += MARKUP in page.text
    assert showing >= 17


def test_a_page_makes_as_many_queries_for_much_as_for_little(world, owner):
    parts = world.furnish()

    def counts():
        found = {}
        for method, route in ROUTES * 2:  # The first round tallies what came before.
            if method == "GET":
                with CaptureQueriesContext(connection) as queries:
                    owner.get(address(route, parts), follow=True)
                found[route] = len(queries)
        return found

    little = counts()
    for number in range(12):
        other = workspaces.create(world.actor, name=f"w{number}")
        world.ran("e", workspace=other)
        if number % 2:
            workspaces.delete(world.actor, other)
        world.ran(f"e{number}", path=f"made{number}")
        world.write(f"{parts['path']}{number}", b"evil")
        world.person("viewer")
        artifacts.create(world.actor, world.workspace, f"a{number}")
        artifact_tokens.create(world.actor, world.workspace, "a")
        assets.publish(world.actor, world.workspace, f"made{number}".encode())
        policies.create(world.actor, f"p{number}", rules=[allow("c.test")])
        tokens.create(world.actor, "t", ["read"], world.workspace)
        snapshots.create(world.actor, world.workspace, f"s{number}")
        events.review(world.actor, world.denied(f"h{number}.test").seq, "flagged", "")
        events.review(world.actor, parts["seq"], "reviewed", "")

    assert counts() == little
    assert max(little.values()) < 45


def test_bad_parameters_are_refused_and_never_crash(world, owner):
    parts = world.furnish()
    with open_store(world.workspace) as store:
        store.edit(Author("test", "file.symlink"), lambda draft: draft.symlink(b"l", b"/etc"))
    names = "revision line from to first before start base path only run q cursor view snapshots"
    for value in ("\0", "-1", "9" * 18, "9" * 40, "../..", "l/x", "(", "é"):
        query = dict.fromkeys(f"{names} since until text actor action".split(), value)
        for method, route in ROUTES:
            for asked in (query, {"q": value, "path": value, "from": value, "text": value}):
                if method == "GET":
                    status = owner.get(address(route, parts).partition("?")[0], asked).status_code
                    assert status < 500, (route, value)
