"""Merging a fork and its parent, undo by lines, and what diffs make of .gitignore."""

import os
import subprocess

import pytest

from tests.archives import member, tar_of
from tests.harness.server import Workspace, checked
from tests.replies import message, refusal

LINES = "".join(f"line {number}\n" for number in range(20))


def fork_of(workspace, suffix="fork"):
    made = checked(workspace.post("/fork", name=f"{workspace.name}-{suffix}"))
    return Workspace(workspace.api, made["name"], made["id"])


def change(workspace, number, text, path="a.txt"):
    lines = workspace.read(path).decode().splitlines(keepends=True)
    lines[number] = f"{text}\n"
    return workspace.write(path, "".join(lines))["revision"]


def changed(workspace):
    return [line for line in workspace.read("a.txt").decode().splitlines() if "line" not in line]


def merge(workspace, source, **fields):
    return checked(workspace.post("/merge", source=source.name, **fields))


def git(workspace, script):
    return workspace.sh(script, backend="shell")


@pytest.fixture
def pair(workspace):
    for name in ("a.txt", "gone", "tool"):
        workspace.write(name, LINES)
    return workspace, fork_of(workspace)


def test_a_merge_is_one_revision_that_can_be_previewed_and_undone(pair):
    parent, fork = pair
    change(parent, 1, "parent")
    change(parent, 1, "parent", "tool")
    change(fork, 10, "fork")
    fork.write("new/large", large := os.urandom(9 << 20))
    git(fork, "rm gone; chmod +x tool; ln -s a.txt link; mkdir empty")
    head = parent.show()["revision"]
    preview = checked(parent.get("/merge", source=fork.name))["results"]
    dry = merge(parent, fork, dry_run=True)
    assert (dry["revision"], parent.show()["revision"]) == (None, head)
    merged = merge(parent, fork)

    assert merged["changes"] == dry["changes"] == {"added": 3, "modified": 2, "deleted": 1}
    assert (merged["revision"], changed(parent)) == (head + 1, ["parent", "fork"])
    assert preview == checked(parent.get("/diff"))["results"]
    assert (parent.read("new/large"), b"parent" in parent.read("tool")) == (large, True)
    assert parent.events(action="workspace.merge")[-1]["detail"]["source"] == fork.name
    assert (fork.show()["parent"], checked(fork.get("/snapshots"))["results"]) == (parent.name, [])
    assert merge(parent, fork)["revision"] is None

    checked(parent.post(f"/revisions/{head + 1}/undo"))
    assert (changed(parent), parent.read("new/large")) == (["parent"], None)
    assert merge(parent, fork)["changes"] == merged["changes"]
    checked(parent.post("/restore", revision=head))
    assert merge(parent, fork)["changes"] == merged["changes"]


def test_merging_again_brings_only_what_is_new_either_way(server, pair):
    parent, fork = pair
    change(fork, 10, "first")
    fork.write("unwanted", b"")
    merge(parent, fork)
    change(parent, 10, "reworded")
    git(parent, "rm unwanted")
    change(fork, 15, "second")
    for one in pair:  # The common state outlasts the history around it.
        server.run("gc", one.name, "--keep-seconds", "0").check_returncode()

    assert merge(parent, fork)["changes"] == {"added": 0, "modified": 1, "deleted": 0}
    assert changed(parent) == ["reworded", "second"]
    change(fork, 2, "third")
    merge(fork, parent)
    assert (changed(fork), fork.read("unwanted")) == (["third", "reworded", "second"], None)
    reviewed = fork.show()["revision"]
    change(fork, 18, "unreviewed")
    merge(parent, fork, revision=reviewed)
    assert changed(parent) == ["third", "reworded", "second"]
    assert merge(parent, fork, revision=reviewed - 1)["revision"] is None
    assert server.run("fsck", parent.name, fork.name).returncode == 0


