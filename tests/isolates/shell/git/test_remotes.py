import hashlib
import socket

import pytest

from egress.authority import Authority
from tests.egress.policies import allow, assign, make_policy, mark
from tests.harness.server import checked
from tests.isolates.shell.git import hosting, real

HISTORY = """
git init -q; git remote add origin ../r.git; mkdir d; ln -s d/big link; echo : > run; chmod +x run
for i in 1 2 3; do seq ${i}000 > d/big; git add .; git commit -qm $i; done
git tag -am one v1 HEAD~; git branch dev HEAD~2; git clone -q --bare . ../r.git
git -C ../r.git -c repack.writeBitmaps=false gc -q  # dulwich's server fails on some bitmaps.
"""
EMPTY_PACK = b"PACK\0\0\0\2\0\0\0\0"
LOOPBACK = {"allow_networks": ["127.0.0.1/32"]}


@pytest.fixture
def source(tmp_path):
    real.sh(HISTORY, tmp_path / "source")
    return tmp_path / "source"


@pytest.fixture
def workspace(server):
    made = server.workspace()
    assign(made, make_policy(server, mode="all", **LOOPBACK))
    return made


@pytest.fixture
def host(source):
    with hosting.by_git(source.parent) as listener:
        yield listener


def address(listener, path="r.git", login=""):
    return f"http://{login}127.0.0.1:{listener.server_port}/{path}"


@pytest.mark.parametrize("serving", [hosting.by_git, hosting.by_dulwich])
def test_clone_push_fetch_and_pull(workspace, source, tmp_path, serving):
    with serving(tmp_path) as listener:
        url = address(listener)
        cloned = real.shell_sh(
            workspace, f"git clone {url} .; git status -sb; git branch -a; git tag"
        )
        real.shell_sh(workspace, "echo a > a; git add a; git commit -m ours; git push")
        real.sh("git pull -q origin main; seq 3001 > d/big; git commit -qam theirs", source)
        real.sh("git tag -am two v2; git push -q origin main v2 :dev", source)
        refused = real.shell(workspace, "echo b > a; git commit -qam again; git push")
        undecided = real.shell(workspace, "git pull")
        script = "git pull -qp --no-rebase; git checkout -qb x; git push -u origin x main"
        pushed = real.shell_sh(workspace, f"{script}; git status -sb; git branch -r; git tag")
        real.shell_sh(workspace, "git tag -am three v3; git push --tags; git push -d origin x")
        shallow = real.shell_sh(
            workspace, f"git clone --depth 1 -b main {url} s; git -C s rev-list --count HEAD"
        )

    assert cloned == (
        "## main...origin/main\n* main\n  remotes/origin/HEAD -> origin/main\n"
        "  remotes/origin/dev\n  remotes/origin/main\nv1\n"
    )
    assert (refused["exit_code"], "(fetch first)" in refused["stderr"]) == (1, True)
    assert (undecided["exit_code"], "divergent" in undecided["stderr"]) == (128, True)
    assert pushed.endswith(
        "## x...origin/x\n  origin/HEAD -> origin/main\n  origin/main\n  origin/x\nv1\nv2\n"
    )
    assert shallow == "1\n"
    copy = real.download(workspace, tmp_path / "copy")
    audit = "git fsck --strict --no-dangling; git rev-parse main v3"
    assert real.sh(audit, copy) == real.sh(audit, tmp_path / "r.git")
    assert real.sh("git fsck; git status -s", copy / "s") == ""
    assert real.sh("git branch", tmp_path / "r.git") == "* main\n"


def test_a_shallow_clone_can_push_and_be_deepened(workspace, host, tmp_path):
    counts = real.shell_sh(
        workspace,
        f"""git clone -q --depth 1 {address(host)}; cd r; git branch -r | wc -l
        git commit -q --allow-empty -m 4; git push -q; git rev-list --count HEAD
        git fetch --unshallow; git rev-list --count HEAD; git rev-parse --is-shallow-repository
        git clone -q -b v1 {address(host)} ../t; git -C ../t status""",
    )

    assert counts.startswith("2\n2\n4\nfalse\nNot currently on any branch.")
    assert real.sh("git fsck; git log -1 --format=%s", tmp_path / "r.git") == "4\n"


