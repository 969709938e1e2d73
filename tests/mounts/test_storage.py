"""The same tests on local storage and on S3."""

import random

import pytest

from tests.harness.server import Workspace, checked
from tests.harness.waiting import eventually
from tests.mounts.sources import Local, Mounted
from tests.replies import refusal

FILES = {"a.txt": b"a", "sub/b.txt": b"b"}


@pytest.fixture(params=["local", "s3"])
def host(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def workspace(host):
    return host.workspace()


@pytest.fixture
def source(host):
    return host.storage(host, FILES)


@pytest.fixture
def mount(workspace, source):
    return Mounted(workspace, source.name, mode="read-write")


def test_over_a_thousand_keys_load_on_first_use(host, workspace):
    files = {f"k{n:04}": b"%d" % n if n % 100 == 0 else b"" for n in range(1101)}
    files["ü ?#%+/large"] = random.Random(0).randbytes(700_000)
    source = host.storage(host, files)
    source.put(f"../{source.prefix[5:]}x" if host.storage is Local else "../outside", b"no")
    mount = Mounted(workspace, source.name)
    assert checked(workspace.get("/fs/list", path="up"))["results"][0]["name"] == "m"
    assert mount.show()["state"] == "unloaded"

    assert workspace.read("up/m/k1100") == b"1100"
    assert workspace.read("up/m/ü ?#%+/large") == files["ü ?#%+/large"]
    assert {*workspace.paths()} == {"up", "up/m", "up/m/ü ?#%+", *(f"up/m/{n}" for n in files)}
    assert [event["revision"] for event in workspace.events(action="mount.load")] == [2]


def test_a_refresh_follows_the_source_and_sends_nothing_back(workspace, source, mount):
    assert workspace.sh("chmod +x up/m/a.txt; cat up/m/a.txt", backend="shell") == "a"
    source.put("a.txt", b"A")
    source.put("sub2/c", b"c")
    source.delete("sub/b.txt")
    assert workspace.read("up/m/a.txt") == b"a"

    revision = checked(mount.refresh())["revision"]
    assert workspace.paths(path="up/m") == ["up/m/a.txt", "up/m/sub2", "up/m/sub2/c"]
    assert workspace.sh("test -x up/m/a.txt && cat up/m/a.txt", backend="shell") == "A"
    assert checked(mount.refresh())["revision"] == revision
    assert workspace.events(action="mount.write_back") == []


def test_a_failed_load_is_no_empty_folder_and_deletes_nothing(workspace, source, mount):
    with source.down():
        assert refusal(workspace.get("/fs/list", path="up/m")) == (503, "EUNAVAILABLE")
        assert refusal(workspace.get("/fs/grep", query="a")) == (503, "EUNAVAILABLE")
        assert workspace.exec("ls up/m", backend="shell")["error"]["code"] == "EUNAVAILABLE"
        workspace.write("own", b"unaffected")
        assert mount.show()["state"] == "failed"
    assert checked(mount.refresh())["error"] is None
    with source.down():
        assert refusal(mount.refresh()) == (503, "EUNAVAILABLE")
        assert workspace.read("up/m/a.txt") == b"a"
    assert len(workspace.events(action="mount.load", outcome="error")) >= 2
    assert source.files() == FILES


def test_committed_changes_are_written_back(workspace, source, mount):
    large = random.Random(1).randbytes(9 << 20)  # S3 takes it in parts.
    workspace.write("up/m/large", large)
    source.put("theirs", b"t")
    held = workspace.exec("rm -r up/m/*; echo no >up/m/dry", backend="shell", commit="never")
    assert held["changes"]["added"] == 1
    script = r"""cd up/m; mv sub moved; echo f >sub; rm a.txt; mkdir a.txt; : >a.txt/empty
        ln -s /etc/passwd link; echo x >'..\..\assets\x'"""
    workspace.sh(script, backend="shell")

    source.becomes(
        {"large": large, "theirs": b"t", "moved/b.txt": b"b", "sub": b"f\n", "a.txt/empty": b""}
    )
    skipped = {one["path"] for one in mount.reaches("loaded")["skipped"]}
    assert skipped == {"/workspace/up/m/link", "/workspace/up/m/..\\..\\assets\\x"}
    assert sum(e["detail"]["written"] for e in workspace.events(action="mount.write_back")) == 4


@pytest.mark.thorough("s3")
def test_a_failed_write_back_shows_and_survives_a_restart(host, workspace, source, mount):
    checked(mount.refresh())
    with source.down():
        workspace.sh("echo new >up/m/new; rm up/m/a.txt", backend="shell")
        failed = mount.reaches("failed")
        assert (failed["pending"], failed["error"]["code"]) == (2, "EUNAVAILABLE")
        assert workspace.events(action="mount.write_back")[0]["outcome"] == "error"
        assert refusal(workspace.delete(mount.url)) == (409, "EBUSY")
        workspace.write("up/m/later", b"l")
        host.stop()
    host.start()

    source.becomes({"sub/b.txt": b"b", "new": b"new\n", "later": b"l"})
    assert mount.reaches("loaded")["error"] is None


def test_unmounting_writes_back_first_and_deletes_nothing(workspace, source, mount):
    workspace.write("up/m/last", b"l")
    assert workspace.delete(mount.url).status_code == 204
    assert workspace.paths() == ["up"]
    assert source.files() == FILES | {"last": b"l"}

    again = Mounted(workspace, source.name, mode="read-write")
    checked(again.refresh())
    with source.down():
        checked(workspace.delete("/files/up/m/last"))
        assert workspace.delete(again.url, force=True).status_code == 204
    assert workspace.events(action="mount.delete")[-1]["detail"]["unwritten"] == 1
    assert source.files() == FILES | {"last": b"l"}


def test_history_cannot_empty_the_source(workspace, source, mount):
    loaded = checked(mount.refresh())["revision"]
    wrote = workspace.write("up/m/a.txt", b"edited")["revision"]
    for refused in (
        workspace.post(f"/revisions/{loaded}/undo"),
        workspace.post("/restore", revision=loaded - 1, path="up/m"),
        workspace.delete("/files/up/m", recursive=True),
        workspace.post("/fs/move", source="up", destination="away"),
    ):
        assert refusal(refused) == (403, "EROFS")
    restored = checked(workspace.post("/restore", revision=0))
    assert [one["path"] for one in restored["skipped"]] == ["/workspace/up/m"]
    checked(mount.refresh())
    assert source.files() == FILES | {"a.txt": b"edited"}

    checked(workspace.post(f"/revisions/{wrote}/undo"))
    checked(workspace.post("/purge", path="up/m/sub"))
    checked(mount.refresh())
    assert source.files() == FILES


def test_a_fork_gets_it_read_only(workspace, source, mount):
    workspace.sh("ln up/m/a.txt twin", backend="shell")
    for revision, state in ((None, "loaded"), (0, "unloaded")):
        name = f"{workspace.name}-{state}"
        made = checked(workspace.post("/fork", name=name, revision=revision))
        fork = Workspace(workspace.api, name, made["id"])
        (copy,) = checked(fork.get("/mounts"))["results"]
        assert (copy["mode"], copy["state"]) == ("read-only", state)
        assert fork.read("up/m/a.txt") == b"a"
        path = "twin" if revision is None else "up/m/a.txt"
        assert refusal(fork.api.put(fork.file_url(path), content=b"x")) == (403, "EROFS")


def test_keys_that_are_no_paths_are_skipped(s3):
    odd = {"../up": b"", "a//b": b"", "/root": b"", "./dot": b"", "f/below": b"", "n" * 300: b""}
    workspace = s3.workspace()
    mount = Mounted(workspace, s3.storage(s3, odd | {"f": b"f", "marker/": b""}).name)
    assert workspace.paths() == ["up", "up/m", "up/m/f"]
    assert len(mount.show()["skipped"]) == len(odd)


def test_a_link_in_local_storage_is_neither_read_nor_written_through(local, tmp_path):
    (tmp_path / "kept").write_bytes(b"host")
    source, workspace = Local(local, {}), local.workspace()
    (source.folder / "out").symlink_to(tmp_path)
    mount = Mounted(workspace, source.name, mode="read-write")
    assert workspace.paths(path="up/m") == []
    workspace.sh("cd up/m; mkdir out; echo x >out/kept; echo z >z", backend="shell")
    assert refusal(mount.refresh()) == (503, "EUNAVAILABLE")
    assert (tmp_path / "kept").read_bytes() == b"host"
    assert eventually(lambda: (source.folder / "z").exists())
