"""The console's and the timeline's lists."""

import json

import pytest

from execution.models import Execution
from tests.webui.world import Page
from tests.workspaces.store.test_thinning import job
from webui.templatetags.ui import gist
from workspaces.services import snapshots, writing
from workspaces.store import Author, held
from workspaces.stores import open_store


def dry_run(world, name, seconds):
    with open_store(world.workspace) as store, store.draft() as draft:
        draft.write(b"f", draft.staging.add([b"x"]))
        until = held.hold(store, draft, draft.staging, Author("t", "x", execution=name), seconds)
    report = json.dumps({"changes": {"added": 1}, "held_until": until})
    fields = {"may_write": True, "backend": "shell", "status": "completed", "commit": "never"}
    Execution.objects.create(
        workspace=world.workspace, name=name, source=name, report=report, **fields
    )


def listed(client, url, **query):
    return [row["id"] for row in client.get(f"{url}/console", query).context["rows"]]


def numbers(client, url, **query):
    rows = client.get(f"{url}/timeline", query, follow=True).context["rows"]
    return [entry.revision.number for entry, _ in rows]


@pytest.mark.parametrize(
    ("source", "searched", "shown"),
    [
        ("#!/bin/sh\nset -eu\n\ncd app\n# Build.\nmake\r\nls\n", "", "… make ↵ ls"),
        ("import os\nfrom a import b\nb()", "", "… b()"),
        ("cd app && make", "", "cd app && make"),
        ("set -e", "", "set -e"),
        ("ls\n" * 500 + "rm Ünï", "ünÏ", "… rm Ünï"),
    ],
    ids=range(5),
)
def test_a_script_is_listed_by_what_it_does(source, searched, shown):
    assert gist(source, searched) == shown


def test_held_changes_show_their_deadline_and_are_told_from_lapsed_ones(world, editor):
    world.ran("kept")
    for name, seconds in (("waiting", 3600), ("late", -1), ("pushed-out", 3600)):
        dry_run(world, name, seconds)
    with open_store(world.workspace) as store:
        held.drop(store.db, "pushed-out")
    text = " ".join(Page(editor.get(f"{world.url}/console")).text.split())
    pages = [Page(editor.get(f"{world.url}/executions/{name}")) for name in ("waiting", "late")]

    assert (text.count("held, lapses in 60 minutes"), text.count(" lapsed ")) == (1, 2)
    assert "they lapse in 60 minutes, at" in pages[0].text
    assert ["Apply" in page.text for page in pages] == [True, False]
    assert listed(editor, world.url, changes="held") == ["waiting"]
    assert listed(editor, world.url, changes="kept") == ["kept"]


def test_the_console_finds_commands_and_its_filter_keeps_a_dry_run(world, editor):
    world.ran("a", "set -e\nrm Ünï (1).txt")
    world.ran("b", "ls")
    page = Page(editor.get(f"{world.url}/console", {"commit": "never"}))

    assert listed(editor, world.url, q="ünï (1)") == ["a"]
    assert listed(editor, world.url, q="TOKEN:", status="completed") == ["b", "a"]
    assert ("input", {"type": "hidden", "name": "commit", "value": "never"}) in page.elements


def test_the_timeline_folds_jobs_and_finds_revisions(world, editor):
    world.ran("e", "npm install")
    with open_store(world.workspace) as store:
        for turn in range(120):
            job(store, {b"log": b"%d" % turn})
    snapshots.create(world.actor, world.workspace, "mid-run", 60)
    world.write("Ünï.txt", b"")
    page = Page(editor.get(f"{world.url}/timeline"))

    assert numbers(editor, world.url) == [122, 121, 60, 1, 0]
    assert f"{world.url}/compare?from=60&to=121" in page.values("a", "href")
    assert numbers(editor, world.url, start=121, unfolded=1) == list(range(121, 71, -1))
    assert [numbers(editor, world.url, q=q) for q in ("NPM", "ünï", "mid-")] == [[1], [122], [60]]
    assert numbers(editor, world.url, kind="no-jobs") == [122, 1, 0]
    assert numbers(editor, world.url, path="/workspace/made", kind="commands") == [1]


def test_a_deleted_files_history_leads_only_to_pages_that_exist(world, editor):
    world.write("d/f", b"last words")
    writing.delete(world.actor, world.workspace, b"d", recursive=True)
    page = Page(editor.get(f"{world.url}/timeline/d/f"))
    files = [editor.get(url) for url in page.values("a", "href") if "/files" in url]

    assert ["last words" in Page(one).text for one in files] == [True, True]


@pytest.mark.parametrize(
    ("form", "typed", "made"),
    [
        ("rename/d/f", "new/", "d/new/f"),
        ("rename/d/f", "..", "f"),
        ("rename/d/f", "/workspace", "f"),
        ("rename/d/f", "  ", None),
        ("new-file/d", "new/", None),
        ("new-file/d", "a.txt ", None),
        ("new-folder/d", "a/ /b", None),
    ],
)
def test_a_typed_name_means_what_it_looks_like(world, editor, form, typed, made):
    world.write("d/f", b"x")
    reply = editor.post(f"{world.url}/{form}", {"name": typed})

    assert (reply.status_code, world.head) == ((303, 2) if made else (400, 1))
    assert world.read(made or "d/f") == b"x"


def test_the_audit_log_is_searched_in_any_case(world, editor):
    world.write("Ünï.txt", b"")

    assert "Ünï.txt" in Page(editor.get(f"{world.team_url}/audit", {"text": "üNÏ"})).text
