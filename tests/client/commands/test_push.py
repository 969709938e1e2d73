import os
from pathlib import Path

import pytest

from deskhand.folders import push
from deskhand.folders.disk import PIECE_BYTES
from deskhand.folders.filters import leaving_out
from tests.client.commands.disks import lay_out, on_a_terminal
from tests.trees import describe_disk


def test_a_folder_makes_the_round_trip_and_then_moves_nothing(cli, workspace, name):
    files = {
        "a.txt": "a",
        "deep/er/b": os.urandom(PIECE_BYTES + 5),
        "caf\udce9 %2e?#\n": "",
        "x": "x",
    }
    top = lay_out("in", files | {"locked/" + "long" * 50: "l"})
    (top / "empty").mkdir(0o700)
    (top / "x").chmod(0o755)
    (top / "locked").chmod(0o555)
    for link, target in {"python": "/usr/bin/python3", "up": "../..", "to": "deep"}.items():
        (top / link).symlink_to(target)

    assert cli("push", name, "in", "sub/dir").out == "12 added, 0 unchanged. Revision 1.\n"
    cli("pull", name, "sub/dir", "out")

    assert describe_disk("out") == describe_disk("in")
    assert Path("out/x").stat().st_mtime == pytest.approx((top / "x").stat().st_mtime, abs=1e-3)
    assert cli("push", name, "out", "sub/dir").out == "Nothing to copy, 12 unchanged.\n"
    assert cli("pull", name, "sub/dir", "in").out.startswith("Nothing to copy")
    assert workspace.show()["revision"] == 1