@pytest.mark.parametrize("serving", [hosting.by_git, hosting.by_dulwich])
def test_a_shallow_clone_pulls(workspace, source, tmp_path, serving):
    with serving(tmp_path) as listener:
        real.shell_sh(workspace, f"git clone --depth 1 {address(listener)} .")
        real.sh("echo n > n; git add n; git commit -qm 4; git push -q origin main", source)
        script = "git pull -q; git commit -q --allow-empty -m 5; git push; git log --format=%s"

        assert real.shell_sh(workspace, script) == "5\n4\n3\n"
    assert real.sh("git fsck; cat n", real.download(workspace, tmp_path / "copy")) == "n\n"


def test_a_shallow_clone_gets_the_older_history_that_a_merge_brings(workspace, host, source):
    real.shell_sh(workspace, f"git clone --depth 1 {address(host)} .")
    script = "git checkout -q dev; echo n > n; git add n; git commit -qm n; git checkout -q main"
    real.sh(f"{script}; git merge -q dev; git push -q origin main", source)
    real.shell_sh(workspace, "git pull")

    assert real.sh("git fsck; cat n", real.download(workspace, source.parent / "copy")) == "n\n"


def test_an_empty_remote_takes_a_first_push_and_a_lease_guards_it(workspace, host, tmp_path):
    real.sh("git init -q --bare e.git", tmp_path)
    script = f"""git clone {address(host, "e.git")} .; head -c 3000000 /dev/urandom > big
        git add .; git commit -m 1; git push; git commit --amend -m 2
        git push --force-with-lease"""
    real.shell_sh(workspace, script)
    real.sh("git push -qf ../e.git main", tmp_path / "source")
    stale = real.shell(workspace, "git push --force-with-lease")
    real.shell_sh(workspace, "git push -f")

    assert "stale info" in stale["stderr"]
    assert real.sh("git fsck --no-dangling; git log --format=%s", tmp_path / "e.git") == "2\n"


def test_a_login_is_sent_only_to_its_origin_and_never_printed(workspace, host, tmp_path):
    url = address(host, "private/r.git", "ann:s%40cret@")
    good = real.shell(
        workspace, f"git clone {url} a && cd a && git push && git remote -v && git config -l"
    )
    bad = real.shell(workspace, f"git clone {url.replace('ann', 'bob')} b; echo $?; ls")
    with hosting.by_git(tmp_path) as other:
        moved = address(host, f"moved/{other.server_port}/r.git", "ann:s%40cret@")
        real.shell_sh(workspace, f"git clone {moved} c")

    assert (good["exit_code"], bad["stdout"]) == (0, "128\na\n")
    assert "Authentication failed" in bad["stderr"]
    assert "cret" not in good["stdout"] + good["stderr"] + bad["stderr"]
    assert other.logins == [None, None]


def test_an_address_with_a_query_is_refused(workspace, host):
    reply = real.shell(workspace, f"git clone '{address(host)}?x=1'")

    assert (reply["exit_code"], "cannot have a query" in reply["stderr"]) == (128, True)


def test_a_denial_names_the_policy(server, workspace, host):
    assign(workspace, policy := make_policy(server, allow("a.test"), **LOOPBACK))
    reply = real.shell(workspace, f"git clone {address(host)}")

    assert (reply["exit_code"], host.logins) == (128, [])
    assert policy in reply["stderr"]


def test_the_gateway_adds_a_secret(server, workspace, source, authority_pem):
    secret = {"name": mark(), "value": "ann:s@cret", "format": "Basic {base64}"}
    checked(server.api.post("/secrets", json=secret | {"hosts": ["127.0.0.1"]}))
    assign(workspace, make_policy(server, mode="all", secrets=[secret["name"]], **LOOPBACK))
    with hosting.by_git(source.parent, Authority(authority_pem).serving("127.0.0.1")) as listener:
        url = address(listener, "private/r.git").replace("http", "https")
        real.shell_sh(workspace, f"git clone {url} .; git commit --allow-empty -m 4; git push")

    assert set(listener.logins) == {hosting.LOGIN}
    assert b"cret" not in workspace.read(".git/config")


def test_timeout_ends_a_clone_that_gets_no_answer(workspace):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/r.git"

        assert real.shell_sh(workspace, f"timeout 0.3 git clone {url} || echo $?; ls") == "124\n"


