from tests.client.commands.disks import on_a_terminal
from tests.texts import SETTINGS

HOSTILE = "a\x1b[2J\n\x9b\u202eé"


def test_ls(cli, workspace, name):
    workspace.write("d/f", b"123", mode="0755")
    workspace.post("/fs/symlink", path="l", target="d")
    assert cli("ls", name).out == "d/\nl\n"
    assert cli("ls", name, "-R", "--revision", 1).out == "d/\nd/f\n"
    assert cli("ls", name, "l/").out == "f\n"
    assert cli("ls", name, "-l", "d/f").out.split()[:2] == ["-rwxr-xr-x", "3"]
    assert cli("ls", name, "l", "-l").out.endswith("l -> d\n")
    assert [entry["name"] for entry in cli("ls", name, "--json").json] == ["d", "l"]
    assert cli("ls", name, "--json", "--revision", 0).json == []


def test_cat_and_rm_go_on_after_a_missing_file(cli, workspace, name):
    workspace.write("d/f", b"\xff\0")
    assert cli("cat", name, "d/f", "missing", "d/f", code=1).data == b"\xff\0\xff\0"
    cli("rm", name, "d", code=1)
    assert "missing" in cli("rm", name, "-r", "missing", "d", code=1).err
    assert cli("cat", name, "d/f", "--revision", 1).data == b"\xff\0"
    assert workspace.paths() == []


def test_names_carry_no_escapes(cli, workspace, name):
    workspace.write(HOSTILE.encode() + b"\xff", b"")
    assert cli("ls", name).out == "a\\x1b[2J\\n\\x9b\\u202eé\\xff\n"
    for ran in (
        cli("ls", name, "--json"),
        cli("log", name),
        cli("diff", name, "--names"),
        cli("audit", "list", name),
        cli("pull", name, "out", "-v"),
        cli("cat", name, HOSTILE, code=1),
    ):
        assert "[2J" in ran.out + ran.err
        assert (ran.out + ran.err).replace("\n", "").isprintable()


def test_a_diff_on_a_terminal_hides_nothing(spawn, workspace, name):
    workspace.write("f", b"rm -rf\x1b[2K\r\tfine\n")
    assert b"+rm -rf\\x1b[2K\\r\tfine\r\n" in on_a_terminal(spawn, "diff", name)


def test_a_closed_pipe_is_no_error_message(spawn, workspace, name):
    workspace.write("f", b"")
    process = spawn("ls", name)
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, b"")


def test_text_is_decoded_for_a_terminal_or_on_request(cli, spawn, workspace, name):
    workspace.write("f", data := SETTINGS.encode("gbk"))
    decoded = cli("cat", name, "/workspace/f", "--text")

    assert cli("cat", name, "f")[1:] == (data, "")
    assert (decoded.out, "Read as GBK, which is a guess" in decoded.err) == (SETTINGS, True)
    assert cli("cat", name, "f", "--encoding", "latin1").out == data.decode("latin1")
    assert "not valid" in cli("cat", name, "f", "--encoding", "cp1255", code=1).err
    assert "outside /workspace" in cli("cat", name, "/etc/f", code=1).err
    for words in (("cat", name, "f"), ("diff", name)):
        assert "端口".encode() in on_a_terminal(spawn, *words)
