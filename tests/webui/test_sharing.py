import shlex

from django.test import Client

from sharing.models import Artifact
from sharing.services import artifact_tokens, artifacts
from tests.webui.world import Page


def test_a_file_is_shared_and_withdrawn(world, editor):
    world.write("d/report.txt", b"figures")
    listed = editor.post(f"{world.url}/publish/d/report.txt", {"expires_in": 3600}, follow=True)
    (asset,) = listed.context["assets"]

    assert Client().get(asset["url"]).getvalue() == b"figures"
    editor.post(f"{world.url}/assets/{asset['id']}/withdraw")
    assert Client().get(asset["url"]).status_code == 410


def test_an_artifact_gets_a_token_that_is_shown_once(world, editor):
    url = f"{world.url}/artifacts"
    assert editor.post(url, {"name": "a", "url": "ftp://x"}).status_code == 400
    editor.post(url, {"name": "a"})
    clone = editor.post(f"{url}/a/tokens", {"scope": "read", "expires_in": 3600}).context["clone"]
    secret = shlex.split(clone)[2].partition("git:")[2].partition("@")[0]

    assert artifact_tokens.authenticate(secret, "", world.workspace.id.hex, "a").scopes == {"read"}
    assert secret not in Page(editor.get(f"{url}/a")).text
    editor.post(f"{url}/a/delete")
    assert not Artifact.objects.exists()


def test_a_start_with_the_wrong_database_erases_no_artifact(world):
    folder = artifacts.create(world.actor, world.workspace, "a").folder
    Artifact.objects.all().delete()
    artifacts.repair_all()

    assert (folder / "HEAD").exists()


def test_the_admin_withdraws_through_the_service(world, admin_client):
    made = artifacts.create(world.actor, world.workspace, "a")
    chosen = {"action": "withdraw", "_selected_action": made.pk}
    admin_client.post("/admin/sharing/artifact/", chosen)

    assert (made.folder.exists(), world.events("artifact.delete")[0].actor) == (False, "user:admin")
