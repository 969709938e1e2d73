import errno
import os
import random
import stat

import pytest

from tests.archives import member, tar_of
from tests.client.fuse.mounted import Mounted, errno_of, sh
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.parts import need_program
from workspaces.services.reading import MOST_CHANGES

MIB = 1 << 20


def unpack(here, files):
    archive = tar_of(*(member(name, data) for name, data in files.items()))
    checked(here.workspace.upload(archive, path=here.name))
    here.catch_up()


def test_the_agents_changes_appear_and_an_open_file_keeps_its_version(here):
    unpack(here, {"changed": b"old", "gone": b"", "a/x": b"a", "b/x": b"b", "kind": b""})
    assert sh("cat a/x b/x", here.local) == "ab"
    with (here.local / "changed").open("rb") as held:
        moves = "mv a c; mv b a; rm gone kind; mkdir kind; chmod 600 c/x; echo newer > changed"
        here.workspace.sh(f"cd {here.name}; {moves}")
        eventually(lambda: (here.local / "changed").read_bytes() == b"newer\n")
        assert held.read() == b"old"
    assert sorted(os.listdir(here.local)) == ["a", "c", "changed", "kind"]
    # The kernel keeps each name for a second of its own, and until then a step may fail.
    look = "test -d kind && cat a/x c/x && stat -c %a c/x || :"
    eventually(lambda: sh(look, here.local) == "ba600\n")


def test_more_changes_than_a_reply_holds_appear_too(here):
    unpack(here, {str(number): b"" for number in range(MOST_CHANGES + 1)})
    assert len(os.listdir(here.local)) == MOST_CHANGES + 1


def test_contents_are_fetched_when_read_and_once_for_each_hash(here):
    unpack(here, dict.fromkeys("ab", data := random.randbytes(200_000)))
    sh("ls -l", here.local)
    assert here.events("file.read") == []
    assert [(here.local / name).read_bytes() for name in "aba"] == [data] * 3
    assert len(here.events("file.read")) == 1


def test_a_search_fetches_small_files_together(here):
    unpack(here, {str(number): f"{here.name} {number}\n".encode() for number in range(60)})
    found = sh("grep -r .", here.local).splitlines()
    assert sorted(found) == sorted(f"{number}:{here.name} {number}" for number in range(60))
    assert len(here.events("file.read")) < 60


def test_a_large_file_comes_in_blocks_through_a_bounded_private_cache(mount, here):
    here.write("large", data := random.randbytes(21 * MIB))
    here.catch_up()
    with (here.local / "large").open("rb") as file:
        assert os.pread(file.fileno(), 9, 13 * MIB) == data[13 * MIB :][:9]
        assert len(here.events("file.read")) == 1
        assert file.read() == data
    assert 0 < sum(path.stat().st_size for path in mount.cache.glob("*/*")) <= 16 * MIB
    assert {stat.S_IMODE(path.stat().st_mode) for path in (mount.cache, mount.unsaved)} == {0o700}
    sh("echo end >> large", here.local)
    assert here.read("large") == data + b"end\n"


def test_nothing_in_the_folder_runs_or_gains_privileges(mount, here):
    here.write("tool", b"#!/bin/sh\n", mode="6755")
    here.catch_up()
    assert stat.S_IMODE((here.local / "tool").stat().st_mode) == 0o755
    assert "Permission denied" in sh("./tool", here.local, code=126)
    assert {"nosuid", "nodev", "noexec"} <= mount.options
    assert "allow_other" not in mount.options


def test_links_lead_only_inside_the_folder(mount, here, tmp_path):
    (tmp_path / "private").write_text("private")
    here.write("f", b"inside")
    inside = {"plain": "f", "up": f"../{here.name}/f", "full": f"/workspace/{here.name}/f"}
    outside = {"host": str(tmp_path / "private"), "far": "../..", "round": "top/.."}
    for name, target in (inside | outside | {"top": "..", "past": "/workspace/.."}).items():
        here.post("symlink", name, target=target)
    here.catch_up()
    assert {(here.local / name).read_bytes() for name in inside} == {b"inside"}
    assert {errno_of(os.stat, here.local / name) for name in (*outside, "past")} == {errno.EACCES}
    assert f"{here.name}/host: The link may lead out" in mount.log


@pytest.mark.parametrize(
    "arrange",
    [
        'echo "$setting" >> .git/config',
        "mv .git store; echo 'gitdir: store' > .git; echo \"$setting\" >> store/config",
        "echo \"$setting\" > more; printf '[include]\\npath=../more\\n' >> .git/config",
        'echo "$setting" > more; rm .git/config; ln -s ../more .git/config',
    ],
    ids=["config", "elsewhere", "included", "linked"],
)
def test_git_runs_no_command_that_the_agent_has_set(mount, here, tmp_path, arrange):
    need_program("git")
    script = f"setting='[core] fsmonitor = touch {tmp_path}/ran'; git init -q; {arrange}"
    sh(f"mkdir r; cd r; {script}; git status; rm ../ran; tar -cf ../r.tar .", tmp_path)
    checked(here.workspace.upload((tmp_path / "r.tar").read_bytes(), path=here.name))
    here.catch_up()
    assert "Permission denied" in sh("git status", here.local, code=128)
    assert not (tmp_path / "ran").exists()
    assert any(here.name in line and "--trust" in line for line in mount.log.splitlines())


@pytest.mark.parametrize("name", [".git", ".git/commondir", ".git/objects/info/alternates"])
def test_git_is_not_led_to_a_repository_outside(here, name):
    prefix = b"gitdir: " * (name == ".git")
    for number, place in enumerate((b"../inside\n", b"/home/own/.git\n", b"../" * 9 + b"own\n")):
        here.write(f"{number}/{name}", prefix + place)
    here.catch_up()
    found = [errno_of((here.local / number / name).read_bytes) for number in "012"]
    assert found == [None, errno.EACCES, errno.EACCES]


def test_a_mounted_source_is_loaded_when_it_is_looked_at(mount, shared_workspace):
    checked(shared_workspace.api.patch(shared_workspace.url, json={"skills": True}))
    skill = mount.folder / ".agents" / "skills" / "exec" / "SKILL.md"
    assert eventually(lambda: skill.exists() and skill.read_bytes()).startswith(b"---")


def test_the_past_is_read_only_and_trust_lifts_the_guards(server, workspace, tmp_path):
    (tmp_path / "own").write_text("own\n")
    checked(workspace.post("/fs/symlink", path="out", target=str(tmp_path / "own")))
    workspace.write(".git/config", b"[alias] x = y\n")
    workspace.write("tool", b"#!/bin/sh\necho then\n", mode="0755")
    checked(workspace.post("/snapshots", name="then"))
    workspace.write("tool", b"now")
    options = workspace.name, "--revision", "then", "--trust"
    with Mounted(tmp_path, server.url, server.admin_token, *options) as past:
        assert sh("./tool; cat out .git/config", past.folder) == "then\nown\n[alias] x = y\n"
        assert errno_of((past.folder / "new").touch) == errno.EROFS
        sh("fusermount3 -u m", tmp_path)
        assert (past.process.wait(60), past.folder.exists()) == (0, False)
        assert list(past.cache.iterdir()) == []