@pytest.mark.parametrize(("choice", "winner"), [("skip", "parent"), ("overwrite", "fork")])
def test_a_clash_changes_nothing_and_lists_its_paths(pair, choice, winner):
    parent, fork = pair
    for one, name in ((parent, "parent"), (fork, "fork")):
        change(one, 5, name)
        one.write("binary", f"\0{name}")
        one.write("same", "alike")
    git(parent, "rm gone")
    change(fork, 1, "edited", "gone")
    fork.write("fine", b"")
    head, refused = parent.show()["revision"], parent.post("/merge", source=fork.name)

    assert (refusal(refused), parent.show()["revision"]) == ((409, "ECONFLICT"), head)
    paths = [f"/workspace/{name}" for name in ("a.txt", "binary", "gone")]
    assert refused.json()["error"]["paths"] == paths
    merge(parent, fork, on_conflict=choice)
    assert (changed(parent), parent.read("fine")) == ([winner], b"")
    assert merge(parent, fork)["revision"] is None


def test_ignored_files_stay_out_and_are_not_deleted_on_the_way_back(pair):
    parent, fork = pair
    for path, text in {
        ".venv/.gitignore": "*",
        ".venv/lib/x": "",
        "out/a.o": "",
        "b.c": "",
    }.items():
        fork.write(path, text)
    fork.write(".gitignore", "*.o\n")
    skipped = [one["path"] for one in merge(parent, fork)["skipped"]]

    assert "/workspace/out/a.o" in skipped
    assert parent.paths() == [".gitignore", "a.txt", "b.c", "gone", "tool"]
    change(parent, 1, "later")
    assert merge(fork, parent)["changes"] == {"added": 0, "modified": 1, "deleted": 0}


def test_what_stayed_out_comes_over_once_it_may_and_is_never_taken_for_deleted(server, pair):
    parent, fork = pair
    checked(server.api.patch(parent.url, json={"local_paths": ["build"]}))
    git(fork, "echo data > .gitignore; mkdir data build; echo 1 | tee data/x build/x")
    merge(parent, fork)
    fork.write(".gitignore", "")
    merge(parent, fork)
    assert (parent.read("data/x"), parent.read("build/x")) == (b"1\n", None)
    checked(server.api.patch(parent.url, json={"local_paths": []}))
    change(parent, 1, "later")

    assert merge(fork, parent)["changes"] == {"added": 0, "modified": 1, "deleted": 0}
    assert merge(parent, fork)["changes"] == {"added": 1, "modified": 0, "deleted": 0}


def test_it_brings_what_the_diff_shows_and_renames_whole(pair):
    parent, fork = pair
    parent.write("tool", "the same on both sides")
    git(fork, "printf 'a.txt\\nout' > .gitignore; echo x >> a.txt; mkdir out; mv gone out/")
    fork.write("tool", "the same on both sides")
    merge(parent, fork)
    assert (changed(parent), parent.read("out/gone")) == (["x"], LINES.encode())
    for one in pair:
        one.write("tool", "alike again")
    assert not any(merge(parent, fork)["changes"].values())
    fork.write("tool", "the fork's")
    assert merge(parent, fork)["changes"]["modified"] == 1

    git(parent, "mv tool here")
    git(fork, "mv tool there")
    refused = parent.post("/merge", source=fork.name)
    assert refused.json()["error"]["paths"] == ["/workspace/there"]


def test_a_repository_comes_whole_unless_both_have_changed_it(workspace):
    git(workspace, "git init -q; seq 20 > f; git add f; git commit -qm first")
    one, other = fork_of(workspace, "one"), fork_of(workspace, "other")
    for fork, number in ((one, 2), (other, 19)):
        git(fork, f"sed -i '{number}s/$/!/' f; git commit -qam {number}")
    git(workspace, "touch f; git status")  # It only refreshes the index.
    log = "git log --format=%s; git status --short"

    assert (merge(workspace, one)["skipped"], git(workspace, log)) == ([], "2\nfirst\n")
    assert [s["path"] for s in merge(workspace, other)["skipped"]] == ["/workspace/.git"]
    assert git(workspace, log) == "2\nfirst\n M f\n"
    merge(other, workspace, on_conflict="overwrite")
    assert git(other, log) == "19\nfirst\n M f\n"


