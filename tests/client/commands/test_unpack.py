from pathlib import Path

from tests.archives import member, tar_of, zip_with_raw_names

APPLE_DOUBLE = b"\0\x05\x16\x07" + bytes(22)


def test_a_refusal_leads_to_the_encoding(cli, workspace, name):
    Path("a.zip").write_bytes(zip_with_raw_names(["ソース.txt".encode("cp932")]))
    refused = cli("unpack", name, "a.zip", "in", code=1)
    ran = cli("unpack", name, "a.zip", "in", "--encoding", "Shift_JIS")

    assert "Shift_JIS gives 'ソース.txt'" in refused.err
    assert (ran.out, workspace.paths()) == ("Unpacked. Revision 1.\n", ["in", "in/ソース.txt"])
    assert "missing.zip: No such file" in cli("unpack", name, "missing.zip", code=1).err


def test_stdin_replaces_and_what_is_left_out_is_named(cli, workspace, name):
    workspace.write("old", b"")
    Path("a.txz").write_bytes(tar_of(member("._a", APPLE_DOUBLE), member("a"), mode="w:xz"))
    ran = cli("unpack", name, "-", "--replace", "--json", stdin="a.txz")

    assert (ran.json["revision"], workspace.paths()) == (2, ["a"])
    assert "Skipped ._a: It is metadata" in ran.err
    cli("unpack", name, "a.txz", "--keep-mac-metadata")
    assert workspace.paths() == ["._a", "a"]


def test_a_push_leaves_out_no_metadata(cli, workspace, name):
    Path("__MACOSX").mkdir()
    Path("__MACOSX/._a").write_bytes(APPLE_DOUBLE)
    cli("push", name, ".")

    assert workspace.read("__MACOSX/._a") == APPLE_DOUBLE
