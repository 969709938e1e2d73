"""This process is the editor, and the API is the agent."""

import errno
import mmap
import os

import pytest

from tests.client.fuse.mounted import errno_of, sh
from tests.harness.waiting import eventually


def in_place(path, data):
    path.write_bytes(data)


def opened_to_update(path, data):
    with path.open("r+b") as file:
        file.truncate(0)
        file.write(data)


def by_rename(path, data):
    temporary = path.with_suffix(".tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
        temporary.rename(path)
    finally:
        temporary.unlink(missing_ok=True)


def after_renaming_away(path, data):
    backup = path.rename(path.with_suffix(".old"))
    path.write_bytes(data)
    backup.unlink()


def by_two_renames(path, data):
    backup = path.rename(path.with_suffix(".old"))
    by_rename(path, data)
    backup.unlink()


WAYS = [in_place, opened_to_update, by_rename, after_renaming_away, by_two_renames]


@pytest.fixture
def file(here):
    """The editor has read it."""
    here.write("f", b"first\n")
    here.catch_up()
    assert (here.local / "f").read_bytes() == b"first\n"
    return here.local / "f"


@pytest.mark.parametrize("save", WAYS)
def test_a_save_is_on_the_server_when_it_returns(here, file, save):
    for data in (b"second\n", b"3\n"):
        save(file, data)
        assert here.read("f") == file.read_bytes() == data
    assert os.listdir(here.local) == ["f"]


@pytest.mark.parametrize("is_shown", [False, True], ids=["unnoticed", "read by grep"])
@pytest.mark.parametrize("save", WAYS)
def test_a_save_never_overwrites_a_newer_write(mount, here, file, save, is_shown):
    here.write("f", b"the agent's\n")
    if is_shown:
        here.catch_up()
        assert sh("grep -r agent", here.local) == "f:the agent's\n"
    assert errno_of(save, file, b"mine\n") == errno.ESTALE
    assert here.read("f") == b"the agent's\n"
    assert mount.kept(f"{here.name}/f") == [b"mine\n"]
    eventually(lambda: file.exists() and file.read_bytes() == b"the agent's\n")
    save(file, b"both\n")
    assert here.read("f") == b"both\n"


def test_the_server_refuses_what_changed_while_the_file_was_open(mount, here, file):
    descriptor = os.open(file, os.O_WRONLY | os.O_TRUNC)
    os.write(descriptor, b"mine")
    here.write("f", b"the agent's")
    assert errno_of(os.fsync, descriptor) == errno_of(os.close, descriptor) == errno.ESTALE
    assert (here.read("f"), mount.kept(f"{here.name}/f")) == (b"the agent's", [b"mine"])
    assert file.read_bytes() == b"the agent's"


def test_a_file_that_the_agent_made_meanwhile_is_not_overwritten(mount, here):
    assert not (here.local / "f").exists()
    here.write("f", b"the agent's")
    here.catch_up()
    assert errno_of(in_place, here.local / "f", b"mine") == errno.ESTALE
    assert (here.read("f"), mount.kept(f"{here.name}/f")) == (b"the agent's", [b"mine"])


def test_a_program_cannot_remove_what_changed_since_it_read_it(here, file):
    here.write("f", b"the agent's")
    assert errno_of(file.unlink) == errno.ESTALE
    here.catch_up()
    sh("rm f", here.local)
    assert here.read("f") is None


def test_the_base_follows_a_renamed_directory(here, file):
    here.write("f", b"the agent's")
    here.catch_up()
    moved = here.local.rename(f"{here.local}-moved")
    assert errno_of(in_place, moved / "f", b"mine") == errno.ESTALE


@pytest.mark.parametrize(
    "save", ["echo mine > f", "cp g f", "cp g t; mv t f", "mv f f~; echo mine > f"]
)
def test_commands_go_by_what_was_read_last(here, file, save):
    sh("echo mine > g", here.local)
    here.write("f", b"the agent's\n")
    here.catch_up()
    assert "Stale file handle" in sh(save, here.local, code=1)
    assert here.read("f") == b"the agent's\n"
    here.catch_up()
    sh(f"cat f; {save}", here.local)
    assert here.read("f") == b"mine\n"


@pytest.mark.parametrize("save", ["mv {0}/f f", "install {0}/f f", "tar cC {0} f | tar x"])
def test_a_command_that_removes_and_then_writes_overwrites_nothing(here, file, tmp_path, save):
    (tmp_path / "f").write_text("mine")
    here.write("f", b"the agent's", mode="0600")
    here.catch_up()
    sh(f"{save.format(tmp_path)} || exit 9", here.local, code=9)
    assert (here.read("f"), here.stat("f")["mode"]) == (b"the agent's", "0600")
    here.catch_up()
    sh(f"cat f; {save.format(tmp_path)}", here.local)
    assert here.read("f") == b"mine"


@pytest.mark.parametrize("save", [in_place, by_rename])
def test_only_a_second_save_brings_back_what_the_agent_removed(mount, here, file, save):
    here.workspace.api.delete(here.workspace.file_url(f"{here.name}/f"))
    here.catch_up()
    eventually(lambda: not file.exists())
    assert errno_of(save, file, b"mine") in (errno.ESTALE, errno.ENOENT)
    assert (here.read("f"), mount.kept(f"{here.name}/f")) == (None, [b"mine"])
    save(file, b"again")
    assert here.read("f") == b"again"


def test_local_programs_overwrite_each_other_and_append_to_the_agents_work(here, file):
    sh("echo a > f; sed -i s/a/b/ f; echo c > f; sed s/c/d/ f > t; mv t f", here.local)
    file.write_bytes(b"e\n")
    here.write("f", b"the agent's\n")
    sh("echo more >> f", here.local)
    assert here.read("f") == b"the agent's\nmore\n"


def test_a_redirection_is_one_revision(here, file):
    before = here.workspace.show()["revision"]
    sh("{ echo a; /bin/echo b; echo c; } > f", here.local)
    assert (here.read("f"), here.workspace.show()["revision"]) == (b"a\nb\nc\n", before + 1)


def test_a_lock_file_excludes_the_agent_and_the_other_way_round(here):
    with (here.local / "mine.lock").open("x"):
        assert here.read("mine.lock") == b""
        here.write("theirs.lock", b"held")
        assert errno_of((here.local / "theirs.lock").open, "x") == errno.EEXIST
    assert here.read("theirs.lock") == b"held"


def test_modes_times_links_and_odd_names_are_saved(here):
    odd = os.fsdecode(b"caf\xe9 %41?#\n")
    (here.local / odd).write_bytes(b"odd")
    script = "mkdir -m 700 d; echo x > d/a; chmod 751 d/a; touch -d @1.000000002 d/a; cp -p d/a b"
    sh(f"{script}; ln -s d/a l; truncate -s 4 b; : > e; cp -p d/a c; mv d moved", here.local)
    for name in ("moved/a", "c"):
        found = here.stat(name)
        assert (found["mode"], found["mtime"]) == ("0751", "1970-01-01T00:00:01.000000002Z")
        assert (here.local / name).stat().st_mtime_ns == 10**9 + 2
    assert (here.stat("moved")["mode"], here.stat("l")["target"]) == ("0700", "d/a")
    assert [here.read(name) for name in ("b", "e")] == [b"x\n\0\0", b""]
    assert here.workspace.read(f"{here.name}/".encode() + os.fsencode(odd)) == b"odd"
    assert errno_of(os.link, here.local / "b", here.local / "hard") == errno.EPERM
    assert errno_of(os.mkfifo, here.local / "fifo") == errno.EPERM
    assert errno_of(os.rmdir, here.local / "moved") == errno.ENOTEMPTY
    sh("rm -r -- *", here.local)
    assert here.workspace.paths(path=here.name) == []


def test_writes_through_a_mapping_are_saved(here, file):
    with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0) as mapped:
        mapped[:1] = b"F"
    assert eventually(lambda: here.read("f") != b"first\n" and here.read("f")) == b"First\n"


def test_a_removed_file_stays_usable_and_is_not_saved(mount, here):
    with (here.local / "scratch").open("w+b", buffering=0) as file:
        (here.local / "scratch").unlink()
        file.write(b"brief")
        assert os.pread(file.fileno(), 9, 0) == b"brief"
    assert here.workspace.paths(path=here.name) == []
    eventually(lambda: not list(mount.unsaved.glob(f"*/*/{here.name}")))
