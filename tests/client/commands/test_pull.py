import json
import os
from pathlib import Path

import httpx
import pytest

from deskhand import Deskhand, DeskhandError
from deskhand.folders import pull
from tests.archives import directory, hard_link, member, symlink, tar_of
from tests.client.commands.disks import lay_out
from tests.trees import describe_disk


@pytest.fixture
def outside(tmp_path):
    """A folder beside the target, which must stay as it is."""
    top = lay_out(tmp_path / "outside", {"f": "safe"})
    before = describe_disk(top)
    yield top
    assert describe_disk(top) == before


def test_many_files_take_one_request_and_a_few_changes_take_no_archive(cli, workspace, name):
    files = [member(f"src/{n}", b"%d" % n) for n in range(50)]
    workspace.upload(tar_of(*files, hard_link("src/twin", "src/7"), member("big", bytes(4 << 20))))

    def requests():
        exports = [event["target"] for event in workspace.events(action="archive.export")]
        return exports, len(workspace.events(action="file.read"))

    cli("pull", name, "out", "--exclude", "big")
    assert requests() == (["/workspace/src"], 1)
    assert (len(os.listdir("out/src")), Path("out/src/twin").read_text()) == (51, "7")

    workspace.write("src/3", b"x")
    assert cli("pull", name, "out", "--exclude=big", "--json").json["modified"] == ["src/3"]
    assert requests() == (["/workspace/src"], 2)


def test_all_comes_from_one_revision(cli, remote, workspace, name):
    workspace.upload(tar_of(member("a", b"old"), member("b", b"old")))
    lay_out("out", {"a": "OLD"})
    report = pull(remote, "out", progress=lambda *_: workspace.write("b", b"new"))
    assert (report.revision, Path("out/b").read_text()) == (1, "old")
    cli("pull", name, "b", "then", "--revision", 1)
    cli("pull", name, "b", "now/")
    assert (Path("then").read_text(), Path("now/b").read_text()) == ("old", "new")


def test_delete_spares_what_is_excluded_and_follows_no_link(cli, workspace, name, outside):
    workspace.write("a", b"")
    top = lay_out("out", {"old/x": "", "old/.env": "", "gone/y": ""})
    (top / "gone/link").symlink_to(outside)
    before = describe_disk(top)
    cli("pull", name, top, "--delete", "--dry-run")
    cli("pull", name, "missing", "--dry-run")
    assert (describe_disk(top), os.path.exists("missing")) == (before, False)
    cli("pull", name, top, "--delete", "--exclude", ".env")
    assert sorted(describe_disk(top)) == [b"a", b"old", b"old/.env"]


def test_a_mistyped_path_deletes_nothing(cli, name):
    cli("pull", name, "nowhere", lay_out("out", {"a": ""}), "--delete", code=1)
    assert os.listdir("out") == ["a"]


def test_a_directory_gives_way_to_a_file_only_with_delete(cli, workspace, name):
    workspace.write("x", b"file")
    top = lay_out("out", {"x/work": "", "x/.env": ""})
    for options in ([], ["--delete", "--exclude", ".env"]):
        assert "A directory has its name" in cli("pull", name, top, *options, code=1).err
        assert sorted(os.listdir("out/x")) == [".env", "work"]
    assert "deleted   x/work" in cli("pull", name, top, "--delete", "-v").out
    assert (top / "x").read_text() == "file"


def test_links_in_the_target_are_replaced_and_not_written_through(cli, workspace, name, outside):
    workspace.upload(tar_of(symlink("dir", str(outside)), symlink("soft", str(outside / "f"))))
    cli("pull", name, "out")
    for twin in ("hard", "mode"):
        os.link(outside / "f", f"out/{twin}")
    files = [member(path, b"evil") for path in ("dir/f", "soft", "hard")]
    workspace.upload(tar_of(directory("dir"), *files, member("mode", b"safe", mode=0o6777)))

    assert "is a link" in cli("pull", name, "soft", "out/soft", code=1).err
    cli("pull", name, "out")

    assert describe_disk("out") == {
        b"dir": ("directory", 0o755, b""),
        b"mode": ("file", 0o777, b"safe"),
        **dict.fromkeys([b"dir/f", b"soft", b"hard"], ("file", 0o644, b"evil")),
    }


