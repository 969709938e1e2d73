import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from deskhand import Deskhand
from deskhand.errors import Unauthenticated
from tests.adapters.models import chat_model
from tests.harness.waiting import eventually
from tests.texts import JAPANESE

pytestmark = pytest.mark.container


@pytest.fixture
def sandbox(make_sandbox, workspace):
    return make_sandbox(workspace.name)


def paths(found):
    assert found.error is None
    return [match["path"] for match in found.matches]


def test_an_agent_works_and_finds_its_offloaded_result(shared_sandbox):
    from deepagents import create_deep_agent

    script = "/workspace/agent/count.py"
    model = chat_model(
        ("write_file", {"file_path": "/report.md", "content": "lost"}),
        ("write_file", {"file_path": script, "content": "for n in range(3): print('row', n)\n"}),
        ("edit_file", {"file_path": script, "old_string": "3", "new_string": "20000"}),
        ("execute", {"command": "python3 agent/count.py"}),
        ("read_file", {"file_path": "/large_tool_results/c3", "offset": 12345, "limit": 1}),
        ("grep", {"pattern": "row 19999", "path": "/large_tool_results/"}),
        ("execute", {"command": "grep -c row /large_tool_results/c3"}),
        "Done.",
    )
    agent = create_deep_agent(model=model, backend=shared_sandbox)
    messages = asyncio.run(agent.ainvoke({"messages": "Count."}))["messages"]

    stray, _, _, long, page, found, count = (one.text for one in messages if one.type == "tool")
    assert "Write /workspace/report.md instead" in stray
    assert "/large_tool_results/c3" in long
    assert "row 12345" in page
    assert "/large_tool_results/c3" in found
    assert count.startswith("20000\n")
    assert shared_sandbox.workspace.files.read(".deepagents/.gitignore") == b"*\n"
    assert paths(shared_sandbox.grep("row 19999")) == []


def test_file_tools_run_no_command(sandbox, workspace):
    sandbox.write("/workspace/a/b.txt", "one")
    sandbox.write("/workspace/a/b.txt", "two")
    sandbox.write("/conversation_history/t.md", "old")
    assert sandbox.edit("/workspace/a/b.txt", "two", "three").occurrences == 1
    assert sandbox.read("/workspace/a/b.txt").file_data["content"] == "three"
    assert paths(sandbox.grep("three", "/")) == paths(sandbox.glob("*")) == ["/workspace/a/b.txt"]
    assert sandbox.ls("/conversation_history").entries[0]["path"] == "/conversation_history/t.md"
    assert sandbox.delete("/workspace/a").error is None
    assert "not_found" in sandbox.delete("/workspace/a").error
    assert workspace.get("/executions").json()["results"] == []


def test_glob_and_grep_choose_files_as_deepagents_does(sandbox, tmp_path):
    from deepagents.backends import FilesystemBackend

    names = [
        "a.py",
        "b1.txt",
        ".env",
        "src/c.py",
        "src/d/e.py",
        "src/.f.py",
        ".ci/g.py",
        "x y/é.py",
    ]
    files = [(f"/workspace/{name}", b"needle\n") for name in names]
    reference = FilesystemBackend(tmp_path, virtual_mode=True)
    for backend in (sandbox, reference):
        backend.upload_files(files)
    for pattern in "* *.py **/*.py /*.py src/*.py src/** .* *.{py,txt} b[0-9].txt ?.py".split():
        expected = sorted(paths(reference.glob(pattern, "/workspace")))
        assert sorted(paths(sandbox.glob(pattern, "/workspace/"))) == expected, pattern
        assert sorted(paths(sandbox.grep("needle", glob=pattern))) == expected, pattern
    assert paths(sandbox.glob("/workspace/src/*.py")) == ["/workspace/src/c.py"]
    assert paths(sandbox.grep("needle", "/workspace/a.py")) == ["/workspace/a.py"]
    assert "traversal" in sandbox.glob("../*").error
    assert [sandbox.grep("needle", max_count=most).truncated for most in (7, 8)] == [True, False]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\nc", b"\xef\xbb\xbfa\r\nB\r\n\\1\r\nc"),
        (b"a\nb\nc\r\nd\n", b"a\nB\n\\1\nc\r\nd\n"),
        (b"\xe9\na\r\nb", b"\xe9\na\r\nB\r\n\\1"),
        ("\ufeffa\r\nb".encode("utf-16-be"), "\ufeffa\r\nB\r\n\\1".encode("utf-16-be")),
    ],
    ids=["bom", "mixed", "latin-1", "utf-16"],
)
def test_an_edit_keeps_the_other_bytes(sandbox, workspace, before, after):
    workspace.write("f", before, mode="0755")
    assert "a\nb" in sandbox.read("/workspace/f").file_data["content"]
    assert sandbox.edit("/workspace/f", "a\nb", "a\nB\n\\1").error is None
    assert workspace.read("f") == after
    assert sandbox.workspace.files.stat("f").mode == "0755"


