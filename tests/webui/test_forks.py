import pytest

from primitives import paths
from tests.webui.world import Page
from workspaces.models import Workspace
from workspaces.services import forks, uploads

LINES = "".join(f"line {number}\n" for number in range(9))


def write(world, workspace, path, text):
    upload = uploads.FileUpload(world.actor, workspace, paths.raw(path))
    upload.write(text.encode())
    upload.finish()


@pytest.fixture
def fork(world):
    world.write("a", LINES.encode())
    made = forks.fork(world.actor, world.workspace, "one")
    write(world, made, "a", LINES.replace("line 1", "from one"))
    return made


def test_a_merge_takes_only_what_was_reviewed(world, fork):
    client = world.person("editor")
    review = Page(client.get(f"{world.url}/merge/one"))
    write(world, fork, "unreviewed", "")
    revision = review.values("input", "value")[-1]
    done = client.post(f"{world.url}/merge/one/commit", {"revision": revision}, follow=True)

    assert "from one" in review.text
    assert ("Merged one" in Page(done).text, b"from one" in world.read("a")) == (True, True)
    assert "unreviewed" in Page(client.get(f"{world.url}/merge/one")).text


def test_a_clash_asks_for_a_decision_and_siblings_compare(world, fork):
    client, other = world.person("editor"), forks.fork(world.actor, world.workspace, "two")
    write(world, other, "a", LINES.replace("line 1", "from two"))
    listing = Page(client.get(f"{world.team_url}/workspaces/one/forks"))
    compared = Page(client.get(f"{world.team_url}/workspaces/one/compare/two"))
    client.post(f"{world.url}/merge/one/commit")
    refused = client.post(f"{world.url}/merge/two/commit")

    assert all(word in listing.text for word in ("parent", "sibling"))
    assert all(word in compared.text for word in ("1 changed file", "from one", "from two"))
    assert (refused.status_code, "overwrite" in Page(refused).values("button", "value")) == (
        409,
        True,
    )
    client.post(f"{world.url}/merge/two/commit", {"on_conflict": "overwrite"})
    assert b"from two" in world.read("a")


def test_a_diff_counts_ignored_paths_and_can_show_them(world):
    world.write(".gitignore", b"build/")
    number, client = world.write("build/out", b"compiled"), world.person("editor")
    url = f"{world.url}/revisions/{number}"

    assert "1 path that git ignores" in (hidden := Page(client.get(url)).text)
    assert ("compiled" in hidden, "compiled" in Page(client.get(f"{url}?ignored=1")).text) == (
        False,
        True,
    )
    assert "Nothing differs" not in Page(client.get(f"{world.url}/revisions/1/restore")).text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_editor_keeps_a_later_change_to_other_lines(world, encoding):
    def stored(text):
        return text.replace("\n", "\r\n").encode(encoding)

    base, client = world.write("a", stored(LINES)), world.person("editor")
    world.write("a", stored(theirs := LINES.replace("line 7", "theirs")))
    url = f"{world.url}/edit/a?base={base}"

    assert client.post(url, {"text": LINES.replace("line 7", "mine")}).status_code == 409
    assert client.post(url, {"text": LINES.replace("line 1", "mine")}).status_code == 303
    assert world.read("a") == stored(theirs.replace("line 1", "mine"))


def test_a_workspace_is_saved_as_a_template_and_another_made_from_it(world):
    world.write("app.py", b"")
    world.write(".env", b"KEY=1")
    client = world.person("editor")
    saved = client.post(f"{world.url}/template", {"name": "base"}, follow=True)
    client.post(f"{world.team_url}/new", {"name": "n", "policy": "none", "template": "base"})
    client.post(f"{world.team_url}/templates/base/delete")

    assert "/workspace/.env" in Page(saved).text
    assert Workspace.objects.get(name="n").template == "base"
    assert "app.py" in Page(client.get(f"{world.team_url}/workspaces/n")).text
    assert "No templates yet" in Page(client.get(f"{world.team_url}/templates")).text
