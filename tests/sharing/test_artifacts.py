import io
import os
import socket
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha1

import httpx
import pytest
from dulwich.object_format import SHA1
from dulwich.objects import Blob, Commit, Tree
from dulwich.pack import write_pack_objects
from dulwich.protocol import pkt_line

from primitives.errors import DeskhandError
from sharing import hosting
from tests.egress.policies import allow, assign, make_policy
from tests.harness.http import DIRECT
from tests.harness.server import Server, checked
from tests.harness.waiting import eventually
from tests.replies import message, refusal
from tests.sharing.clients import Artifact, commits, git

NONE = "0" * 40


def test_real_git_pushes_clones_and_fetches(workspace, tmp_path):
    artifact, a, b = Artifact(workspace), tmp_path / "a", tmp_path / "b"
    assert git(tmp_path / "empty", f"git clone -q {artifact.url} .; git branch -r") == ""
    artifact.fill(a, 3)
    large = "head -c 3000000 /dev/urandom > large; git add .; git commit -qm large"
    git(
        a,
        f"{large}; git tag -am v1 v1; git branch side HEAD~2; git push -q --tags origin main side",
    )
    git(b, f"git clone -q {artifact.url} .; git fsck --strict; {commits(40, 'own')}")
    git(a, f"{commits(2)}; git tag -am v2 v2; git push -q --follow-tags; git push -q origin :side")
    git(b, "git pull -q --no-rebase --no-edit --prune; git fsck --strict; git push -q")

    assert git(b, "git tag; git branch -r --format='%(refname)'").split() == [
        *("v1", "v2", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    ]
    assert artifact.refs["refs/heads/main"] == git(b, "git rev-parse HEAD")
    pushes = workspace.events(action="artifact.push")
    assert pushes[0]["detail"]["refs"]["refs/heads/main"]["from"] == NONE
    assert {event["actor"].partition("#")[0] for event in pushes} == {"artifact-token:site"}


def test_a_shallow_clone_fetches_deepens_and_pushes(workspace, tmp_path):
    artifact, a, b = Artifact(workspace), tmp_path / "a", tmp_path / "b"
    artifact.fill(a, 8)

    def depth_after(script):
        return int(git(b, f"{script}; git fsck --strict >&2; git rev-list --count HEAD"))

    assert depth_after(f"git clone -q --depth 1 {artifact.url} .") == 1
    git(a, f"{commits(2)}; git push -q")
    assert depth_after("git pull -q") == 3
    assert depth_after(f"git fetch -q --deepen 2; {commits(1)}; git push -q") == 6
    other = Artifact(workspace, "other")
    assert "shallow clone" in git(b, f"git push {other.url} main", ok=False)
    assert depth_after("git fetch -q --unshallow") == 11


def test_a_read_token_cannot_push_and_a_revoked_or_expired_one_cannot_clone(workspace, tmp_path):
    artifact, other = Artifact(workspace), Artifact(workspace, "other")
    head, read, brief = (
        artifact.fill(tmp_path / "a"),
        artifact.token(),
        artifact.token(expires_in=1),
    )
    url = artifact.url_with(read["token"])
    git(tmp_path / "b", f"git clone -q {url} .; {commits(1)}")

    assert "403" in git(tmp_path / "b", "git push", ok=False)
    assert artifact.refs == {"refs/heads/main": head}
    checked(workspace.delete(f"{artifact.route}/tokens/{read['id']}"))
    eventually(lambda: len(checked(workspace.get(f"{artifact.route}/tokens"))["results"]) == 1)
    for token, why in {read["token"]: "revoked", brief["token"]: "expired"}.items():
        assert why in git(tmp_path / "c", f"git clone {artifact.url_with(token)}", ok=False)
    assert "another" in git(
        tmp_path, f"git ls-remote {artifact.url_with(other.made['token'])}", False
    )
    git(tmp_path, f"git ls-remote {artifact.remote}", ok=False)
    assert workspace.events(action="artifact.push", outcome="denied")


def test_a_token_of_the_api_works_by_its_scopes_and_its_team(server, workspace, tmp_path):
    artifact = Artifact(workspace)
    artifact.fill(tmp_path)

    def status(service, token):
        url = f"{artifact.remote}/info/refs?service=git-{service}-pack"
        return httpx.get(url, auth=("x", token), **DIRECT).status_code

    def token(*scopes, **more):
        return checked(server.api.post("/tokens", json={"name": "t", "scopes": scopes, **more}))[
            "token"
        ]

    assert [status(service, token("read")) for service in ("upload", "receive")] == [200, 403]
    assert status("receive", token("write")) == 200
    assert status("upload", token("read", workspace=server.workspace().name)) == 404
    checked(workspace.delete())
    assert status("upload", artifact.made["token"]) == 404


def pack_of(*things):
    packed = io.BytesIO()
    write_pack_objects(packed.write, [(thing, None) for thing in things], object_format=SHA1)
    return packed.getvalue()


def commit_of(data):
    blob, tree, commit = Blob.from_string(data), Tree(), Commit()
    tree.add(b"f", 0o100644, blob.id)
    commit.tree, commit.message = tree.id, b"m"
    commit.author = commit.committer = b"Test <test@example.test>"
    commit.author_time = commit.commit_time = commit.author_timezone = commit.commit_timezone = 0
    return commit, tree, blob


def push(artifact, old, new, name, pack):
    body = pkt_line(f"{old} {new} {name}\0report-status".encode()) + b"0000" + pack
    url, login = f"{artifact.remote}/git-receive-pack", ("", artifact.made["token"])
    return httpx.post(url, content=body, auth=login, trust_env=False, timeout=60)


def test_of_pushes_that_race_one_wins_and_the_others_are_told(workspace):
    artifact = Artifact(workspace)

    def attempt(number):
        things = commit_of(b"%d" % number)
        new = things[0].id.decode()
        return new, push(artifact, NONE, new, "refs/heads/trunk", pack_of(*things)).text

    with ThreadPoolExecutor(4) as pool:
        (winner,) = (new for new, said in pool.map(attempt, range(4)) if "ok refs/" in said)
    shown = checked(workspace.get(artifact.route))
    assert (shown["refs"], shown["default_branch"]) == ({"refs/heads/trunk": winner}, "trunk")


def test_a_push_that_is_not_sound_changes_nothing(workspace, tmp_path):
    artifact, (commit, tree, blob) = Artifact(workspace), commit_of(b"x")
    head, whole, new = artifact.fill(tmp_path), pack_of(commit, tree, blob), commit.id.decode()
    size = checked(workspace.get(artifact.route))["size"]
    # One file of 1 GiB of zeros, in 1 MB.
    packer = zlib.compressobj()
    first, again = (packer.compress(bytes(1 << 24)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    bomb = b"PACK\0\0\0\2\0\0\0\1\xb0\x80\x80\x80\x20"
    bomb += first + again * 63 + packer.flush()
    orphan = commit_of(b"x")[0]
    orphan.parents = [blob.id]
    for name, sha, pack, said in [
        ("refs/heads/x", orphan.id.decode(), pack_of(orphan, tree, blob), "wrong type"),
        ("refs/heads/x", new, pack_of(commit, tree), "not sent"),
        ("refs/heads/x", new, whole[:-30], "failed"),
        ("refs/heads/x", blob.id.decode(), whole, "must be a commit"),
        ("refs/heads/main/x", new, whole, "in its way"),
        ("refs/../../config", new, whole, "not the name"),
        ("HEAD", new, whole, "not the name"),
        ("refs/heads/x", new, bomb + sha1(bomb).digest(), "ISOLATE_MEMORY_BYTES"),
    ]:
        assert said in push(artifact, NONE, sha, name, pack).text, said
    assert artifact.refs == {"refs/heads/main": head}
    assert checked(workspace.get(artifact.route))["size"] < size + 100


def test_artifacts_count_toward_the_quota_until_they_are_dropped(workspace, tmp_path):
    artifact = Artifact(workspace)
    artifact.fill(tmp_path)
    grow = "head -c 14000000 /dev/urandom > {0}; git add .; git commit -qm {0}; git push -q"
    git(tmp_path, grow.format("one"))
    crowded = workspace.api.put(workspace.file_url("f"), content=os.urandom(14_000_000))

    assert (refusal(crowded), "Its artifacts and" in message(crowded)) == ((507, "EDQUOT"), True)
    assert "MAX_WORKSPACE_BYTES" in git(tmp_path, grow.format("two"), ok=False)
    git(tmp_path, "git push -qf origin HEAD~2:main")
    assert workspace.write("f", os.urandom(14_000_000))["revision"] == 1
    checked(workspace.delete(artifact.route))
    assert refusal(workspace.get(artifact.route)) == (404, "ENOENT")
    git(tmp_path, "git fetch", ok=False)


def test_a_push_that_is_refused_as_it_arrives_has_one_event(workspace):
    url = f"{Artifact(workspace).url}/git-receive-pack"

    assert httpx.post(url, content=bytes(44 << 20), **DIRECT).status_code == 507
    events = workspace.events(action="artifact.push")
    assert [event["detail"]["code"] for event in events] == ["EDQUOT"]


@pytest.mark.container
@pytest.mark.parametrize("commit", ["always", "on_success"])
def test_a_running_container_learns_what_artifacts_take(workspace, tmp_path, commit):
    workspace.sh("true", backend="container")
    Artifact(workspace).fill(tmp_path)
    git(tmp_path, "head -c 14000000 /dev/urandom > f; git commit -qam large; git push -q")
    result = workspace.exec("head -c 14000000 /dev/zero > f", backend="container", commit=commit)

    assert result["error"]["code"] == "EDQUOT"


def test_an_import_goes_by_the_policy_and_keeps_no_password(server, workspace, tmp_path):
    source = Artifact(server.workspace())
    head = source.fill(tmp_path, 2)
    git(tmp_path, "git tag -am v1 v1; git push -q origin v1 main:side")
    denied = workspace.post("/artifacts", name="copy", url=source.url)

    assert (refusal(denied), "policy 'none'" in message(denied)) == ((403, "EACCES"), True)
    rule = allow("127.0.0.1", ports=[server.port])
    assign(workspace, make_policy(server, rule, allow_networks=["127.0.0.1/32"]))
    assert "answered 401" in message(workspace.post("/artifacts", name="copy", url=source.remote))
    copy, one = (
        Artifact(workspace, n, url=source.url, **f)
        for n, f in {"copy": {}, "one": {"branch": "side"}}.items()
    )

    assert (copy.refs, one.refs) == (source.refs, {"refs/heads/side": head})
    assert copy.made["imported_from"] == source.remote
    git(tmp_path / "clone", f"git clone -q {copy.url} .; git fsck --strict")
    assert source.made["token"] not in str(workspace.events())


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "../x"},
        {"name": "a.git"},
        {"url": "file:///etc"},
        {"url": "ssh://h/r"},
        {"branch": "b"},
    ],
)
def test_bad_requests_are_refused(workspace, fields):
    assert refusal(workspace.post("/artifacts", **{"name": "a"} | fields)) == (400, "EINVAL")


