"""Defining and mounting sources, folders, git and the skills."""

import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mounts.sources import folders
from primitives.errors import DeskhandError
from tests.harness.server import checked
from tests.mounts.sources import Local, Mounted, define
from tests.parts import need_program
from tests.replies import refusal

SKILL = ".agents/skills/exec/SKILL.md"


def test_locations_that_are_refused(local, tmp_path):
    (tmp_path / "link").symlink_to(local.data)
    for kind, location, more in [
        *(("storage", p, {}) for p in ("/", "assets", "/Assets/x", "a/../assets", "a\\..\\assets")),
        *(("folder", p, {}) for p in (local.data / "keys", local.folder, tmp_path / "link")),
        *(("folder", p, {}) for p in ("relative", tmp_path / "missing")),
        *(("git", p, {}) for p in (f"file://{tmp_path}", "https://me:secret@git.test/r")),
        ("folder", tmp_path, {"writable": True}),
        ("storage", "data", {"ref": "main"}),
        ("other", "data", {}),
    ]:
        body = {"name": "no", "kind": kind, "location": str(location), **more}
        assert refusal(local.api.post("/mount-sources", json=body)) == (400, "EINVAL"), body


@pytest.mark.parametrize("name", ["assets", ".layers", "deskhand-cluster"])
def test_no_folder_reaches_the_servers_own_part_of_the_storage(settings, tmp_path, name):
    settings.STORAGE_DIR = tmp_path
    (tmp_path / name).mkdir()

    with pytest.raises(DeskhandError, match="own data"):
        folders.checked(str(tmp_path / name))
    with pytest.raises(DeskhandError, match="own data"):
        list(folders.Folder(tmp_path).items())


def test_who_may_do_what(local, workspace, tmp_path):
    name, manager = define(local, "folder", tmp_path), local.client_with("manage")
    body = {"name": "mine", "kind": "folder", "location": str(tmp_path)}
    assert refusal(manager.post("/mount-sources", json=body)) == (403, "EACCES")
    assert checked(manager.get(f"/mount-sources/{name}"))["location"] is None
    writer = workspace.using(local.client_with("read", "write", "exec"))
    assert refusal(writer.post("/mounts", path="m", source=name)) == (403, "EACCES")
    writing = workspace.post("/mounts", path="m", source=name, mode="read-write")
    assert refusal(writing) == (403, "EACCES")
    outsider = local.client(local.token("manage", "--team", "others"))
    checked(outsider.post("/workspaces", json={"name": "w"}))
    theirs = outsider.post("/workspaces/w/mounts", json={"path": "m", "source": name})
    assert refusal(theirs) == (404, "ENOENT")


def test_paths_that_are_refused(local):
    workspace, name = local.workspace(local_paths=["cache/deps"]), Local(local, {}).name
    workspace.sh("mkdir full empty; : >full/file; ln -s empty link", backend="shell")
    Mounted(workspace, name, "/workspace/a/b/")
    for paths, expected in {
        ("a", "a/b", "a/b/c", "full", "link", "cache", "cache/deps/x"): (409, "EEXIST"),
        ("link/x", "full/file/x"): (409, "ENOTDIR"),
        ("", "/workspace", "../x", "x\0", "n" * 256): (400, None),
    }.items():
        for path in paths:
            status, code = refusal(workspace.post("/mounts", path=path, source=name))
            assert (status, expected[1] and code) == expected, path
    overlapping = workspace.api.patch(workspace.url, json={"local_paths": ["a/b/c"]})
    assert refusal(overlapping) == (409, "EEXIST")
    assert Mounted(workspace, name, "empty").made["path"] == "/workspace/empty"


def test_a_source_is_deleted_only_when_no_living_workspace_mounts_it(local, workspace):
    source = Local(local, {"a": b"a"})
    checked(Mounted(workspace, source.name).refresh())
    assert refusal(local.api.delete(f"/mount-sources/{source.name}")) == (409, "EBUSY")
    checked(workspace.delete())
    checked(local.api.delete(f"/mount-sources/{source.name}"))
    checked(local.api.post(f"/deleted-workspaces/{workspace.id}/restore"))
    assert workspace.sh("echo b >>up/m/a; cat up/m/a", backend="shell") == "ab\n"
    assert source.files() == {"a": b"a"}


def test_a_source_over_the_quota_loads_nothing(local, workspace):
    mount = Mounted(workspace, Local(local, {"a": b"a", "z": bytes(33 << 20)}).name)
    assert refusal(workspace.get("/files/up/m/a")) == (507, "EDQUOT")
    assert (workspace.show()["size"], mount.show()["state"]) == (0, "failed")


