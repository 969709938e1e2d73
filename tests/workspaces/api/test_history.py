import os

import pytest

from tests.archives import member, tar_of
from tests.harness.server import checked
from tests.replies import all_pages, message, refusal


def files(workspace):
    return {path: workspace.read(path) for path in workspace.paths(type="file")}


def names(entries):
    return [entry["path"].removeprefix("/workspace/") for entry in entries]


def edit(workspace, script):
    return workspace.exec(script, backend="shell")["revision"]


def test_the_log_of_a_workspace_or_a_path_says_who_did_what(server, workspace):
    workspace.write("d/f", b"1")
    workspace.write("other", b"")
    ran = workspace.exec("echo 2 > d/f", backend="shell")
    checked(workspace.post("/snapshots", name="s"))
    checked(workspace.post("/fs/move", source="d", destination="e"))
    everything = all_pages(server.api, f"{workspace.url}/revisions", limit=2)

    def log(path):
        return [
            r["revision"]
            for r in all_pages(server.api, f"{workspace.url}/revisions", path=path, limit=1)
        ]

    assert [r["operation"] for r in everything[:3]] == ["file.move", "exec.commit", "file.write"]
    assert [everything[1][key] for key in ("execution", "actor", "snapshots")] == [
        ran["id"],
        ran["actor"],
        ["s"],
    ]
    assert [log(p) for p in ("d/f", "/workspace/d/", "e/f", "never")] == [[4, 3, 1]] * 2 + [[4], []]


def test_a_diff_shows_each_kind_of_change(workspace):
    edit(workspace, "seq 3 > text; echo x > old; echo y > tool; printf '\\0' > bin; touch gone")
    edit(
        workspace,
        "echo 4 >> text; mv old new; chmod +x tool; echo >> bin; rm gone; ln -s text link; mkdir d",
    )
    diff = checked(workspace.get("/diff"))
    found = dict(zip(names(diff["results"]), diff["results"], strict=True))

    assert (diff["from"], diff["to"]) == (1, 2)
    assert {path: one["change"] for path, one in found.items()} == {
        **dict.fromkeys(("bin", "text", "tool"), "modified"),
        **dict.fromkeys(("d", "link"), "added"),
        "gone": "deleted",
        "new": "renamed",
    }
    assert found["text"]["patch"].endswith("+++ b/text\n@@ -1,3 +1,4 @@\n 1\n 2\n 3\n+4\n")
    assert found["tool"]["patch"].endswith("old mode 100644\nnew mode 100755\n")
    assert (found["new"]["old_path"], found["bin"]["binary"]) == ("/workspace/old", True)
    assert workspace.get("/diff", format="patch").text == "".join(
        one["patch"] for one in found.values()
    )
    assert names(
        checked(workspace.get("/diff", path="text", **{"from": 2, "to": 0}))["results"]
    ) == ["text"]


def test_a_large_diff_pages_and_stays_the_same_diff(server, workspace):
    edit(workspace, "touch f{1..250}")
    first = checked(workspace.get("/diff", limit=200, format="names"))
    workspace.write("big", b"\0" + os.urandom(2 << 20))
    rest = checked(server.api.get(first["next"]))
    (big,) = checked(workspace.get("/diff"))["results"]

    assert (len({*names(first["results"] + rest["results"])}), rest["next"]) == (250, None)
    assert (big["truncated"], big["patch"].endswith("b/big differ\n")) == (True, True)
    assert len(workspace.get("/diff", format="patch").content) > 2 << 20


def test_undo_keeps_later_work_and_can_be_undone(workspace):
    edit(workspace, "echo 1 > a; echo 1 > b")
    number = edit(workspace, "echo 2 > a; rm b; mkdir d; echo 2 > d/new")
    edit(workspace, "echo 3 > d/later")
    before = files(workspace)
    trial = checked(workspace.post(f"/revisions/{number}/undo", dry_run=True))
    assert (trial["revision"], files(workspace)) == (None, before)
    undone = checked(workspace.post(f"/revisions/{number}/undo"))

    assert files(workspace) == {"a": b"1\n", "b": b"1\n", "d/later": b"3\n"}
    assert undone["changes"] == trial["changes"] == {"added": 1, "modified": 1, "deleted": 1}
    assert workspace.events(action="revision.undo")[-1]["revision"] == undone["revision"] == 4
    checked(workspace.post("/revisions/4/undo"))
    assert files(workspace) == before


