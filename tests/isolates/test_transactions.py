import pytest

from tests.harness.server import checked
from tests.replies import refusal

WRITE = {
    "shell": "echo new > f; echo x > g; exit {}",
    "javascript": 'import fs from "fs"; fs.writeFileSync("f", "new\\n"); '
    'fs.writeFileSync("g", "x\\n"); process.exit({})',
}


@pytest.mark.parametrize("backend", WRITE)
@pytest.mark.parametrize(
    ("commit", "status", "is_kept"),
    [("on_success", 0, True), ("on_success", 1, False), ("never", 0, False), ("always", 1, True)],
)
def test_what_is_not_committed_can_be_seen_applied_and_undone(
    workspace, backend, commit, status, is_kept
):
    workspace.write("f", b"old\n")
    ran = workspace.exec(WRITE[backend].format(status), backend=backend, commit=commit)
    url = f"/executions/{ran['id']}"

    assert (ran["committed"], bool(ran["held_until"])) == (is_kept, not is_kept)
    assert workspace.read("f") == (b"new\n" if is_kept else b"old\n")
    assert "-old\n+new\n" in checked(workspace.get(f"{url}/diff"))["results"][0]["patch"]
    assert workspace.post(f"{url}/apply").status_code == (409 if is_kept else 200)
    assert (workspace.read("f"), workspace.execution(ran["id"])["revision"]) == (b"new\n", 2)
    assert refusal(workspace.post(f"{url}/apply")) == (409, "ECONFLICT")
    checked(workspace.post(f"{url}/undo"))
    assert (workspace.read("f"), workspace.read("g")) == (b"old\n", None)


def test_an_apply_that_clashes_changes_nothing_and_can_be_tried_again(workspace):
    workspace.exec(WRITE["shell"].format(0), backend="shell", commit="never", id="e")
    url = "/executions/e"
    workspace.write("f", b"newer")

    assert workspace.post(f"{url}/apply").json()["error"]["paths"] == ["/workspace/f"]
    assert workspace.paths() == ["f"]
    checked(workspace.post(f"{url}/apply", on_conflict="skip"))
    assert (workspace.read("f"), workspace.read("g")) == (b"newer", b"x\n")


def test_a_token_without_write_can_propose_and_not_apply(server, workspace):
    reader = workspace.using(server.client_with("exec"))
    plain, proposed = (
        reader.exec("touch f", backend="shell", commit=c) for c in ("always", "on_success")
    )

    assert refusal(reader.get(f"/executions/{plain['id']}/diff")) == (410, "EEXPIRED")
    assert refusal(reader.post(f"/executions/{proposed['id']}/apply")) == (403, "EACCES")
    assert workspace.paths() == []
    assert checked(workspace.post(f"/executions/{proposed['id']}/apply"))["revision"] == 1


def test_an_execution_that_changed_nothing_has_nothing_to_show_or_take_back(workspace):
    url = f"/executions/{workspace.exec('true', backend='shell', commit='never', id='e')['id']}"

    assert checked(workspace.get(f"{url}/diff"))["results"] == []
    assert [checked(workspace.post(f"{url}/{verb}"))["revision"] for verb in ("undo", "apply")] == [
        None
    ] * 2
    assert workspace.post("/exec", source="true", backend="shell", id="e").status_code == 409
