import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from execution.models import Execution
from tests.webui.world import Page
from webui.views.settings import Pairs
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
    assert listed("city=zürich") == [("other", 0)]
    assert listed("team=bill") == []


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


@given(
    st.dictionaries(st.text(min_size=1), st.text()) | st.dictionaries(*[st.text("a=#'\" \\")] * 2)
)
def test_any_pairs_come_back_from_the_form_as_they_were(pairs):
    assert Pairs().to_python(Pairs().prepare_value(pairs)) == pairs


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
