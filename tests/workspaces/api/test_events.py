import csv
import io
import json

from tests.archives import member, tar_of
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import all_pages


def test_reads_writes_denials_and_errors_each_leave_one_event(server, workspace):
    workspace.write("f", b"x")
    workspace.read("f")
    workspace.read("missing")
    workspace.using(server.client_with("read")).delete("/files/f")
    workspace.post("/fs/mkdir", wrong="field")
    checked(workspace.upload(tar_of(member("g"))))
    checked(workspace.delete())

    assert [
        (e["action"], e["outcome"], e["target"], e["revision"]) for e in workspace.events()
    ] == [
        ("workspace.create", "allowed", workspace.name, None),
        ("file.write", "allowed", "/workspace/f", 1),
        ("file.read", "allowed", "/workspace/f", None),
        ("file.read", "error", "/workspace/missing", None),
        ("file.delete", "denied", "/workspace/f", None),
        ("file.mkdir", "error", None, None),
        ("archive.import", "allowed", "/workspace", 2),
        ("workspace.delete", "allowed", None, None),
    ]


def test_events_hold_no_secrets(server):
    workspace = server.workspace(env={"FIRST": "secret-one"})
    checked(server.api.patch(workspace.url, json={"env": {"SECOND": "secret-two"}}))
    workspace.write("f", b"secret-three")
    workspace.get("/fs/grep", query="secret-three")
    server.client("dh_secret-four").get("/workspaces")
    log = json.dumps(all_pages(server.api, "/audit", limit=1000))

    assert ("SECOND" in log, "auth.token" in log) == (True, True)
    assert not [text for text in ("secret-", server.admin_token) if text in log]


def test_filters(server, workspace):
    workspace.write("f", b"")
    workspace.using(server.client_with("read")).read("f")
    created, written, read = workspace.events()

    assert workspace.events(action="file") == [written, read]
    assert workspace.events(actor="scoped") == workspace.events(actor=read["actor"]) == [read]
    assert workspace.events(since=read["time"]) == [read]
    assert workspace.events(until=created["time"]) == [created]
    assert workspace.events(since="1h", until=read["time"][:10]) == [created, written, read]
    assert workspace.events(seq=written["seq"]) == [written]
    for route in ("/audit", "/audit/export"):
        assert "could mean" in server.api.get(route, params={"since": "01/02/2026"}).text
        assert "lies before" in server.api.get(route, params={"since": "1h", "until": "2h"}).text


def test_a_team_sees_its_own_chain_only(server, workspace):
    api = server.client(server.token("audit", "--team", "audited"))
    events = all_pages(api, "/audit", limit=1)

    assert [event["seq"] for event in events] == [3, 2, 1]
    assert events[0]["prev_hash"] == events[1]["hash"]
    assert eventually(lambda: checked(api.get("/audit/verify"))["checkpoint"]) >= 2
    assert checked(api.get("/audit/verify"))["ok"] is True


def test_an_export_holds_what_the_list_holds_and_keeps_to_its_workspace(server, workspace):
    workspace.write("=é", b"")
    workspace.read("=é")
    api = server.client_with("audit", workspace=workspace.name)
    lines = api.get("/audit/export", params={"action": "file"}).text.splitlines()
    table = api.get("/audit/export", params={"format": "csv", "text": "=é", "hide_reads": True})

    assert [json.loads(line) for line in lines] == workspace.events(action="file")
    assert [row["action"] for row in csv.DictReader(io.StringIO(table.text))] == ["file.write"]
    assert api.get("/audit/export", params={"format": "xml"}).status_code == 400