def test_only_changed_bytes_modes_and_targets_are_sent(cli, workspace, name):
    top = lay_out("in", {"same": "1", "edited": "1", "mode": "1", "touched": "1"})
    (top / "link").symlink_to("same")
    cli("push", name, top)
    before = (top / "edited").stat()
    (top / "edited").write_text("2")
    os.utime(top / "edited", ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime(top / "touched", (1, 1))
    (top / "mode").chmod(0o700)
    (top / "link").unlink()
    (top / "link").symlink_to("mode")

    report = cli("push", name, top, "--json").json

    assert (report["modified"], report["revision"]) == (["edited", "link", "mode"], 2)
    assert workspace.events(action="archive.import")[-1]["detail"]["entries"] == 3


def test_delete_spares_what_is_excluded_or_mounted(cli, server):
    workspace = server.workspace(skills=True)
    for path in ("old/a", "old/keep.log", "gone/deep/b", "c"):
        workspace.write(path, b"")
    lay_out("in", {"new": "", "new.log": ""})
    words = "push", workspace.name, "in", "--delete", "--exclude", "*.log"
    before = workspace.paths()

    assert "deleted   gone/deep/b\n" in cli(*words, "--dry-run").out
    assert workspace.paths() == before
    cli(*words)
    assert workspace.paths(exclude=".agents") == ["new", "old", "old/keep.log"]
    assert workspace.read(".agents/skills/exec/SKILL.md")


def test_a_file_replaces_a_directory_only_with_delete(cli, workspace, name):
    workspace.write("x/precious", b"")
    lay_out("in", {"x": "file", "y": ""})
    assert "Skipped x: A directory has its name" in cli("push", name, "in", code=1).err
    assert workspace.paths() == ["x", "x/precious", "y"]
    cli("push", name, "in", "--delete")
    assert workspace.read("x") == b"file"


def test_a_directory_stays_if_the_file_in_its_place_cannot_be_sent(remote, workspace):
    workspace.write("x/keep", b"kept")
    workspace.write("a", b"1")
    top = lay_out("in", {"a": "2", "x": "file"})
    report = push(remote, top, delete=True, progress=lambda *_: (top / "x").unlink(True))

    assert (report.deleted, workspace.read("x/keep")) == ([], b"kept")


def test_a_directory_replaces_a_link_that_leads_outside(cli, workspace, name):
    workspace.post("/fs/symlink", path="d", target="/etc")
    cli("push", name, lay_out("in", {"d/f": "f"}))
    assert workspace.read("d/f") == b"f"


def test_one_file_goes_to_a_path_or_into_a_directory(cli, workspace, name):
    lay_out(".", {"f": "f"})
    for path in ("", "docs/", "docs/g", "docs", "/workspace/h"):
        cli("push", name, "f", path, "--delete")
    assert workspace.paths() == ["docs", "docs/f", "docs/g", "f", "h"]
    assert workspace.show()["revision"] == 4


def test_an_empty_folder_is_made(cli, workspace, name):
    os.mkdir("in")
    cli("push", name, "in", "there")
    assert workspace.paths() == ["there"]


def test_fifos_and_local_paths_are_noted_and_make_no_revision(cli, server):
    workspace = server.workspace(local_paths=["**/node_modules", "sub/.venv"])
    os.mkfifo(lay_out("in", {"a/node_modules/m": "", ".venv/v": ""}) / "pipe")
    for _ in range(2):
        notes = cli("push", workspace.name, "in", "sub").err
        assert [line.split()[2] for line in notes.splitlines()] == [
            ".venv:",
            "a/node_modules:",
            "pipe:",
        ]
    assert (workspace.paths(), workspace.show()["revision"]) == (["sub", "sub/a"], 1)


def test_files_that_change_or_vanish_before_their_turn(remote, workspace):
    top = lay_out("in", {"a": "a", "grows": "1", "piped": "", "vanishes": ""})

    def meddle(stage, done, total):
        if done == 1:
            (top / "grows").write_text("123")
            (top / "vanishes").unlink()
            (top / "piped").unlink()
            os.mkfifo(top / "piped")

    report = push(remote, top, progress=meddle)

    assert (workspace.paths(), workspace.read("grows")) == (["a", "grows"], b"123")
    assert {skip.path: skip.is_failure for skip in report.skipped} == {
        "piped": True,
        "vanishes": False,
    }


@pytest.mark.parametrize(
    ("changes", "stored"), [(1, b"1" * (2 * PIECE_BYTES + 1)), (2, None)], ids=["once", "again"]
)
def test_a_file_that_changes_while_it_is_sent_is_never_torn(remote, workspace, changes, stored):
    top = lay_out("in", {"big": b"0" * 2 * PIECE_BYTES, "small": "s"})
    turns = list(range(changes, 0, -1))

    def meddle(stage, done, total):
        if done == PIECE_BYTES and turns:
            turn = turns.pop()
            (top / "big").write_bytes(b"%d" % turn * (2 * PIECE_BYTES + turn))

    report = push(remote, top, progress=meddle)

    assert (workspace.read("big"), workspace.read("small")) == (stored, b"s")
    assert (report.ok, report.revision) == (stored is not None, 1)


@pytest.mark.parametrize(
    ("glob", "left_out"),
    [
        ("*.py", ["a.py", "src/b.py", "src/x/c.py"]),
        ("/a.py", ["a.py"]),
        ("./src/*.py", ["src/b.py"]),
        ("src/**/*.py", ["src/b.py", "src/x/c.py"]),
        ("src/**", ["src/b.py", "src/x", "src/x/c.py"]),
        ("x/", ["src/x"]),
        ("{a,[!a-b]}.p?", ["a.py", "src/x/c.py"]),
        ("", []),
    ],
)
def test_globs(glob, left_out):
    judge = leaving_out(glob, [], "/workspace")
    paths = ["a.py", "src", "src/b.py", "src/x", "src/x/c.py"]
    assert [path for path in paths if judge(path)] == left_out


def test_a_terminal_gets_a_progress_bar(spawn, name):
    top = lay_out("in", {"f": "f"})
    assert b"sending" in on_a_terminal(spawn, "push", name, top, streams=["stderr"])