def test_a_slow_import_holds_up_no_push(server, workspace, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(1) as pool:
        port = silent.getsockname()[1]
        rule = allow("127.0.0.1", ports=[port])
        assign(workspace, make_policy(server, rule, allow_networks=["127.0.0.1/32"]))
        slow = pool.submit(
            workspace.post, "/artifacts", name="slow", url=f"http://127.0.0.1:{port}"
        )
        with silent.accept()[0]:
            Artifact(workspace).fill(tmp_path)
            assert not slow.done()
        assert refusal(slow.result()) == (503, "EUNAVAILABLE")


@pytest.mark.thorough
def test_artifacts_are_in_a_backup(server, workspace, tmp_path):
    artifact = Artifact(workspace)
    head = artifact.fill(tmp_path / "a")
    server.run("backup", "create", str(tmp_path / "backup.tar")).check_returncode()
    restored = Server()
    restored.run("backup", "restore", str(tmp_path / "backup.tar")).check_returncode()
    with restored:
        url = artifact.url.replace(f":{server.port}/", f":{restored.port}/")
        assert (
            git(tmp_path / "b", f"git clone -q {url} .; git fsck >&2; git rev-parse HEAD") == head
        )
    (folder,) = server.data.glob(f"workspaces/{workspace.id.replace('-', '')}/artifacts/*")
    subprocess.run(["git", "-C", folder, "fsck", "--strict"], check=True)


def lists_refs(artifact, token):
    url = f"{artifact['remote']}/info/refs?service=git-upload-pack"
    return httpx.get(url, auth=("git", token), **DIRECT).status_code


def test_its_tokens_stay_dead_when_its_workspace_is_brought_back(server, workspace):
    made = checked(workspace.post("/artifacts", name="site"))
    checked(workspace.delete())
    checked(server.api.post(f"/deleted-workspaces/{workspace.id}/restore"))
    new = checked(workspace.post("/artifacts/site/tokens"))

    assert [lists_refs(made, one["token"]) for one in (made, new)] == [401, 200]


def test_its_tokens_end_with_the_token_that_made_them_unless_that_is_rotated(server, workspace):
    maker = checked(server.api.post("/tokens", json={"name": "maker"}))
    made = checked(workspace.using(server.client(maker["token"])).post("/artifacts", name="site"))
    checked(server.api.delete(f"/tokens/{maker['id']}?keep_running=true"))
    assert lists_refs(made, made["token"]) == 200
    checked(server.api.delete(f"/tokens/{maker['id']}"))

    assert lists_refs(made, made["token"]) == 401
    assert checked(workspace.get("/artifacts/site/tokens"))["results"] == []


def test_a_token_that_a_command_makes_does_not_outlast_the_commands_own(server, workspace):
    maker = checked(server.api.post("/tokens", json={"name": "maker", "expires_in": 600}))
    script = "artifacts create site; artifacts token site write 7d"
    workspace.using(server.client(maker["token"])).sh(script)
    made = checked(workspace.get("/artifacts/site/tokens"))["results"]

    assert [one["expires_at"] for one in made] == [maker["expires_at"]]


@pytest.mark.parametrize(
    ("said", "code"),
    [("ImportError: no dulwich", "EINTERNAL"), ("memory allocation of 9 bytes failed", "EFBIG")],
)
def test_a_crash_is_logged_and_told_from_a_lack_of_memory(
    monkeypatch, tmp_path, caplog, said, code
):
    crashed = subprocess.CompletedProcess([], 1, stderr=said.encode())
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: crashed)
    hosting.init(tmp_path)

    with pytest.raises(DeskhandError) as raised:
        hosting.run("advertise", tmp_path, None, None)
    assert (raised.value.code, said in caplog.text) == (code, True)
