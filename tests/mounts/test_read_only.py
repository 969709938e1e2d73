import io
import tarfile

import pytest

from tests.harness.server import checked
from tests.mounts.sources import Local, Mounted
from tests.replies import refusal

FILES = {"a": b"a\n", "sub/b": b"b\n"}
EROFS = (403, "EROFS")


def tar(name, **fields):
    member, packed = tarfile.TarInfo(name), io.BytesIO()
    for field, value in fields.items():
        setattr(member, field, value)
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(member)
    return packed.getvalue()


def entries(workspace):
    return checked(workspace.get("/fs/find", path="up/m"))["results"]


@pytest.fixture(scope="module")
def source(local):
    return Local(local, FILES)


@pytest.fixture(scope="module")
def guarded(local, source):
    made = local.workspace()
    Mounted(made, source.name)
    made.sh("echo own >own; ln -s up/m door; ln -s up/m/a hatch; mkdir empty", backend="shell")
    before = entries(made)
    yield made
    assert entries(made) == before


REQUESTS = {
    "overwrite": lambda w: w.api.put(w.file_url("up/m/a"), content=b"x"),
    "create": lambda w: w.api.put(w.file_url("up/m/new/file"), content=b"x"),
    "through a link": lambda w: w.api.put(w.file_url("hatch"), content=b"x"),
    "below a link": lambda w: w.delete("/files/door/a"),
    "delete it": lambda w: w.delete("/files/up/m", recursive=True),
    "delete above": lambda w: w.delete("/files/up", recursive=True),
    "mkdir": lambda w: w.post("/fs/mkdir", path="up/m/d"),
    "chmod": lambda w: w.post("/fs/chmod", path="door", mode="0700"),
    "symlink": lambda w: w.post("/fs/symlink", path="up/m/l", target="a"),
    "move out": lambda w: w.post("/fs/move", source="up/m/a", destination="out"),
    "move in": lambda w: w.post("/fs/move", source="own", destination="up/m/a"),
    "move above": lambda w: w.post("/fs/move", source="up", destination="empty"),
    "copy in": lambda w: w.post("/fs/copy", source="own", destination="empty/../up/m/c"),
    "archive": lambda w: w.upload(tar("door/x")),
    "archive's hard link": lambda w: w.upload(tar("h", type=tarfile.LNKTYPE, linkname="up/m/a")),
    "archive over all": lambda w: w.upload(tar("x"), replace=True),
    "undo": lambda w: w.post("/revisions/2/undo", on_conflict="overwrite"),
    "restore": lambda w: w.post("/restore", revision=1, path="up/m"),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_the_api_refuses(guarded, name):
    assert refusal(REQUESTS[name](guarded)) == EROFS


@pytest.mark.parametrize(
    "script",
    [
        *("echo x >up/m/a", "echo x >>hatch", "touch up/m/a", "mkdir door/d", "rm up/m/a"),
        *("rm -r up", "mv up down", "ln up/m/a hard", "chmod 600 hatch", "sed -i s/a/b/ up/m/a"),
    ],
)
def test_the_shell_refuses(guarded, script):
    done = guarded.exec(script, backend="shell")
    assert done["status"] == "failed"
    assert "read-only" in done["stderr"].lower()


def test_javascript_refuses(guarded):
    source = """import fs from 'node:fs/promises';
    export default () => Promise.all([
      fs.writeFile('up/m/a', 'x'), fs.appendFile('hatch', 'x'), fs.truncate('up/m/a'),
      fs.rm('up', {recursive: true}), fs.rename('up', 'down'), fs.link('up/m/a', 'hard'),
      fs.utimes('up/m/a', 1, 1), fs.copyFile('own', 'door/c'), fs.symlink('a', 'up/m/l'),
    ].map(call => call.catch(error => error.code)));"""
    assert guarded.exec(source, backend="javascript")["value"] == ["EROFS"] * 9


def test_copies_and_the_shells_tmp_are_free(guarded):
    script = (
        "cp -r up/m mine; echo x >>mine/a; mkdir -p /tmp/up/m; cp mine/a /tmp/up/m; cat /tmp/up/m/a"
    )
    assert guarded.sh(script, backend="shell") == "a\nx\n"


def test_work_from_before_the_mount_cannot_land_in_it(workspace, source):
    script = "mkdir -p up/m; echo x >up/m/x; echo y >y"
    held = workspace.exec(script, backend="shell", commit="never")["id"]
    running = workspace.begin(f"{script}; echo begun; sleep 60", backend="shell")
    Mounted(workspace, source.name)
    checked(workspace.post(f"/executions/{running}/kill"))
    assert workspace.outcome(running)["error"]["code"] == "EROFS"
    assert refusal(workspace.post(f"/executions/{held}/apply")) == EROFS
    checked(workspace.post(f"/executions/{held}/apply", on_conflict="skip"))
    assert (workspace.read("y"), workspace.read("up/m/x")) == (b"y\n", None)
