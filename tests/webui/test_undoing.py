"""A button does what its page shows, and a status follows from the files."""

import json

import pytest

from execution.models import Execution
from tests.webui.world import Page
from workspaces.services import history, snapshots, writing
from workspaces.store.replay import Options


def forms(response):
    """Gives each posted form's address and hidden fields."""
    found = []
    for tag, one in Page(response).elements:
        if tag == "form":
            found.append((one.get("action", ""), {}))
        elif tag == "input" and one.get("type") == "hidden":
            found[-1][1][one["name"]] = one["value"]
    return found


def press(client, url, verb, **more):
    action, fields = next(one for one in forms(client.get(url)) if f"/{verb}" in one[0])
    return client.post(action, fields | more, follow=True)


def marks(client, url):
    text = Page(client.get(url)).text
    return "partly" if "partly undone" in text.lower() else "undone" * ("undone" in text.lower())


@pytest.mark.parametrize("page", ["executions/e", "revisions/3"])
def test_a_page_of_one_file_undoes_that_file(world, editor, page):
    for name in ("a %41", "b"):
        world.write(name, b"old")
    world.ran("e", "new", path=["a %41", "b"])
    url = f"{world.url}/{page}?path=a%20%2541"

    assert "Undo only this file" in Page(editor.get(url)).text
    press(editor, url, "undo")
    assert (world.read("a %41"), world.read("b")) == (b"old", b"new")
    assert not [one for one in forms(editor.get(url)) if "/undo" in one[0]]


def test_a_restore_takes_the_shown_or_chosen_files_and_names_its_snapshot(world, editor):
    world.ran("e", "old", path=["a", "b", "c"])
    snapshots.create(world.actor, world.workspace, "good")
    world.ran("f", "new", path=["a", "b", "c"])
    url = f"{world.url}/revisions/1/restore?snapshot=good"
    boxes = [one for _, one in Page(editor.get(url)).elements if one.get("form") == "chosen"]
    press(editor, f"{url}&path=a", "restore")
    nothing = press(editor, url, "restore", choose="")
    done = press(editor, url, "restore", choose="", paths=["c"])

    assert [world.read(name) for name in "abc"] == [b"old", b"new", b"old"]
    assert [one["value"] for one in boxes] == ["a", "b", "c"]
    assert "No file was chosen" in Page(nothing).text
    assert Page(done).text.count("Restored part of the snapshot good") == 2
    assert "good" in Page(editor.get(f"{world.url}/compare?from=1")).text


def test_a_question_keeps_the_choice_of_files(world, editor):
    world.ran("e", "new", path=["a", "b"])
    world.write("a", b"later")
    asked = editor.post(f"{world.url}/executions/e/undo", {"paths": "a"})
    editor.post(
        f"{world.url}/executions/e/undo", forms(asked)[-1][1] | {"on_conflict": "overwrite"}
    )

    assert (editor.get(f"{world.url}/files/a").status_code, world.read("b")) == (404, b"new")


def test_a_button_counts_what_is_not_on_its_page(world, editor):
    world.write(".gitignore", b"*.o")
    world.ran("e", path=["a", "b.o"])
    world.ran("f", path=["c.o"])

    assert "Undo all 2 files" in Page(editor.get(f"{world.url}/executions/e")).text
    assert "Undo the ignored file" in Page(editor.get(f"{world.url}/revisions/3")).text


@pytest.mark.parametrize("page", ["executions/e", "revisions/2", "console", "timeline?q=e"])
def test_what_is_undone_follows_from_the_files(world, editor, page):
    world.write("text", b"old\n2\n3\n4\n")
    world.ran("e", "new\n2\n3\n4\n", path=["text", "added"])
    world.write("text", b"new\n2\n3\n4\nlater\n")
    url, undo = f"{world.url}/{page}".replace("q=e", "q=new"), f"{world.url}/executions/e/undo"
    seen = [marks(editor, url)]
    for fields in ({"paths": "text"}, {}):
        editor.post(undo, fields, follow=True)
        seen.append(marks(editor, url))
    again = Page(editor.post(undo, follow=True)).text
    history.restore(world.actor, world.workspace, 3)

    assert [*seen, marks(editor, url)] == ["", "partly", "undone", ""]
    assert ("undone already" in again, "Later work" in again) == (True, False)


def test_a_restore_undoes_and_a_move_does_not(world, editor):
    world.ran("e")
    world.ran("f", path="other")
    writing.move(world.actor, world.workspace, b"made", b"moved")
    history.restore(world.actor, world.workspace, 0, path=b"other")

    assert [marks(editor, f"{world.url}/executions/{name}") for name in "ef"] == ["", "undone"]
    assert Page(editor.get(f"{world.url}/console")).text.count("undone") == 1
    assert history.undo(world.actor, world.workspace, 1, Options(None, "skip", True)).skipped


def test_code_mode_shows_its_own_changes_around_another_writers(world, editor):
    numbers = [world.write(name, b"x") for name in ("first", "theirs", "last")][::2]
    Execution.objects.create(
        workspace=world.workspace,
        name="e",
        is_code_mode=True,
        may_write=True,
        status="completed",
        report=json.dumps({"revisions": numbers}),
    )
    shown = editor.get(f"{world.url}/executions/e")

    assert [one.path for one in shown.context["diff"].differences] == [b"first", b"last"]
    assert "No file changed" not in Page(shown).text


@pytest.mark.parametrize("name", ["a", "b"])
def test_a_file_that_was_written_back_by_hand_is_marked(world, editor, name):
    world.ran("e", "old", path=["a", "b"])
    world.ran("f", "new", path=["a", "b"])
    world.write(name, b"old")

    assert editor.get(f"{world.url}/revisions/2").context["undone"].paths == {name.encode()}
