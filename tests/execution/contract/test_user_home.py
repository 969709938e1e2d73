"""A workspace that is also the home directory, as E2B's sandboxes are."""

import pytest

from tests.harness import e2b
from tests.harness.server import checked
from tests.replies import refusal

pytestmark = pytest.mark.container


@pytest.mark.thorough("copy-nobody")
def test_home_is_the_workspace_in_every_respect(server):
    workspace = e2b.workspace_of(server, e2b.create(server)["sandboxID"])
    workspace.write(".profile", b"export OF_HOME=1")
    workspace.sh("echo 'export OF_ROOT=2' >>/root/.profile; cd; mkdir d; echo 3 >d/f", cwd="/")
    said = workspace.sh("echo $OF_HOME $OF_ROOT; find /home/user -name f")
    assert (said, workspace.read("d/f")) == ("1 2\n/home/user/d/f\n", b"3\n")

    assert workspace.exec("echo dry >~/d/f", commit="never")["changes"]["modified"] == 1
    assert workspace.sh("cat ~/d/f") == "3\n"
    written = workspace.api.put(f"{workspace.url}/container/files/home/user/g", content=b"4")
    assert checked(written)["revision"]
    workspace.sh("exec 3>>~/g; sleep 999 &")
    assert refusal(workspace.api.delete(workspace.file_url("g"))) == (409, "EBUSY")

    workspace.sh("head -c 1M /dev/zero >~/large")
    checked(workspace.post("/container/stop"))
    assert 0 < checked(workspace.get("/container"))["system_bytes"] < 100_000
    workspace.delete()