def test_text_in_another_encoding_is_read_found_and_edited(sandbox, workspace):
    surname = b"\xfb\xfc\r\n"  # Python would write this character with other bytes.
    workspace.write("f", JAPANESE.encode("sjis") + surname)
    note = "[deskhand] Read as Shift_JIS, which is a guess."

    assert sandbox.read("/workspace/f").file_data["content"] == f"{JAPANESE}髙\n\n{note}"
    assert paths(sandbox.grep("表示")) == ["/workspace/f"]
    assert "Shift_JIS, cannot hold" in sandbox.edit("/workspace/f", "世界", "é").error
    assert sandbox.edit("/workspace/f", "世界", "日本").occurrences == 1
    assert workspace.read("f") == JAPANESE.replace("世界", "日本").encode("sjis") + surname


def test_edits_from_several_agents_all_land(make_sandbox, workspace):
    workspace.write("f", "".join(f"<{n}>" for n in range(12)))
    agents = [make_sandbox(workspace.name) for _ in range(3)]
    with ThreadPoolExecutor(12) as pool:
        edits = pool.map(lambda n: agents[n % 3].edit("/workspace/f", f"<{n}>", "x"), range(12))
    assert [edit.error for edit in edits] == [None] * 12
    assert workspace.read("f") == b"x" * 12


def test_pages_get_past_a_line_of_any_length(sandbox, workspace):
    workspace.write("f", "first\n" + "é" * 3_000_000 + "\nlast\n")
    pages = [sandbox.read("/workspace/f", offset) for offset in range(3)]
    assert [page.next_offset for page in pages] == [1, 2, None]
    assert "truncated" in pages[1].file_data["content"]
    assert (pages[2].file_data["content"], pages[2].total_lines) == ("last", 3)


def test_odd_names_and_local_paths_are_what_commands_see(make_sandbox):
    sandbox = make_sandbox(local_paths=["**/node_modules"])
    for path in ("/tmp/it's $(a) `b`/-c", "/workspace/web/node_modules/x"):
        assert sandbox.write(path, "text").error is None
        assert sandbox.download_files([path])[0].content == b"text"
    assert sandbox.execute("cat /tmp/it*/-c web/node_modules/x").output == "texttext"


def test_without_a_container_other_paths_are_refused(make_sandbox):
    sandbox = make_sandbox(backends=["shell"])
    assert "no container" in sandbox.write("/tmp/f", "gone at once").error
    assert "no container" in sandbox.grep("x", "/tmp").error
    assert [entry["path"] for entry in sandbox.ls("/").entries] == ["/workspace"]
    refused = sandbox.execute("python3 -V")
    assert refused.exit_code == 127
    assert refused.output.count("The shell lacks `python3`") == 1


def test_the_model_learns_how_a_command_ended(make_sandbox, shared_sandbox):
    late = make_sandbox(timeout=0.2).execute("printf early; sleep 30")
    assert late.exit_code == 124
    assert "[deskhand] The command timed out" in late.output
    failed = shared_sandbox.execute("printf out; echo err >&2; exit 3", timeout=0)
    assert (failed.output, failed.exit_code) == ("out\nerr\n", 3)
    assert shared_sandbox.execute("head -c 2000000 /dev/zero | tr '\\0' x").truncated
    assert "did not run" in shared_sandbox.execute("#" * 2_000_000).output


def test_the_model_learns_what_the_gateway_denied(server, sandbox):
    output = sandbox.execute(f"curl -s --noproxy '' {server.url}/healthz >/dev/null 2>&1").output
    assert "[deskhand] The egress policy 'none' denies" in output


def test_cancelling_kills_the_command(sandbox):
    async def abandon():
        command = asyncio.create_task(sandbox.aexecute("sleep 50"))
        await asyncio.to_thread(eventually, lambda: list(sandbox.workspace.executions()))
        command.cancel()
        await asyncio.gather(command, return_exceptions=True)

    asyncio.run(abandon())
    assert [one.status for one in sandbox.workspace.executions()] == ["cancelled"]


def test_a_missing_scope_is_told_and_a_revoked_token_is_raised(server, workspace, make_sandbox):
    made = server.api.post("/tokens", json={"name": "reader", "scopes": ["read"]}).json()
    with Deskhand(token=made["token"]) as client:
        sandbox = make_sandbox(client.workspace(workspace.name))
        assert "write" in sandbox.write("/workspace/f", "x").error
        assert sandbox.upload_files([("/workspace/f", b"")])[0].error == "permission_denied"
        assert "did not run" in sandbox.execute("true").output
        server.api.delete(f"/tokens/{made['id']}")
        with pytest.raises(Unauthenticated):
            sandbox.read("/workspace/f")
