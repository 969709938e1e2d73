import gzip
import os
import stat
import subprocess
import tarfile

import pytest

from tests.archives import describe_tar, directory, hard_link, member, symlink, tar_of, zip_of
from tests.harness.server import checked
from tests.replies import message, refusal
from tests.trees import describe_disk, hard_links_on_disk

TWO_FILES = tar_of(member("a", b"1" * 600), member("b", b"2"))


@pytest.fixture(scope="module")
def server(application):
    return application


def test_a_tree_goes_through_gnu_tar_and_back_unchanged(workspace, tmp_path):
    script = r"""
        mkdir -p in/d/empty out; cd in; head -c 700000 /dev/urandom >d/big; ln d/big hard
        echo x >"$(printf 'odd \377\nname')"; echo y >"$(printf 'n%.0s' {1..200})"
        ln -s /usr/bin/python3 absolute; chmod 750 d; chmod 4711 d/big
        touch -d '1969-07-20 20:17:40.123456789' d/big; tar --format=pax -czf ../in.tgz .
    """
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True)
    archive = (tmp_path / "in.tgz").read_bytes()
    reply = checked(workspace.upload(archive, path="sub/dir", encoding="binary"))
    back = workspace.get("/archive", path="sub/dir").content
    subprocess.run(["tar", "-xp", "-C", tmp_path / "out"], input=back, check=True)

    assert reply["revision"] == 1
    assert describe_disk(tmp_path / "out") == describe_disk(tmp_path / "in")
    assert hard_links_on_disk(tmp_path / "out") == [[b"d/big", b"hard"]]
    assert (tmp_path / "out/hard").stat().st_mtime_ns == (tmp_path / "in/hard").stat().st_mtime_ns


def test_an_import_merges_unless_told_to_replace(workspace):
    for name in ("d/old", "outside"):
        workspace.write(name, b"")
    checked(workspace.upload(TWO_FILES, path="d"))
    merged = workspace.paths()
    checked(workspace.upload(tar_of(member("c")), path="d", replace=True))

    assert merged == ["d", "d/a", "d/b", "d/old", "outside"]
    assert workspace.paths() == ["d", "d/c", "outside"]
    assert list(describe_tar(workspace.get("/archive", path="d", revision=1).content)) == ["old"]


def test_zips_from_unix_windows_and_macos(workspace):
    link = (stat.S_IFLNK | 0o777) << 16
    unflagged = zip_of({"cafXX": b""}).replace(b"cafXX", "café".encode())
    checked(workspace.upload(zip_of({"run": b"x"}, external_attr=0o100755 << 16)))
    checked(workspace.upload(zip_of({"link": b"run"}, external_attr=link)))
    checked(workspace.upload(zip_of({"win\\file.txt": b"w"}, create_system=0)))
    checked(workspace.upload(unflagged))

    assert workspace.paths() == ["café", "link", "run", "win", "win/file.txt"]
    assert checked(workspace.get("/fs/stat", path="link", follow=True))["mode"] == "0755"


@pytest.mark.parametrize(
    "archive",
    [
        tar_of(member("ok"), member("../up")),
        tar_of(member("ok"), member("/absolute")),
        tar_of(member("a/../../up")),
        tar_of(symlink("link", "/etc"), member("link/passwd")),
        tar_of(symlink("link", ".."), member("link/sibling")),
        tar_of(symlink("link", "/workspace"), member("link/sibling")),
        tar_of(hard_link("link", "../secret")),
        tar_of(symlink("up", ".."), hard_link("link", "up/secret")),
        zip_of({"../up": b""}),
        zip_of({"..\\up": b""}, create_system=0),
    ],
    ids=lambda _: "",
)
def test_an_entry_that_escapes_refuses_the_whole_archive(workspace, archive):
    workspace.write("secret", b"s")
    response = workspace.upload(archive, path="target")

    assert refusal(response) == (400, "EINVAL")
    assert "leads outside /workspace/target" in message(response)
    assert workspace.paths() == ["secret"]


def test_an_entry_replaces_a_link_and_is_not_written_through_it(workspace):
    workspace.write("secret", b"s")
    checked(workspace.upload(tar_of(symlink("f", "../secret"), member("f", b"new")), path="d"))

    assert (workspace.read("secret"), workspace.read("d/f")) == (b"s", b"new")


@pytest.mark.parametrize(
    "archive",
    [
        b"",
        b"not an archive",
        os.urandom(5000),
        TWO_FILES[:700],
        TWO_FILES[:1536],
        TWO_FILES[:1536] + b"garbage" * 200,
        TWO_FILES + TWO_FILES,
        gzip.compress(TWO_FILES)[:-6],
        gzip.compress(TWO_FILES)[:-8] + bytes(8),
        zip_of({"f": os.urandom(500)})[:300],
        zip_of({"f": b"x" * 500}, compress_type=0).replace(b"xx", b"yy"),
        tar_of(member("f", pax_headers={"comment": "x" * (2 << 20)}), mode="w:gz"),
    ],
    ids=lambda _: "",
)
def test_a_damaged_archive_deletes_nothing(workspace, archive):
    workspace.write("kept", b"")
    response = workspace.upload(archive, replace=True)

    assert refusal(response) == (400, "EINVAL")
    assert "cannot be read" in message(response)
    assert workspace.paths() == ["kept"]


def test_special_files_are_skipped_and_named(workspace):
    reply = checked(workspace.upload(tar_of(directory("d"), member("d/p", type=tarfile.FIFOTYPE))))

    assert [entry["path"] for entry in reply["skipped"]] == ["/workspace/d/p"]
    assert workspace.paths() == ["d"]