def test_only_a_fork_and_its_parent_merge_and_only_for_those_who_see_both(server, pair):
    parent, fork = pair
    sibling = fork_of(parent, "sibling")
    limited = parent.using(server.client_with("read", "write", workspace=parent.name))

    for source in (sibling, fork):
        assert "neither a fork" in message(fork.post("/merge", source=source.name))
    assert refusal(limited.post("/merge", source=fork.name)) == (403, "EACCES")
    assert refusal(limited.get("/merge", source=fork.name)) == (403, "EACCES")
    assert "merge" not in [tool["name"] for tool in checked(limited.get("/tools"))["results"]]
    fork.write("by-tool", b"")
    assert "1 added" in checked(parent.post("/tools/merge", source=fork.name))["text"]
    checked(fork.delete())
    assert refusal(parent.post("/merge", source=fork.name)) == (404, "ENOENT")


def test_undo_and_apply_keep_later_work_on_other_lines(workspace):
    workspace.write("a.txt", LINES)
    first, second = change(workspace, 3, "first"), change(workspace, 10, "second")
    held = workspace.exec("sed -i '16s/.*/held/' a.txt", backend="shell", commit="never")
    change(workspace, 11, "beside")
    checked(workspace.post(f"/revisions/{first}/undo"))
    checked(workspace.post(f"/executions/{held['id']}/apply"))

    assert changed(workspace) == ["second", "beside", "held"]
    for number in (first, second):
        assert refusal(workspace.post(f"/revisions/{number}/undo")) == (409, "ECONFLICT")


_RULES = {
    ".gitignore": b"\xef\xbb\xbf*.log\r\n!keep.log\r\n"
    b"build/\n/top\ndocs/**/*.tmp\n[/]\n\\#x\ncaf\xe9\n" + b"*a" * 30 + b"*b\n",
    "sub/.gitignore": b"!*.log\nown\n",
}
_PATHS = """a.log keep.log sub/b.log sub/own own build/x build/keep.log sub/build top sub/top
docs/a/b/c.tmp c.tmp #x caf\udce9 tracked.log excluded logs/x""".split()


def test_a_diff_calls_ignored_what_git_does(workspace, tmp_path):
    for path, data in (_RULES | dict.fromkeys(_PATHS, b"text\n")).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(data)
    script = "git init -q; echo excluded >> .git/info/exclude; git add -f tracked.log; "
    listed = subprocess.check_output(
        ["sh", "-c", script + "git ls-files -zoi --exclude-standard"], cwd=tmp_path
    )
    packed = subprocess.check_output(["tar", "c", "."], cwd=tmp_path)
    checked(workspace.upload(packed, encoding="binary"))
    checked(workspace.upload(tar_of(member("a" * 200))))  # Backtracking would never finish it.
    span = {"from": 0, "format": "names"}
    every = checked(workspace.get("/diff", **span))["results"]
    shown = checked(workspace.get("/diff", **span, ignored=False))["results"]

    ignored = {one["path"].removeprefix("/workspace/") for one in every if one["ignored"]}
    assert ignored == set(os.fsdecode(listed).split("\0")[:-1])
    assert shown == [one for one in every if not one["ignored"]]

    def tool(**arguments):
        return checked(workspace.post("/tools/diff", revision=1, **arguments))["text"]

    assert f"Left out {len(ignored)} ignored paths, at /workspace/build," in tool()
    assert "b/build/x" not in tool()
    assert "b/build/x" in tool(path="build")
    checked(workspace.post("/revisions/1/undo"))
    assert workspace.read("build/x") is None


def test_a_new_rule_hides_no_change_to_a_file_that_was_shown(workspace):
    workspace.write("app.py", "good")
    git(workspace, "echo evil > app.py; echo app.py > .gitignore")

    assert [one["ignored"] for one in checked(workspace.get("/diff"))["results"]] == [False] * 2