@pytest.mark.parametrize(
    ("options", "expected", "listed"),
    [
        ({"on_conflict": "skip"}, {"a": b"3\n", "b": b"1\n"}, "skipped"),
        ({"on_conflict": "overwrite"}, {"a": b"1\n", "b": b"1\n"}, "conflicts"),
        ({"paths": ["/workspace/b"]}, {"a": b"3\n", "b": b"1\n"}, None),
    ],
)
def test_a_clash_changes_nothing_unless_told_how(workspace, options, expected, listed):
    for script in ("echo 1 | tee a > b", "echo 2 | tee a > b", "echo 3 > a"):
        edit(workspace, script)
    refused = workspace.post("/revisions/2/undo")
    assert (refusal(refused), workspace.show()["revision"]) == ((409, "ECONFLICT"), 3)
    assert refused.json()["error"]["paths"] == ["/workspace/a"]
    result = checked(workspace.post("/revisions/2/undo", **options))

    assert files(workspace) == expected
    assert [key for key in ("skipped", "conflicts") if names(result[key]) == ["a"]] == [
        listed
    ] * bool(listed)


@pytest.mark.parametrize(
    ("done", "later", "clash"),
    [
        ("echo > new", "mv new moved", "new"),
        ("rm d/f", "rmdir d", "d/f"),
        ("rm d/f; mkdir d/f", "touch d/f/inside", "d/f"),
        ("rm -r d", "touch d", "d"),
        ("rm -r d", "mkdir -m 777 d", "d"),
        ("chmod 700 d", "chmod 750 d", "d"),
    ],
)
def test_undo_neither_misses_nor_buries_later_work(workspace, done, later, clash):
    for script in ("mkdir d; echo > d/f", done, later):
        edit(workspace, script)

    assert workspace.post("/revisions/2/undo").json()["error"]["path"] == f"/workspace/{clash}"


def test_a_rename_is_undone_whole_or_not_at_all(workspace):
    for script in ("echo 1 > a; echo 2 > c", "mv a b; mv c d", "echo later > a"):
        edit(workspace, script)
    skipping = checked(workspace.post("/revisions/2/undo", on_conflict="skip", paths=["b", "d"]))

    assert files(workspace) == {"a": b"later\n", "b": b"1\n", "c": b"2\n"}
    assert names(skipping["skipped"]) == ["a", "b"]


def test_overwrite_names_all_that_it_destroys(workspace):
    for script in ("echo > x", "rm x; mkdir x; touch x/a", "touch x/b"):
        edit(workspace, script)
    result = checked(workspace.post("/revisions/2/undo", on_conflict="overwrite"))

    assert names(result["conflicts"]) == ["x", "x/b"]


def test_one_path_of_a_deleted_tree_comes_back_by_undo_or_restore(workspace):
    edit(workspace, "mkdir -p d/e; echo 1 > d/e/f; echo 2 > d/g; echo 3 > d/h; chmod 700 d/e")
    edit(workspace, "rm -r d; echo > new")
    checked(workspace.post("/revisions/2/undo", paths=["d/e/f"]))
    checked(workspace.post("/restore", revision=1, path="d/g"))
    checked(workspace.post("/restore", revision=1, path="new"))

    assert files(workspace) == {"d/e/f": b"1\n", "d/g": b"2\n"}
    assert checked(workspace.get("/fs/stat", path="d/e"))["mode"] == "0700"


def test_a_snapshot_restores_and_forks(server):
    fields = {"backends": ["shell"], "egress": {"default": "npm"}, "env": {"A": "1"}}
    workspace = server.workspace(**fields)
    workspace.write("f", b"then")
    made = checked(workspace.post("/snapshots", name="s"))
    edit(workspace, "echo now > f; touch g")
    agent = workspace.using(server.client_with("manage", "write", "exec"))
    shown = checked(agent.post("/fork", name=f"{workspace.name}-fork", snapshot="s"))
    forked = type(workspace)(server.api, shown["name"], shown["id"])
    forked.write("own", b"")
    checked(workspace.post("/restore", snapshot="s"))

    assert checked(workspace.get("/snapshots"))["results"] == [made]
    assert (files(workspace), files(forked)) == ({"f": b"then"}, {"f": b"then", "own": b""})
    assert {name: shown[name] for name in fields} == fields
    assert [e["action"] for e in forked.events()[:2]] == ["workspace.create", "workspace.fork"]
    checked(workspace.delete("/snapshots/s"))
    checked(workspace.delete())
    assert forked.read("f") == b"then"


