"""Each kept folder opens whole in this version. Add folders, and never change one."""

import json
import random
import subprocess

import pytest

from tests.harness.server import Server, Workspace, checked
from tests.releases.making import FOR_EVER, HERE
from tests.reliability.load import check_installation


def as_before(now, before):
    """Without the fields that replies have gained since."""
    if isinstance(now, dict) and isinstance(before, dict):
        return {name: as_before(now[name], before[name]) for name in now if name in before}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(as_before, now, before))
    return now


@pytest.mark.sqlite
@pytest.mark.parametrize("name", ["2026-12"])
def test_it_answers_as_it_did_and_work_goes_on(name):
    server = Server(**FOR_EVER)
    subprocess.run(["tar", "-xof", HERE / f"{name}.tar.xz", "-C", server.folder], check=True)
    text = (server.data / "expected.json").read_text()
    server.admin_token = json.loads(text)["token"]
    with server:
        for route, before in json.loads(text.replace("SERVER", server.url))["replies"].items():
            assert as_before(checked(server.api.get(route)), before) == before, route
        workspace = Workspace(server.api, "kept", "")
        checked(workspace.post("/executions/made/undo"))
        checked(workspace.post("/executions/held/apply"))
        remote = checked(workspace.get("/artifacts/site"))["remote"]
        script = f"git clone -q {remote} c; cat c/notes.txt hard held mounted/a.txt; echo $A"

        assert workspace.sh(script, backend="shell") == "first\r\nfirst\r\nlater\nmountedé\n"
        assert workspace.read(b"odd \xff/random") == random.Random(1).randbytes(5000)
        forked = Workspace(server.api, "forked", "")
        forked.write("from-the-fork", b"")
        assert checked(workspace.post("/merge", source="forked"))["changes"]["added"] == 1
        assert (forked.show()["parent"], workspace.show()["keep_system"]) == ("kept", False)
        check_installation(server)