def test_a_directory_that_becomes_a_link_meanwhile_is_not_followed(remote, workspace, outside):
    workspace.upload(tar_of(member("a", b"a"), member("d/f", b"evil")))

    def swap(stage, done, total):
        if not os.path.islink("out/d"):
            os.rmdir("out/d")
            os.symlink(outside, "out/d")

    assert [skip.path for skip in pull(remote, "out", progress=swap).skipped] == ["d/f"]


def test_a_fifo_is_not_replaced(cli, workspace, name):
    workspace.write("f", b"")
    os.mkfifo("pipe")
    cli("pull", name, "f", "pipe", code=1)
    assert Path("pipe").is_fifo()


def test_an_interruption_leaves_the_old_file_and_no_other(remote, workspace):
    workspace.write("f", b"newer")

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pull(remote, lay_out("out", {"f": "old"}), progress=interrupt)
    assert [content for _, _, content in describe_disk("out").values()] == [b"old"]


def pull_from_a_liar(workspace, route, rewrite):
    def answer(request):
        reply = workspace.api.get(str(request.url))
        body = rewrite(reply.content) if request.url.path.endswith(route) else reply.content
        return httpx.Response(200, content=body, headers={"Deskhand-Revision": "1"})

    with httpx.Client(transport=httpx.MockTransport(answer)) as http:
        return pull(Deskhand(http=http).workspaces.get(workspace.name), "out")


_LINK = {"path": "/workspace/l", "type": "symlink", "target": "../outside"}


@pytest.mark.parametrize(
    "lies",
    [
        [{"path": "/workspace/../outside/f"}],
        [{"path": "/workspace/..", "type": "directory"}],
        [{"path": "/workspace/{outside}/f"}],
        [{"path": "{outside}/f"}],
        [{"path": "/workspace/a\0b"}],
        [{"path": "/workspace/\ud800"}],
        [_LINK, {"path": "/workspace/l/f"}],
        [_LINK, {"path": "/workspace/l"}],
        [{"type": "device"}],
        [{"mode": None}],
    ],
)
def test_a_listing_that_lies_is_refused_before_any_write(workspace, outside, lies):
    workspace.write("f", b"evil")

    def rewrite(body):
        entries = [json.loads(body)["results"][0] | lie for lie in lies]
        return json.dumps({"results": entries, "next": None}).replace("{outside}", str(outside))

    with pytest.raises(DeskhandError) as refusal:
        pull_from_a_liar(workspace, "/fs/find", rewrite)
    assert (refusal.value.code, os.path.exists("out")) == ("EPROTO", False)


def test_an_archive_cannot_add_to_the_listing(workspace, outside):
    workspace.upload(tar_of(member("a", b"a"), member("b", b"b")))
    forged = tar_of(
        member("../outside/f", b"evil"),
        member(str(outside / "f"), b"evil"),
        symlink("a", str(outside / "f")),
        member("a", b"a", mode=0o4777),
        member("unlisted"),
    )
    pull_from_a_liar(workspace, "/archive", lambda _: forged)
    assert describe_disk("out") == {b"a": ("file", 0o644, b"a"), b"b": ("file", 0o644, b"b")}


@pytest.mark.parametrize(
    "archive",
    [tar_of(member("a", b"x")), tar_of(member("a", b"aa")), tar_of(member("a", b"a"))[:512], b"?"],
    ids=["other", "longer", "cut", "no-tar"],
)
def test_contents_that_do_not_match_their_hash_are_not_kept(workspace, archive):
    workspace.upload(tar_of(member("a", b"a"), member("b", b"b")))
    with pytest.raises(DeskhandError):
        pull_from_a_liar(workspace, "/archive", lambda _: archive)
    assert os.listdir("out") == []
