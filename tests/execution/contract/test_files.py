from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.execution.contract.gates import WAIT, release
from tests.harness.server import checked

pytestmark = [pytest.mark.container, pytest.mark.thorough("bubblewrap-copy]", "docker")]


def test_links_made_by_a_command_work_by_api(workspace):
    workspace.sh(
        "echo old >t; ln -s t l; mkdir d; echo x >d/t; ln -s t d/l;"
        "mkdir -p n/.bin; ln -s ../x n/.bin/x; ln -s /etc/passwd out"
    )
    workspace.write("l", b"new")

    assert (workspace.read("t"), workspace.read("d/l")) == (b"new", b"x\n")
    assert checked(workspace.get("/fs/stat", path="n/.bin/x"))["target"] == "../x"
    assert workspace.get("/files/out").status_code == 403
    assert workspace.sh("readlink l; cat l") == "t\nnew"


def test_two_descriptors_give_the_same_bytes_as_on_disk(workspace):
    script = """python3 - <<'END'
import os
for path in ("f", "/tmp/f"):
    a, b = os.open(path, os.O_RDWR), os.open(path, os.O_RDWR)
    os.ftruncate(a, 2); os.pwrite(b, b"tail", 6); os.close(b); os.close(a)
END"""
    workspace.write("f", b"0123456789")

    assert workspace.sh(f"cp f /tmp/f; {script}\ncmp f /tmp/f") == ""
    assert workspace.read("f") == b"01\0\0\0\0tail"


def test_twenty_commands_at_once_each_keep_their_file(workspace):
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda n: workspace.sh(f"echo {n} >f{n}"), range(20)))

    assert [workspace.read(f"f{n}") for n in range(20)] == [b"%d\n" % n for n in range(20)]


def test_everything_survives_a_new_container(workspace):
    script = r"""
        mkdir -p d/empty; head -c 700000 /dev/urandom >d/big; ln d/big hard; truncate -s 3M sparse
        echo x >"$(printf 'odd \377\n,:name')"; mkdir shut; echo x >shut/f; chmod 0 shut/f shut
        chmod 2750 d; touch -d '2001-02-03 04:05:06.123456789' d/big d/empty; touch /tmp/outside
    """
    listing = "find . -mindepth 1 -printf '%p %y %m %T@\n' | sort; md5sum hard shut/f sparse"
    workspace.sh(script)
    before = workspace.sh(f"{listing}; ls /tmp")
    checked(workspace.delete("/container"))
    assert checked(workspace.get("/container"))["state"] == "stopped"
    after = workspace.exec(f"{listing}; ls /tmp; [ hard -ef d/big ] && [ -s d ]")

    assert (after["status"], after["revision"]) == ("completed", None)
    assert after["stdout"] + "outside\n" == before


def test_a_rewrite_that_keeps_size_and_time_is_seen(workspace):
    workspace.sh("true")
    workspace.write("f", b"0")
    for digit in "123456789":
        workspace.sh(f"touch -r f /tmp/time; printf {digit} >f; touch -r /tmp/time f")
        assert workspace.read("f") == digit.encode()


def test_reading_makes_no_revision(workspace):
    workspace.write("d/f", b"x")
    first = workspace.exec("cat d/f; touch d/t; rm d/t")
    workspace.write("d/g", b"y")
    second = workspace.exec("cat d/g")

    assert [(r["stdout"], r["revision"], r["committed"]) for r in (first, second)] == [
        ("x", None, False),
        ("y", None, False),
    ]


def test_directories_of_the_mounted_revision_are_moved_and_replaced(workspace):
    for name in ("a/x/1", "a/2", "b/3", "c/4"):
        workspace.write(name, name.encode())
    workspace.sh("mv a moved; mv moved/x b/x; rm -r c; mkdir c; touch c/5 a")
    workspace.sh("mv b moved/b")

    assert workspace.paths(type="file") == ["a", "c/5", "moved/2", "moved/b/3", "moved/b/x/1"]
    assert workspace.read("moved/b/x/1") == b"a/x/1"


def test_sockets_and_fifos_are_skipped_once(workspace):
    bind = "python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"s\")'"
    result = workspace.exec(f"mkfifo p; {bind}; touch f")

    assert [entry["path"] for entry in result["skipped"]] == ["/workspace/p", "/workspace/s"]
    assert (workspace.paths(), workspace.exec("[ -p p ]")["skipped"]) == (["f"], [])


