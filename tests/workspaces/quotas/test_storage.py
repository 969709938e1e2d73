import secrets
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from tests.archives import member, tar_of
from tests.harness.server import checked
from tests.harness.teams import Team
from tests.harness.waiting import eventually
from tests.replies import message, refusal
from tests.sharing.clients import Artifact, git
from workspaces.access import Actor
from workspaces.models import Workspace
from workspaces.services import teams, workspaces, writing

NAMED = "its max_storage_bytes"


def is_refused(response):
    return refusal(response) == (507, "EDQUOT") and NAMED in message(response)


def test_no_way_of_writing_passes_the_teams_total(server):
    team = Team(server, max_storage_bytes=1000)
    one, other = team.workspace(), team.workspace()
    one.write("old", bytes(300))
    checked(one.delete("/files/old"))
    one.write("a", bytes(400))
    other.write("b", bytes(400))

    assert is_refused(team.api.put(one.file_url("c"), content=bytes(201)))
    assert is_refused(team.api.put(one.file_url("c"), content=iter([bytes(201)])))
    assert is_refused(one.upload(tar_of(member("c", bytes(201)))))
    assert is_refused(one.post("/fs/copy", source="a", destination="c"))
    assert is_refused(one.post("/revisions/2/undo"))
    assert is_refused(one.post("/fork", name="fork"))
    assert is_refused(one.post("/assets", path="a"))
    failed = one.exec("cp a c", backend="shell")
    assert (failed["status"], NAMED in failed["error"]["message"]) == ("failed", True)
    one.write("c", bytes(100))
    checked(one.post("/assets", path="c"))
    assert team.uses("storage_bytes") == 1000
    assert is_refused(one.post("/artifacts", name="site"))


def test_a_deleted_workspace_frees_its_room_and_needs_it_to_come_back(server):
    team = Team(server, max_storage_bytes=1000)
    gone = team.workspace()
    gone.write("a", bytes(600))
    checked(gone.delete())
    (other := team.workspace()).write("a", bytes(500))

    assert is_refused(team.api.post(f"/deleted-workspaces/{gone.id}/restore"))
    other.write("a", bytes(200))
    checked(team.api.post(f"/deleted-workspaces/{gone.id}/restore"))
    checked(other.post("/fork", name="fork"))
    assert team.uses("storage_bytes") == 1000


def test_a_team_that_is_over_can_still_shrink(server):
    team = Team(server)
    workspace = team.workspace()
    for name in "abc":
        workspace.write(name, bytes(100))
    server.sql("UPDATE workspaces_team SET max_storage_bytes = 0 WHERE id = ?", team.id)
    eventually(lambda: workspace.post("/fork", name=secrets.token_hex()).is_error)
    before = team.uses("storage_bytes")

    checked(workspace.delete("/files/a"))
    workspace.write("b", b"less")
    workspace.sh("rm c", backend="shell")
    assert team.uses("storage_bytes") == before - 296


def test_a_push_names_the_teams_limit(server, tmp_path):
    team = Team(server, max_storage_bytes=20_000)
    artifact = Artifact(team.workspace())
    artifact.fill(tmp_path)
    grow = "head -c 30000 /dev/urandom > big; git add .; git commit -qm big; git push"

    assert NAMED in git(tmp_path, grow, ok=False)
    assert 0 < team.uses("storage_bytes") < 20_000


@pytest.mark.container
def test_a_container_and_its_jobs_learn_what_others_have_taken(container_server):
    team = Team(container_server, max_storage_bytes=1000)
    workspace, other = team.container_workspace(), team.workspace()
    for commit in ("always", "on_success"):
        failed = workspace.exec("head -c 1001 /dev/zero > a", commit=commit)
        assert NAMED in failed["error"]["message"]
    waiting = "until [ -e go ]; do sleep 0.02; done; head -c 600 /dev/zero > a"
    name = workspace.begin(f"echo; {waiting}")
    other.write("b", bytes(600))
    (notice,) = container_server.data.glob(f"*/{workspace.id.replace('-', '')}/*-allowance")
    eventually(lambda: notice.read_text().startswith("[400,"))
    workspace.write("go", b"")

    assert NAMED in workspace.outcome(name)["error"]["message"]
    workspace.sh("head -c 400 /dev/zero > a")
    assert team.uses("storage_bytes") == 1000
    checked(workspace.delete("/container"))


@pytest.mark.django_db
def test_a_migration_fills_in_the_sizes_that_rows_lack():
    actor = Actor("test", teams.default().id)
    writing.symlink(actor, workspaces.create(actor, name="w"), b"link", b"four")
    assert Workspace.objects.get().size == 4
    Workspace.objects.update(size=0)

    import_module("workspaces.migrations.0011_sizes").fill(
        apps, SimpleNamespace(connection=connection)
    )
    assert Workspace.objects.get().size == 4
