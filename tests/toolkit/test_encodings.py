import asyncio

import pytest

from tests.harness.server import checked
from tests.replies import message, refusal
from tests.texts import JAPANESE, SETTINGS
from tests.toolkit.calling import ask, pages, use
from tests.toolkit.test_mcp import connected

GBK = SETTINGS.encode("gbk")


def change(old, new, **more):
    return {"path": "f", "edits": [{"old_text": old, "new_text": new}], **more}


@pytest.mark.parametrize(
    ("name", "text", "word", "line"),
    [("GBK", SETTINGS, "端口", 5), ("Shift_JIS", JAPANESE, "表示", 2)],
)
def test_text_is_read_and_found_with_its_encoding_named(workspace, name, text, word, line):
    workspace.write("f", text.encode(name))
    workspace.write("plain", word)
    read, found = use(workspace, "read", path="f"), use(workspace, "grep", query=word)
    row = text.splitlines()[line - 1]

    assert (read["data"]["content"], read["data"]["encoding"]) == (text, name)
    assert read["text"].startswith(f"[Read as {name}, which is a guess. If the text looks wrong")
    assert found["text"].splitlines() == [
        f"[/workspace/f: Read as {name}, which is a guess.]",
        f"/workspace/f:{line}:{row}",
        f"/workspace/plain:1:{word}",
    ]
    assert checked(workspace.get("/fs/grep", query=word))["results"] == [
        {"path": "/workspace/f", "line": line, "text": row, "encoding": name},
        {"path": "/workspace/plain", "line": 1, "text": word},
    ]


def test_a_caller_overrides_the_guess(workspace):
    workspace.write("f", "mode ; 模式\n".encode("gbk"))  # It is valid UTF-8 too.
    workspace.write("wide", "模式".encode("utf-16-le"))

    def found(**more):
        hits = checked(workspace.get("/fs/grep", query="模式", **more))["results"]
        return [(hit["path"], hit["encoding"]) for hit in hits]

    assert (found(), found(encoding="cp936")) == ([], [("/workspace/f", "GBK")])
    assert found(encoding="utf-16le") == [("/workspace/wide", "UTF-16 LE")]
    assert use(workspace, "grep", query="模式", encoding="gbk")["text"].endswith("f:1:mode ; 模式")
    read = use(workspace, "read", path="f", encoding="gbk")
    assert read["text"] == "[Read as GBK.]\n     1\tmode ; 模式"
    use(workspace, "edit", **change("模式", "端口", encoding="gbk"))
    assert workspace.read("f") == "mode ; 端口\n".encode("gbk")
    for refused in (
        ask(workspace, "read", path="f", encoding="klingon"),
        workspace.get("/fs/grep", query="a", encoding="klingon"),
    ):
        assert refusal(refused) == (400, "EINVAL")
        assert "'klingon' is not known" in message(refused)


def test_new_text_is_written_in_the_files_encoding_or_refused(workspace):
    workspace.write("f", GBK)
    edited = use(workspace, "edit", **change("80 ; 端口", "80 ; 端口 20°"))
    wanted = SETTINGS.replace("端口", "端口 20°").encode("gbk")

    assert (workspace.read("f"), edited["data"]["encoding"]) == (wanted, "GBK")
    assert "Read as GBK, which is a guess." in edited["text"]
    assert "+port = 80 ; 端口 20°" in edited["text"]
    assert "Line 5 has 'ß', which the file's encoding, GBK, cannot hold" in message(
        ask(workspace, "edit", **change("80", "ß"))
    )
    assert workspace.read("f") == wanted


@pytest.mark.parametrize("encoding", [None, "utf-8", "cp1252", "sjis", "big5"])
def test_an_edit_changes_one_byte_however_the_file_is_read(workspace, encoding):
    workspace.write("f", GBK)
    row = use(workspace, "read", path="f", offset=5, encoding=encoding)["data"]["content"]
    use(workspace, "edit", **change(row, row.replace("80", "81"), encoding=encoding))

    assert workspace.read("f") == GBK.replace(b"80", b"81")


def test_text_far_into_a_file_is_found_and_paged(workspace):
    text = "plain\n" * 100_000 + JAPANESE * 1500
    workspace.write("f", text.encode("sjis"))
    read = list(pages(workspace, "read", path="f", offset=100_000))
    (hit,) = use(workspace, "grep", query="表示", limit=1)["data"]["results"]

    assert "".join(page["data"]["content"] for page in read) == "plain\n" + JAPANESE * 1500
    assert {page["data"]["encoding"] for page in read} == {"Shift_JIS"}
    assert (hit["line"], hit["encoding"]) == (100_002, "Shift_JIS")


def test_bytes_that_are_not_valid_are_pointed_out(workspace):
    workspace.write("f", "é\n".encode() * 9000 + b"bad \xff byte\n")
    read = use(workspace, "read", path="f", offset=9001)["text"]

    assert read.startswith("[\ufffd may stand for bytes that are not valid UTF-8.")
    assert (
        use(workspace, "grep", query="bad.*byte", regex=True)["data"]["results"][0]["line"] == 9001
    )


def test_output_is_read_in_the_encoding_that_is_given(workspace):
    workspace.write("f", GBK)
    path = f"/executions/{workspace.exec('cat f', backend='shell')['id']}/stdout"

    assert use(workspace, "read", path=path, encoding="gbk")["data"]["content"] == SETTINGS


def test_a_diff_to_read_is_decoded_and_one_to_apply_is_not(workspace):
    workspace.write("f", GBK)
    workspace.write("f", GBK.replace(b"80", b"81"))
    (readable,) = checked(workspace.get("/diff", format="text"))["results"]

    for patch in (use(workspace, "diff")["text"], readable["patch"]):
        assert "[Read as GBK, which is a guess.]" in patch
        assert "-port = 80 ; 端口\n+port = 81 ; 端口" in patch
    assert "+port = 81 ; 端口".encode("gbk") in workspace.get("/diff", format="patch").content


def test_mcp_and_code_mode_take_and_name_the_encoding(server, workspace):
    workspace.write("f", GBK)
    code = """
        const edits = [{old_text: "端口", new_text: "端口号"}];
        const edited = await codemode.edit({path: "f", edits, encoding: "gb18030"});
        const {results} = await codemode.grep({query: "端口号"});
        const {content} = await codemode.read({path: "f"});
        return [edited.encoding, results[0].encoding, content];"""

    async def read():
        async with connected(server, workspace, "http") as client:
            return await client.call_tool("read", {"path": "f", "encoding": "gbk"})

    assert asyncio.run(read()).content[0].text.startswith("[Read as GBK.]\n     1\tmode = 1 ; 模式")
    value = use(workspace, "code", code=code)["data"]["value"]
    assert value == ["GB18030", "GBK", SETTINGS.replace("端口", "端口号")]


def test_a_search_that_finds_nothing_names_a_file_whose_encoding_was_guessed(workspace):
    workspace.write("plain", "é")
    assert "guessed" not in use(workspace, "grep", query="ü")["text"]
    workspace.write("f", GBK)

    assert "The encoding of /workspace/f was guessed" in use(workspace, "grep", query="ü")["text"]