def test_a_tree_deeper_than_any_path_does_not_stop_the_rest(workspace):
    deep = "import os\nfor _ in range(2060): os.mkdir('d'); os.chdir('d')"
    result = workspace.exec(f'python3 -c "{deep}"; touch f')

    assert (result["status"], len(result["skipped"])) == ("completed", 1), result
    assert workspace.read("f") == b""
    assert (removal := workspace.exec("rm -r d"))["committed"], removal


def test_an_api_write_during_a_command_is_kept(workspace):
    workspace.write("d/old", b"")
    name = workspace.begin(f"rm -r d; echo command >mine; {WAIT}")
    workspace.write("theirs", b"api")
    workspace.write("d/new", b"api")
    result = release(workspace, name)

    assert result["conflicts"] == []
    assert workspace.sh("cat mine theirs d/*") == "command\napiapi"
    assert workspace.paths() == ["d", "d/new", "mine", "theirs"]


def test_a_conflict_is_named_and_the_other_version_stays_in_history(workspace):
    workspace.write("f", b"base")
    name = workspace.begin("echo started; read -r; printf command >f", interactive=True)
    overwritten = workspace.write("f", b"api")["revision"]
    checked(workspace.post(f"/executions/{name}/stdin", data="\n"))  # It follows the write.
    result = workspace.outcome(name)

    assert result["conflicts"] == [{"path": "/workspace/f"}]
    assert (workspace.read("f"), workspace.read("f", revision=overwritten)) == (b"command", b"api")


def test_a_pushed_file_is_not_taken_for_the_commands_work(workspace):
    workspace.sh("true")
    workspace.write("f", b"pushed")
    name = workspace.begin("touch other; echo started; sleep 999")
    workspace.write("f", b"newer")
    result = checked(workspace.post(f"/executions/{name}/kill"))

    assert (result["changes"]["added"], result["conflicts"]) == (1, [])
    assert workspace.read("f") == workspace.sh("cat f").encode() == b"newer"


def test_overlapping_commands_share_files_and_name_each_other(workspace):
    first = workspace.begin(f"echo one >a; {WAIT}; cat b; echo three >c")
    second = workspace.exec("cat a; echo two >b; touch /tmp/go")
    first = workspace.outcome(first)

    assert (first["stdout"], second["stdout"]) == ("waiting\ntwo\n", "one\n")
    assert (first["overlapped_with"], second["overlapped_with"]) == ([second["id"]], [first["id"]])
    assert workspace.paths() == ["a", "b", "c"]


def test_sync_commits_during_a_command(workspace):
    name = workspace.begin(f"echo early >f; {WAIT}")
    assert workspace.read("f") is None
    synced = checked(workspace.post("/container/sync"))

    assert (synced["revision"], workspace.read("f")) == (1, b"early\n")
    result = release(workspace, name)
    assert (result["overlapped_with"][0], result["uncertain"]) == ("sync", ["/workspace/f"])


@pytest.mark.parametrize(
    ("script", "code"),
    [("truncate -s 1T huge", "EFBIG"), ("truncate -s 30M a b c d", "EDQUOT")],
)
def test_a_command_over_a_limit_fails_and_is_rolled_back(workspace, script, code):
    workspace.write("kept", b"before")
    result = workspace.exec(f"echo after >kept; mkdir new; {script}")
    following = workspace.exec("ls; cat kept")

    assert (result["status"], result["exit_code"], result["error"]["code"]) == ("failed", 0, code)
    assert (following["stdout"], workspace.show()["revision"]) == ("kept\nbefore", 1)


def test_a_directory_that_holds_only_a_fifo_can_be_replaced_by_api(workspace):
    workspace.sh("mkdir d; mkfifo d/p")
    checked(workspace.delete("/files/d"))
    workspace.write("d", b"file")

    assert workspace.sh("cat d") == "file"


def test_a_directory_moved_by_api_is_renamed_and_not_copied(workspace):
    workspace.write("d/sub/f", b"x")
    before = workspace.sh("stat -c %i d/sub/f")
    checked(workspace.post("/fs/move", source="d", destination="e"))
    after = workspace.exec("stat -c %i e/sub/f; ls")

    assert (after["stdout"], after["revision"]) == (f"{before}e\n", None)
