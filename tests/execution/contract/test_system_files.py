"""What lasts outside /workspace, on every runtime, as root or not."""

import pytest

from tests.harness.server import Workspace, checked
from tests.harness.waiting import eventually
from tests.machine import CHECK, INSTALL, WORKING, saves, stop

_LISTING = r"""cd /; find opt/made usr/share/doc/git usr/share/doc/jq etc/motd etc/issue \
    \( -type d -printf '%p %y %m %U\n' -o -printf '%p %y %m %U %s %l %Ts\n' \) 2>&1 | sort
stat -c %a /usr/local/bin; find opt/made -type f -exec sha256sum {} + | sort"""


def fork_of(workspace):
    made = checked(workspace.post("/fork", name=f"{workspace.name}-fork"))
    return Workspace(workspace.api, made["name"], made["id"])


@pytest.mark.thorough("bubblewrap-copy]")
def test_installs_outlast_a_stop_and_go_into_forks_and_templates(server, workspace):
    workspace.sh(INSTALL + "touch /tmp/passing")
    owner = "stat -c %U /var/lib/greeter"
    had = workspace.sh(owner)
    fork = fork_of(workspace)  # The container is still running.
    stop(workspace)
    again = workspace.exec(f"{CHECK}; ls /tmp")
    checked(server.api.post("/templates", json={"name": fork.name, "workspace": workspace.name}))
    started = server.container_workspace(template=fork.name)

    assert (again["stdout"], again["restarted"]["lost"]) == (WORKING, ["tmp"])
    assert had == ("greeter\n" if server.is_root or "docker" in server.setup else "root\n")
    for other in (fork, started):
        assert other.sh(f"{CHECK}; {owner}") == WORKING + had
        other.delete()
    reader = workspace.using(server.client_with("exec"))
    assert reader.sh(CHECK) == WORKING
    checked(reader.delete("/container"))  # It may stop the container, and discard nothing.
    assert workspace.show()["system_bytes"] > 0

    checked(workspace.delete("/container"))
    reset = workspace.exec("greet")
    assert (reset["exit_code"], reset["restarted"]["lost"]) == (127, ["tmp", "system_files"])
    assert workspace.show()["system_bytes"] == 0


@pytest.mark.thorough("bubblewrap-copy]", "docker")
def test_every_kind_of_change_is_kept_through_several_saves(server, workspace):
    steps = [
        r"""mkdir -p /opt/made/{a,b,shut}; cd /opt/made; echo 1 > a/f; ln a/f linked; echo 2 > b/g
        head -c 5M /dev/urandom > large; ln -s /etc/passwd link; mkfifo fifo; echo 3 > $'odd\xff\n'
        echo 4 > shut/in; chmod 0 shut/in shut; chmod 4751 b/g; chown 7:8 b/g; touch -d @5 b/g
        rm /etc/issue; rm -r /usr/share/doc/git; echo more >> /etc/motd
        chmod 775 /usr/local/bin""",
        # The first name of a linked file goes, and names change their kinds.
        """cd /opt/made; rm -r a; echo 5 > a; rm link; mkdir link; mv b c; echo 6 > $'c/\\xfe'
        mkdir /usr/share/doc/git; echo 7 > /usr/share/doc/git/own; rm -r /usr/share/doc/jq/*""",
        "cd /opt/made; rm -r a c/g /usr/share/doc/git/own; mkdir a; ln -s a b; echo 8 > /etc/issue",
    ]
    for number, step in enumerate(steps):
        workspace.sh(step)
        if number == 1:  # Two saves of one container follow each other.
            fork_of(workspace).delete()
            continue
        before = workspace.exec(_LISTING, encoding="base64")["stdout"]
        stop(workspace)
        assert workspace.exec(_LISTING, encoding="base64")["stdout"] == before
        if not number:
            assert workspace.sh("cd /opt/made; [ a/f -ef linked ] && echo same") == "same\n"
    workspace.sh("rm /opt/made/large")
    stop(workspace)
    assert workspace.show()["system_bytes"] < 1 << 20


@pytest.mark.thorough("docker")
def test_local_paths_are_kept_and_an_unchanged_container_stores_nothing(server):
    workspace = server.container_workspace(local_paths=["**/node_modules", "cache"])
    workspace.sh("echo 1 > file")
    stop(workspace)
    assert saves(workspace) == 0
    workspace.sh("mkdir -p {a,b}/node_modules; echo 2 | tee {a,b}/node_modules/m cache")
    stop(workspace)
    head = workspace.show()["revision"]

    assert workspace.sh("cat {a,b}/node_modules/m cache; echo 3 > /tmp/t") == "2\n2\n2\n"
    stop(workspace)
    assert (saves(workspace), workspace.show()["revision"]) == (1, head)
    checked(workspace.api.delete(workspace.file_url("b"), params={"recursive": True}))
    checked(workspace.post("/fs/move", source="a", destination="c"))
    lost = workspace.exec("rm cache; mkdir b")["skipped"]
    stop(workspace)
    assert [one["path"] for one in lost] == ["/workspace/b/node_modules"]
    assert workspace.sh("find . -type f | sort") == "./c/node_modules/m\n./file\n"
    workspace.delete()


@pytest.mark.thorough("bubblewrap-copy]")
def test_a_replaced_python_does_not_escape_the_filter_or_trap_the_workspace(workspace):
    probe = "import socket; socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET)"
    workspace.sh(
        f"""printf '%s\\n' '#!/bin/sh' '/usr/bin/python3 -c "{probe}" 2>/tmp/said' \
        'exec /usr/bin/python3 "$@"' > /usr/local/bin/python3; chmod +x /usr/local/bin/python3"""
    )
    stop(workspace)

    assert "Error: [Errno" in workspace.sh("cat /tmp/said; echo exit 1 > /usr/local/bin/python3")
    stop(workspace)
    assert "reset the container" in workspace.exec("true")["error"]["message"]
    checked(workspace.delete("/container"))
    assert workspace.sh("echo well") == "well\n"


@pytest.mark.thorough("docker", "copy")
def test_a_database_that_never_rests_is_saved_as_of_one_instant(workspace):
    script = """import itertools, sqlite3
db = sqlite3.connect("/var/bank.db", isolation_level=None)
db.executescript("PRAGMA synchronous=OFF; CREATE TABLE t (n, pad); BEGIN;"
    + "INSERT INTO t VALUES (0, zeroblob(3000));" * 3000 + "COMMIT")
print("ready")
for _ in itertools.count():
    db.execute("UPDATE t SET n = n + 1")"""
    name = workspace.exec(f"python3 - <<'END'\n{script}\nEND", background=True)["id"]
    eventually(lambda: workspace.execution(name)["stdout"])
    fork = fork_of(workspace)

    query = "PRAGMA integrity_check; SELECT count(DISTINCT n), count(*) FROM t"
    assert fork.sh(f"sqlite3 /var/bank.db '{query}'") == "ok\n1|3000\n"
    assert workspace.execution(name)["status"] == "running"
    fork.delete()