def test_the_reason_that_a_server_gives_is_printed(workspace, host, tmp_path):
    real.sh("git config receive.denyDeletes true", tmp_path / "r.git")
    script = f"git clone -q {address(host)} .; git fetch origin {'1' * 40}; git push -d origin dev"
    said = real.shell(workspace, script)["stderr"]

    assert "remote error: upload-pack: not our ref" in said
    assert "remote: error: denying ref deletion" in said
    assert "(deletion prohibited)" in said


def test_a_commit_with_a_malformed_date_is_fetched_shown_and_pushed(workspace, host, tmp_path):
    bare = tmp_path / "r.git"
    tree, parent = real.sh("git rev-parse main^{tree} main", bare).split()
    commit = f"tree {tree}\nparent {parent}\nauthor A <a@a> 5 0\ncommitter A <a@a>\n\nodd\n"
    hashing = "git hash-object -w --stdin -t commit --literally"
    real.sh(f"git update-ref HEAD $({hashing}); git init -q --bare ../e.git", bare, commit.encode())
    script = f"git clone -q {address(host)} .; git push -q {address(host, 'e.git')} main"
    log = "git log --format='%H %an %s'"

    assert real.shell_sh(workspace, f"{script}; {log}") == real.sh(log, tmp_path / "e.git")
    assert real.sh("git cat-file commit main", tmp_path / "e.git") == commit


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda pack: pack[:-30] + bytes(30), "corrupt or cut short"),
        (lambda _: EMPTY_PACK + hashlib.sha1(EMPTY_PACK).digest(), "all necessary objects"),
    ],
)
def test_an_unsound_pack_is_not_stored(workspace, host, edit, said):
    host.edit_pack = edit
    reply = real.shell(workspace, f"git init -q; git fetch {address(host)}; ls .git/objects/pack")

    assert said in reply["stderr"]
    assert reply["stdout"] == ""


def hostile_commit(top, *entries):
    """Each entry is a mode, a name, and bytes or more entries."""

    def stored(content):
        if isinstance(content, bytes):
            return real.sh("git hash-object -w --stdin", top, content).strip()
        data = b"".join(b"%s %s\0%s" % (m, n, bytes.fromhex(stored(c))) for m, n, c in content)
        return real.sh("git hash-object -w --stdin -t tree --literally", top, data).strip()

    return real.sh(f"git commit-tree -m x {stored(entries)}", top).strip()


PLANTED = [(b"100644", b"planted", b"x")]


@pytest.mark.parametrize(
    "entries",
    [
        [(b"40000", b"..", PLANTED)],
        [(b"40000", b".git", PLANTED)],
        [(b"40000", b"d", [(b"40000", b".GiT", PLANTED)])],
        [(b"100644", b"../planted", b"x")],
        [(b"120000", b"a", b".git"), (b"40000", b"a", PLANTED)],
        [(b"120000", b"a", b".."), (b"100644", b"a/planted", b"x")],
    ],
)
def test_a_hostile_tree_is_not_checked_out(workspace, host, tmp_path, entries):
    bare = tmp_path / "r.git"
    real.sh(f"git update-ref refs/heads/main {hostile_commit(bare, *entries)}", bare)
    reply = real.shell(workspace, f"git clone {address(host)}; echo $?; find .")

    assert reply["stdout"] == "128\n.\n"


def test_nothing_is_written_or_removed_through_a_link(workspace, host, tmp_path):
    bare = tmp_path / "r.git"
    links = hostile_commit(
        bare, (b"120000", b"a", b"../outside"), (b"120000", b"b", b".git/config")
    )
    files = hostile_commit(bare, (b"40000", b"a", PLANTED), (b"100644", b"b", b"x"))
    real.sh(f"git update-ref refs/heads/main {links}; git update-ref refs/heads/dev {files}", bare)
    script = f"""mkdir outside; git clone -q {address(host)}; cd r; git checkout -q dev
        ls ../outside; rm -r a; ln -s ../outside a; echo kept > a/planted; git checkout -qf main
        cat ../outside/planted; git config core.bare"""

    assert real.shell_sh(workspace, script) == "kept\nfalse\n"
