import html
import json
import re
import shlex
from itertools import combinations

import pytest

from tests.webui.world import Page, World
from workspaces.models import Token
from workspaces.services import workspaces

SCOPES = ("read", "write", "exec", "manage", "audit")


@pytest.mark.parametrize("url", ["/admin/workspaces/token/add/", "/teams/crew/connect"])
def test_loading_a_new_tokens_page_again_makes_no_second_token(world, admin_client, url):
    def opened():
        inputs = [one for tag, one in Page(admin_client.get(url)).elements if tag == "input"]
        csrf = [one["value"] for one in inputs if one.get("name") == "csrfmiddlewaretoken"][-1]
        return {"team": world.team.pk, "name": "t", "scopes": "read", "csrfmiddlewaretoken": csrf}

    form = opened()
    first, again = (admin_client.post(url, form).text for _ in range(2))

    assert ('id="secret"' in first, 'id="secret"' in again) == (True, False)
    assert ("made its token already" in again, Token.objects.count()) == (True, 1)
    admin_client.post(url, opened())
    assert Token.objects.count() == 2


def snippets(client, url, scopes):
    page = client.post(f"{url}/connect", {"name": "t", "scopes": scopes}).text
    return {k: html.unescape(v) for k, v in re.findall(r'<pre id="(\w+)">(.*?)</pre>', page, re.S)}


def test_every_snippet_is_allowed_for_every_set_of_scopes(application):
    world = World()
    owner = world.person("admin")
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    for scopes in (one for size in range(1, 6) for one in combinations(SCOPES, size)):
        for url in (world.url, world.team_url):
            made = snippets(owner, url, scopes)
            api = application.client(made["secret"])
            _, _, header, address, *body = shlex.split(made["curl"])
            route = address.partition("/api/v1")[2]
            # No command can run here. Its missing source is noticed only once it is allowed.
            refusals = [api.post(route, json={})] if body else []
            replies = [] if body else [api.get(route)]
            if "python" in made:
                assert 'client.workspace("w")' in made["python"]
                if ".exec(" in made["python"]:
                    refusals.append(api.post("/workspaces/w/exec", json={}))
                else:
                    replies.append(api.get("/workspaces/w"))
            if "mcp" in made:
                server = json.loads(made["mcp"])["mcpServers"]["deskhand"]
                headers = server["headers"] | {"Accept": "application/json, text/event-stream"}
                address = server["url"].replace("http://testserver", application.url)
                replies.append(api.post(address, json=listing, headers=headers))

            assert header == f"Authorization: Bearer {made['secret']}"
            assert all(reply.status_code == 200 for reply in replies), (scopes, url)
            assert all("source" in reply.json()["error"]["message"] for reply in refusals)
            assert ("mcp" in made) == bool({*scopes} & {"read", "write", "exec"})


@pytest.mark.parametrize("backends", [[], ["javascript"]])
def test_no_snippet_runs_a_command_where_there_is_no_shell(world, owner, backends):
    workspaces.update(world.actor, world.workspace, backends=backends)
    made = snippets(owner, world.url, ["exec"])

    assert (made["curl"][-8:], made["python"][-7:]) == ("/fs/list", "info())")
