from datetime import datetime

import pytest


@pytest.fixture(autouse=True)
def _three_revisions(workspace):
    workspace.write("a", b"1\n")
    workspace.sh("echo 2 >a; echo 2 >b", backend="shell", id="job")
    workspace.write("b", b"3\n")


def test_log(cli, name):
    heading, *rows = cli("log", name, "-n", 2).out.splitlines()
    assert (heading.split()[0], len(rows)) == ("REVISION", 2)
    assert rows[1].endswith("job (1 added, 1 modified)")
    assert [found["revision"] for found in cli("log", name, "a", "--json").json] == [2, 1]


def test_diff(cli, workspace, name):
    assert cli("diff", name).data == workspace.get("/diff", format="patch").content
    assert cli("diff", name, 2).data == cli("diff", name, "job").data
    cli("snapshot", name, "start", "--revision", 1)
    assert cli("diff", name, "--from", "start", "--names").out == "modified  a\nadded     b\n"
    assert len(cli("diff", name, "job", "--path", "a", "--json").json) == 1
    assert "no snapshot" in cli("diff", name, "--to", "other", code=1).err


def test_undo_names_a_clash_and_the_way_past_it(cli, workspace, name):
    assert "changed b. Pass --on-conflict" in cli("undo", name, "job", code=1).err
    assert cli("undo", name, 2, "--path", "a", "-n").out == "Dry run: 1 modified.\n"
    assert "Skipped b" in cli("undo", name, 2, "--on-conflict", "skip").err
    assert workspace.read("a") == b"1\n"
    cli("undo", name)
    assert workspace.read("a") == b"2\n"


def test_snapshot_fork_and_restore(cli, workspace, name):
    cli("snapshot", name, "start", "--revision", 1)
    assert cli("snapshot", name).out.splitlines()[1].split()[:2] == ["start", "1"]
    made = cli("fork", name, f"{name}-2", "--snapshot", "start", "--expires-in=1h", "--json").json
    assert (made["entries"], made["expires_at"] is None) == (1, False)
    assert cli("restore", name, "start", "--json").json["revision"] == 4
    assert workspace.paths() == ["a"]
    cli("snapshot", name, "start", "--delete")
    assert cli("snapshot", name, "--json").json == []


def test_audit_list(cli, name):
    events = cli("audit", "list", name, "--action=file.write", "--since=1h", "--json").json
    assert [event["revision"] for event in events] == [3, 1]
    assert cli("audit", "list", "--workspace", name, "--until", "2001-01-01").out == ""
    day = f"{datetime.fromisoformat(events[0]['time']).astimezone():%d %b %Y}"
    assert events[0] in cli("audit", "list", name, "--since", day, "--until", day, "--json").json
    assert cli("audit", "list", f"--seq={events[1]['seq']}", "--json").json == events[1:]
    assert "could mean" in cli("audit", "list", "--since", "01/02/2024", code=2).err