def test_a_folders_links_are_not_followed(local, workspace, tmp_path):
    folder, private = tmp_path / "shared", tmp_path / "private"
    for directory in (folder / "empty", private):
        directory.mkdir(parents=True)
    (private / "key").write_text("secret")
    (folder / "run").write_text("echo ran")
    (folder / "run").chmod(0o4700)
    (folder / "out").symlink_to(private)
    (folder / "near").symlink_to("run")
    os.mkfifo(folder / "pipe")
    mount = Mounted(workspace, define(local, "folder", folder))
    checked(workspace.post("/fs/symlink", path="door", target="up/m"))

    assert workspace.read("door/near") == b"echo ran"
    assert checked(workspace.get("/fs/stat", path="up/m/run"))["mode"] == "0755"
    assert refusal(workspace.get("/files/up/m/out/key")) == (403, "EACCES")
    assert [one["path"] for one in mount.show()["skipped"]] == ["/workspace/up/m/pipe"]

    folder.rename(tmp_path / "old")
    folder.symlink_to(private)
    assert refusal(mount.refresh()) == (503, "EUNAVAILABLE")
    assert workspace.paths(path="up/m") == [f"up/m/{n}" for n in ("empty", "near", "out", "run")]


@pytest.fixture
def git_server(tmp_path):
    """`git http-backend`, for the repositories in `tmp_path`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            environment = {
                "GIT_PROJECT_ROOT": str(tmp_path),
                "GIT_HTTP_EXPORT_ALL": "1",
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            }
            command = [need_program("git"), "http-backend"]
            reply = subprocess.check_output(command, input=self.body(), env=environment)
            status = re.match(rb"Status: ([^\r]+)", reply)
            self.wfile.write(b"HTTP/1.0 %s\r\n%s" % (status[1] if status else b"200 OK", reply))

        do_POST = do_GET

        def body(self):
            if "Transfer-Encoding" not in self.headers:
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            sizes = iter(lambda: int(self.rfile.readline(), 16), 0)
            whole = b"".join(self.rfile.read(size + 2)[:-2] for size in sizes)
            self.rfile.readline()
            return whole

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_a_git_source_is_fetched_under_the_policy(local, workspace, tmp_path, git_server):
    def git(script):
        prelude = 'g() { git -c user.name=T -c user.email=t@t.test "$@"; }; '
        return subprocess.check_output(["bash", "-ec", prelude + script], cwd=tmp_path, text=True)

    git("""g init -qb main r; cd r; mkdir d; echo 1 >d/f; echo x >x; chmod +x x; ln -s d/f l
        g add .; g commit -qm one; g tag v1""")
    url = f"http://127.0.0.1:{git_server}/r"
    mount = Mounted(workspace, define(local, "git", url))
    assert refusal(workspace.get("/files/up/m/x")) == (503, "EUNAVAILABLE")
    assert workspace.events(action="egress.request")[0]["outcome"] == "denied"

    rules = [{"action": "allow", "host": "127.0.0.1", "ports": [git_server]}]
    policy = {"name": workspace.name, "rules": rules, "allow_networks": ["127.0.0.1/32"]}
    checked(local.api.post("/egress-policies", json=policy))
    checked(workspace.api.patch(workspace.url, json={"egress": {"default": workspace.name}}))
    assert checked(mount.refresh())["version"] == git("g -C r rev-parse HEAD").strip()
    assert workspace.sh("cd up/m; test -x x; ls -A; cat l", backend="shell") == "d\nl\nx\n1\n"

    git("cd r; echo 2 >d/f; g rm -q x; g commit -qam two")
    checked(mount.refresh())
    Mounted(workspace, define(local, "git", url, ref="v1"), "old")
    assert [workspace.read(p) for p in ("up/m/d/f", "up/m/x", "old/d/f")] == [b"2\n", None, b"1\n"]


def test_skills_are_turned_on_and_off(local):
    workspace = local.workspace(skills=True)
    assert workspace.show()["skills"] is True
    text = workspace.sh(f"cat {SKILL}", backend="shell")
    assert re.match(r"---\nname: exec\ndescription: [^\n:#]{1,1024}\n---\n", text)
    assert refusal(workspace.delete(f"/files/{SKILL}")) == (403, "EROFS")
    (mount,) = checked(workspace.get("/mounts"))["results"]
    assert refusal(workspace.delete(f"/mounts/{mount['id']}")) == (400, "EINVAL")
    assert checked(workspace.post("/fork", name=f"{workspace.name}-2"))["skills"] is True

    def turn(on):
        return workspace.api.patch(workspace.url, json={"skills": on})

    assert checked(turn(False))["skills"] is False
    assert workspace.paths() == [".agents"]
    workspace.write(SKILL, b"mine")
    assert refusal(turn(True)) == (409, "EEXIST")
    assert (workspace.show()["skills"], workspace.read(SKILL)) == (False, b"mine")
    checked(workspace.delete("/files/.agents", recursive=True))
    checked(turn(True))
    assert workspace.read(SKILL) == text.encode()
