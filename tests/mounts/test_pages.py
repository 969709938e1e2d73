"""The web UI, the admin and the periodic jobs, with no server."""

import pytest

from mounts import loading, write_back
from mounts.models import Mount, Source
from mounts.services import mounts, sources
from mounts.sources import skills
from tests.webui.world import MARKUP, Page, World
from workspaces.services import retention, workspaces

SKILL = ".agents/skills/exec/SKILL.md"


@pytest.fixture
def world(db, settings, tmp_path, monkeypatch):
    # A test's transaction never commits, and the audit log cannot be flushed after a real one.
    monkeypatch.setattr("django.db.transaction.on_commit", lambda work, robust=False: work())
    settings.STORAGE_DIR = tmp_path / "storage"
    made = World()
    sources.create(made.actor, "data", "storage", "data", writable=True)
    made.folder = settings.STORAGE_DIR / "data"
    (made.folder / "a").write_text("a")
    return made


def test_an_editor_mounts_sees_a_failure_and_unmounts(world):
    editor, url = world.person("editor"), f"{world.url}/mounts"
    form = {"source": "data", "path": MARKUP, "mode": "read-write"}
    assert editor.post(f"{url}/add", form | {"path": ".."}).status_code == 400
    assert world.person("viewer").post(f"{url}/add", form).status_code == 403
    assert editor.post(f"{url}/add", form).status_code == 303
    assert "do not nest" in Page(editor.post(f"{url}/add", form)).text
    mount = Mount.objects.get()
    assert editor.post(f"{url}/{mount.pk}/refresh").status_code == 303

    world.workspace.refresh_from_db()
    world.write(f"{MARKUP}/b", b"b")
    world.folder.rename(world.folder.with_name("aside"))
    write_back.tend()
    page = Page(world.person("viewer").get(url))
    assert "was not written back" in page.text
    assert "1 file waits" in page.text
    assert "x-evil" not in [tag for tag, _ in page.elements]
    assert editor.post(f"{url}/{mount.pk}/unmount").status_code == 409
    assert editor.post(f"{url}/{mount.pk}/unmount", {"force": "on"}).status_code == 303
    assert "No mounts" in Page(editor.get(url)).text


def test_the_settings_page_turns_skills_on(world):
    editor = world.person("editor")
    form = {"name": "w", "egress": "none", "initial-name": "w", "initial-egress": "none"}
    assert editor.post(f"{world.url}/settings", form | {"skills": "on"}).status_code == 303
    page = Page(editor.get(f"{world.url}/files/{SKILL}"))
    assert "It is read-only" in page.text
    assert not [link for link in page.values("a", "href") if "/edit/" in link]

    page = Page(editor.get(f"{world.url}/settings"))
    (was,) = [one["value"] for _, one in page.elements if one.get("name") == "initial-skills"]
    editor.post(f"{world.url}/settings", form | {"initial-skills": was})
    assert not Mount.objects.exists()


def test_the_admin_defines_sources_and_manages_mounts(world, admin_client):
    form = {"team": world.team.pk, "name": "new", "kind": "storage", "location": "assets/x"}
    assert "published" in Page(admin_client.post("/admin/mounts/source/add/", form)).text
    form["location"] = "/new/"
    assert admin_client.post("/admin/mounts/source/add/", form).status_code == 302
    assert "already exists" in Page(admin_client.post("/admin/mounts/source/add/", form)).text
    assert Source.objects.get(name="new").location == "new"
    assert world.events("mount_source.create")[-1].actor == "user:admin"

    mount = mounts.create(world.actor, world.workspace, b"m", "new")
    deleting = f"/admin/mounts/source/{mount.source_id}/delete/"
    assert "Workspace: w" in Page(admin_client.post(deleting, {"post": "yes"})).text
    assert "unloaded" in Page(admin_client.get(f"/admin/mounts/mount/{mount.pk}/change/")).text
    for action in ("refresh", "unmount"):
        admin_client.post("/admin/mounts/mount/", {"action": action, "_selected_action": mount.pk})
    assert [e.actor for e in world.events("mount.refresh")] == ["user:admin"]
    admin_client.post(deleting, {"post": "yes"})
    assert [source.name for source in Source.objects.all()] == ["data"]


def test_the_admin_turns_skills_on(world, admin_client):
    url = f"/admin/workspaces/workspace/{world.workspace.pk}/change/"
    form = {"name": "w", "egress": '{"default": "none"}', "skills": "on"}
    world.write(SKILL, b"mine")
    assert "not an empty directory" in Page(admin_client.post(url, form)).text
    adding = form | {"name": "new", "team": world.team.pk}
    assert admin_client.post("/admin/workspaces/workspace/add/", adding).status_code == 302
    assert Mount.objects.get().workspace.name == "new"


def test_skills_are_loaded_again_after_an_upgrade(world):
    workspaces.update(world.actor, world.workspace, skills=True)
    world.read(SKILL)
    loading.renew_skills()
    assert Mount.objects.get().state == "loaded"
    Mount.objects.update(version="older")
    loading.renew_skills()
    world.workspace.refresh_from_db()
    world.read(SKILL)
    assert Mount.objects.get().version == skills.version()


def test_history_is_kept_until_its_changes_are_noted(world):
    mounts.create(world.actor, world.workspace, b"m", "data", "read-write")
    world.write("m/b", b"b")
    world.write("m/c", b"c")
    retention.collect(world.workspace, seconds=0)
    write_back.tend()
    assert sorted(path.name for path in world.folder.iterdir()) == ["a", "b", "c"]
    assert retention.collect(world.workspace, seconds=0).revisions == 2


def test_a_row_from_before_its_unmount_deletes_nothing_from_the_source(world):
    """As a backup can have it."""
    made = mounts.create(world.actor, world.workspace, b"m", "data", "read-write")
    mounts.refresh(world.actor, world.workspace, made.pk)
    row = Mount.objects.get()
    mounts.delete(world.actor, world.workspace, made.pk)
    row.save(force_insert=True)
    write_back.tend()

    assert ((world.folder / "a").read_text(), Mount.objects.exists()) == ("a", False)
