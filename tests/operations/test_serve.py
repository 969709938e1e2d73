import re
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psutil
import pytest

from tests.harness.http import DIRECT
from tests.harness.server import Server, checked, has_ended
from tests.harness.waiting import eventually
from tests.parts import ROOT, install, need_program
from tests.replies import all_pages
from workspaces.store import Author, Store


def check_first_start(server):
    (curl,) = re.findall(r"^  (curl .*)", server.log, re.MULTILINE)
    made = subprocess.check_output(["bash", "-c", f"{curl} -sf --noproxy '*'"], text=True)
    with httpx.Client(base_url=server.url, follow_redirects=True, **DIRECT) as browser:
        form = browser.get("/")
        fields = {"username": "admin", "password": re.search(r"Password: +(\S+)", server.log)[1]}
        fields["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
        assert "/workspaces/demo" in browser.post(form.url, data=fields).text
        assert browser.get("/static/webui/base.css").status_code == 200
        assert browser.get("/static/admin/css/base.css").status_code == 200
        assert browser.get("/healthz").status_code == 200
        page = browser.get("/admin/workspaces/token/add/").text
        team = re.search(r'value="([0-9a-f-]{36})"', page)[1]
        token = {"team": team, "name": "t", "scopes": "read"}
        token["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
        assert "dh_" in browser.post("/admin/workspaces/token/add/", data=token).text
        assert "DEBUG" not in browser.get("/nowhere").text
    assert '"name": "demo"' in made


def test_the_first_start_prints_logins_once_and_sigterm_stops_everything():
    with Server(is_new=True, container_spares=0) as server:
        check_first_start(server)
        # serve, Redis, gateway, web, worker, the fork server, and two spares of each isolate.
        processes = eventually(lambda: len(found := server.processes()) == 10 and found)
        listening = {
            connection.laddr.ip
            for process in processes
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        second = server.run("serve", "--port", "0")
        server.stop()

        assert listening == {"127.0.0.1"}
        assert (second.returncode, "Another `deskhand serve`" in second.stderr) == (1, True)
        assert server.process.returncode == 0
        assert eventually(lambda: all(map(has_ended, processes)))
        assert not re.search("(?i)error|warning|traceback", server.log)
        assert {path.stat().st_mode & 0o777 for path in server.data.glob("keys/*")} == {0o600}
        assert {path.name for path in server.folder.iterdir()} == {"data", "log"}
        server.start()
        assert not re.search("Password|dh_", server.log)


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.thorough
def test_an_installed_copy_serves(request, public_folder, source):
    server = Server(is_new=True)
    if source == "wheel":
        server.command = [request.getfixturevalue("wheel_command")]
    else:
        need_program("git")
        server.command = [install(f"deskhand @ git+file://{ROOT}", public_folder / "git")]
    with server:
        check_first_start(server)
        assert server.workspace().write("f", b"x")["revision"] == 1


@pytest.fixture(scope="session")
def own_server():
    with Server(keep_deleted_seconds=0.5) as started:
        yield started


def test_a_killed_supervisor_leaves_no_process_and_the_next_start_writes_lost_events(own_server):
    server, workspace = own_server, own_server.workspace()
    processes = server.processes()
    server.process.kill()
    server.process.wait()
    assert eventually(lambda: all(map(has_ended, processes)))

    path = server.data / "workspaces" / workspace.id.replace("-", "") / "store.sqlite3"
    with closing(Store(path)) as store:
        store.edit(Author("token:x#9", "file.mkdir", b"d"), lambda draft: draft.mkdir(b"d"))
    server.start()
    workspace.write("f", b"")

    assert [(e["actor"][:7], e["target"], e["revision"]) for e in workspace.events()[1:]] == [
        ("token:x", "/workspace/d", 1),
        ("token:t", "/workspace/f", 2),
    ]


def test_a_deleted_workspace_is_purged_and_its_events_stay(own_server):
    workspace = own_server.workspace()
    workspace.write("f", b"x")
    folder = own_server.data / "workspaces" / workspace.id.replace("-", "")
    assert folder.exists()
    checked(workspace.delete())
    eventually(lambda: workspace.events(action="workspace.purge"))

    assert (folder.exists(), len(workspace.events())) == (False, 4)


def test_a_flood_of_bad_tokens_does_not_hide_a_revoked_one(own_server):
    made = checked(own_server.api.post("/tokens", json={"name": "leaked"}))
    checked(own_server.api.delete(f"/tokens/{made['id']}"))
    anonymous = own_server.client(None)
    for _ in range(1300):  # More than two minutes' worth, should a minute end meanwhile.
        anonymous.get("/workspaces")
    own_server.client(made["token"]).get("/workspaces")
    refusals = all_pages(own_server.api, "/audit", action="auth.token", limit=1000)

    assert (refusals[0]["detail"]["reason"], len(refusals) < 1300) == ("revoked", True)


@pytest.mark.sqlite
@pytest.mark.stops_server
def test_concurrent_writers_get_one_event_each_and_verify_finds_a_cut(own_server):
    server, workspace = own_server, own_server.workspace()
    with ThreadPoolExecutor(16) as pool:
        written = list(pool.map(lambda n: workspace.write(f"d/{n}", b"x"), range(200)))

    assert sorted(reply["revision"] for reply in written) == list(range(1, 201))
    assert [e["revision"] for e in workspace.events(action="file.write")] == list(range(1, 201))
    control = server.data / "control.sqlite3"
    size = control.stat().st_size
    workspace.write("more", b"")
    assert eventually(lambda: control.stat().st_size >= max(size, 300_000))  # Checkpointed.
    server.stop()
    assert server.run("audit", "verify").returncode == 0

    with closing(sqlite3.connect(control)) as db:
        db.executescript(
            "DROP TRIGGER audit_event_no_delete;"
            "DELETE FROM audit_event WHERE id = (SELECT max(id) FROM audit_event)"
        )
    cut = server.run("audit", "verify")
    assert (cut.returncode, "a checkpoint signed" in cut.stdout) == (1, True)


@pytest.mark.parametrize(
    ("setting", "arguments", "named"),
    [
        ({"max_file_bytes": "lots"}, ["doctor"], "DESKHAND_MAX_FILE_BYTES must be"),
        ({"container_runtime": "lxc"}, ["doctor"], "one of auto, docker, bubblewrap"),
        ({"egress_proxy": "socks5://a:1"}, ["doctor"], "DESKHAND_EGRESS_PROXY must be like"),
        ({"egress_ca_files": "/nowhere.pem"}, ["serve"], "/nowhere.pem: No such file"),
        ({}, ["fsck"], "There is no installation"),
        ({}, ["audit", "verify"], "There is no installation"),
        ({}, ["token", "create", "--name", "n", "--scopes", "fly"], '"fly" is not a valid'),
        ({}, ["token", "create", "--name", "n", "--workspace", "w"], "no workspace named w"),
        ({}, ["serve", "--port", "99999"], "Cannot listen"),
    ],
)
def test_a_command_that_cannot_work_says_why_in_one_line(tmp_path, setting, arguments, named):
    server = Server(**setting, data_dir=tmp_path)
    done = server.run(*arguments)
    server.folder.rmdir()

    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert named in done.stderr


def test_a_command_with_the_wrong_audit_key_leaves_the_log_alone(server):
    environment = server.environment | {"DESKHAND_AUDIT_KEY": "another"}
    command = [*server.command, "token", "create", "--name", "n"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert (done.returncode, "signed with another key" in done.stderr) == (1, True)
    assert server.run("audit", "verify").returncode == 0