@pytest.mark.parametrize(
    ("route", "body", "expected", "named"),
    [
        ("/revisions/9/undo", {}, (404, "ENOENT"), "newest is 1"),
        ("/revisions/0/undo", {}, (400, "EINVAL"), "empty tree"),
        ("/revisions/1/undo", {"paths": ["typo"]}, (404, "ENOENT"), "not among the changes"),
        ("/revisions/1/undo", {"paths": []}, (400, "EINVAL"), "paths"),
        ("/revisions/1/undo", {"paths": ["/etc"]}, (403, "EACCES"), "paths: /etc is outside"),
        ("/restore", {}, (400, "EINVAL"), "revision or snapshot"),
        ("/restore", {"revision": 0, "snapshot": "s"}, (400, "EINVAL"), "not both"),
        ("/restore", {"revision": 10**30}, (404, "ENOENT"), "no revision"),
        ("/restore", {"snapshot": "typo"}, (404, "ENOENT"), "no snapshot"),
        ("/restore", {"revision": 0, "path": "typo"}, (404, "ENOENT"), "typo"),
        ("/snapshots", {"name": "s"}, (409, "EEXIST"), "already"),
        ("/snapshots", {"name": "a/b"}, (400, "EINVAL"), "name"),
        ("/fork", {"name": "x", "revision": 9}, (404, "ENOENT"), "no revision"),
        ("/purge", {"path": "typo"}, (404, "ENOENT"), "No revision has"),
        ("/purge", {"path": "/workspace"}, (400, "EINVAL"), "below /workspace"),
    ],
)
def test_a_bad_request_says_why_and_changes_nothing(workspace, route, body, expected, named):
    workspace.write("f", b"")
    checked(workspace.post("/snapshots", name="s"))
    response = workspace.post(route, **body)

    assert (refusal(response), named in message(response)) == (expected, True)
    assert workspace.show()["revision"] == 1


def test_an_upload_that_overwrites_a_newer_write_says_so(workspace):
    workspace.write("f", b"first")

    def slowly():
        yield bytes(40 << 20)  # More than the sockets hold, so the server has begun.
        workspace.write("f", b"in between")

    written = workspace.write("f", slowly())

    assert names(written["conflicts"]) == ["f"]
    assert workspace.read("f", revision=written["revision"] - 1) == b"in between"


def test_local_paths_are_never_stored(server):
    workspace = server.workspace(local_paths=["/workspace/app/.venv/", "**/node_modules"])
    imported = checked(workspace.upload(tar_of(member("a/node_modules/x/y"), member("b/.venv/f"))))
    refused = [
        server.api.put(workspace.file_url("app/.venv/f"), content=b""),
        workspace.post("/fs/mkdir", path="deep/node_modules"),
        workspace.post("/fs/move", source="b", destination="app"),
    ]
    stored = server.api.patch(workspace.url, json={"local_paths": ["**/.venv"]})

    assert workspace.show()["local_paths"] == ["app/.venv", "**/node_modules"]
    assert (names(imported["skipped"]), [*files(workspace)]) == (["a/node_modules"], ["b/.venv/f"])
    assert {refusal(response) for response in refused} == {(403, "EROFS")}
    assert "Read-only" in workspace.exec("mkdir node_modules", backend="shell")["stderr"]
    assert refusal(stored) == (409, "EEXIST")
    for bad in ("", "..", "/etc", "*.log", "**/a/b"):
        assert server.api.patch(workspace.url, json={"local_paths": [bad]}).status_code == 400


def test_undo_does_not_store_what_has_become_local(server, workspace):
    edit(workspace, "mkdir cache; touch cache/f kept")
    edit(workspace, "rm -r cache kept")
    checked(server.api.patch(workspace.url, json={"local_paths": ["cache"]}))

    assert names(checked(workspace.post("/revisions/2/undo"))["skipped"]) == ["cache"]
    assert workspace.paths() == ["kept"]
