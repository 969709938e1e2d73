import os
import random
import shutil
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from computerd import linux
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.parts import need_root
from tests.reliability.load import check_installation, check_records
from tests.replies import refusal
from workspaces.store.database import Database

pytestmark = pytest.mark.container

MIB = 1 << 20


@pytest.fixture(scope="module")
def cramped(make_server):
    need_root()
    server = make_server("bubblewrap-fuse")
    (disk := server.folder / "small").mkdir()
    with (image := server.folder / "small.img").open("wb") as file:
        file.truncate(200 * MIB)
    linux.run("mkfs.ext4", "-qF", "-m0", image)
    linux.run("mount", "-o", "loop", image, disk)
    server.data = disk / "data"
    server.environment["DESKHAND_DATA_DIR"] = str(server.data)
    try:
        server.start()
        yield server
    finally:
        server.stop()
        linux.unmount(disk)
        server.__exit__()


@contextmanager
def filled(server, room=0):
    ballast = server.data.parent / "ballast"
    with ballast.open("wb", 0) as file:
        for size in (8 * MIB, MIB // 16, 1024):
            with suppress(OSError):
                while True:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
        file.truncate(os.fstat(file.fileno()).st_size - room)
    try:
        yield
    finally:
        ballast.unlink()
        print(server.log[-3000:])


def complaint(response):
    """Its code, if it names the cause."""
    error = response.json()["error"]
    assert "full" in error["message"] or "No space" in error["message"], error
    return error["code"]


def test_an_idle_container_takes_little_of_the_disk_and_is_capped(cramped):
    workspace, before = cramped.workspace(), shutil.disk_usage(cramped.data).free
    workspace.sh("sync -f /tmp", backend="container")

    assert before - shutil.disk_usage(cramped.data).free < 16 * MIB
    assert f" {cramped.data}/containers/" in "".join(
        line for line in Path("/proc/mounts").read_text().splitlines() if " ext4 " in line
    )
    checked(workspace.delete("/container"))


def test_with_little_room_a_large_upload_fails_clearly_and_later_works(cramped):
    workspace, data = cramped.workspace(), random.Random(1).randbytes(40 * MIB)
    with filled(cramped, room=20 * MIB):
        refused = workspace.api.put(workspace.file_url("big"), content=data)

    assert (refused.status_code, complaint(refused), workspace.read("big")) == (507, "ENOSPC", None)
    workspace.write("big", data)
    assert workspace.read("big") == data


@pytest.mark.parametrize("commit", ["always", "on_success"])
def test_blocks_that_the_containers_disk_lost_are_never_committed(cramped, commit):
    workspace = cramped.workspace()
    workspace.write("kept", b"old")
    workspace.sh("true", backend="container")
    script = "head -c 40M /dev/zero | tr '\\0' x >big; sync -f /tmp; dd iflag=nocache count=0 <big"
    with filled(cramped, room=20 * MIB):
        reply = workspace.post("/exec", source=script, backend="container", commit=commit)

    assert (complaint(reply), workspace.read("big")) == ("ENOSPC", None)
    assert workspace.sh("cat kept; echo new >new", backend="container") == "old"
    assert workspace.paths() == ["kept", "new"]
    checked(workspace.delete("/container"))


def test_with_no_room_at_all_nothing_is_acknowledged_falsely_and_work_resumes(cramped):
    workspace, kept = cramped.workspace(), {}
    workspace.write("kept", b"old")
    codes = set()
    with filled(cramped):
        for number in range(15):
            name, text = f"f{number}", os.urandom(100_000).hex()
            script = {"source": f"cat >{name}", "stdin": text, "wait_ms": 3000}
            for response in (
                workspace.api.put(workspace.file_url(f"{name}.api"), content=text),
                workspace.post("/exec", backend=("shell", "container")[number % 2], **script),
                cramped.api.post("/workspaces", json={"name": f"full{number}"}),
                workspace.get("/files/kept"),
            ):
                if response.is_error:
                    codes.add((response.status_code, complaint(response)))
                elif response.request.method == "PUT":
                    kept[f"{name}.api"] = text.encode()

    assert codes == {(507, "ENOSPC")}
    for backend in ("shell", "container"):
        assert workspace.sh(f"cat kept | tee {backend}", backend=backend) == "old"
    assert {name: workspace.read(name) for name in kept} == kept
    assert eventually(
        lambda: all(one["finished_at"] for one in checked(workspace.get("/executions"))["results"])
    )
    check_records(cramped, workspace)
    check_installation(cramped)


def test_a_damaged_chunk_is_an_error_by_every_way_of_reading(container_server):
    server = container_server
    workspace, other = server.workspace(), server.workspace()
    workspace.write("bad", b"line\n" * 100_000)
    for one in (workspace, other):
        one.write("good", b"fine")
    store = server.data / "workspaces" / workspace.id.replace("-", "") / "store.sqlite3"
    with closing(Database(store)) as db:
        db.rows("UPDATE chunks SET data = (SELECT data FROM chunks WHERE id = 2) WHERE id = 1")
    read = "import fs from 'node:fs/promises'; console.log(await fs.readFile('bad', 'utf8'))"
    results = [
        workspace.exec("cat bad", backend="container"),
        workspace.exec("cat bad", backend="shell"),
        workspace.exec("grep -r line", backend="shell"),
        workspace.exec(read, backend="javascript"),
    ]

    for response in (workspace.get("/files/bad"), workspace.get("/fs/grep", query="line")):
        assert refusal(response) == (500, "EIO")
    assert [(one["status"], one["stdout"]) for one in results] == [("failed", "")] * 4
    assert workspace.sh("cat good", backend="container") == other.sh("cat good") == "fine"
    assert server.run("fsck", workspace.name).returncode == 1
    checked(workspace.delete())
