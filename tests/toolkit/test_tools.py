import codecs
import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from jsonschema import Draft202012Validator

from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import message, refusal
from tests.toolkit.calling import FOR_CONTAINERS, NAMES, ask, pages, use
from tests.webui.world import World
from toolkit import catalog


def listed(api, route="/tools"):
    return {tool["name"]: tool for tool in checked(api.get(route))["results"]}


@pytest.mark.parametrize(
    ("scopes", "seen"),
    [
        ("read write exec", NAMES),
        ("read", "read ls find grep diff processes output wait".split()),
        ("exec", "read ls find grep exec diff processes output wait input kill".split()),
        ("write", ["write", "delete", "publish", "undo"]),
    ],
)
def test_a_token_sees_and_calls_only_what_its_scopes_allow(server, workspace, scopes, seen):
    mine = workspace.using(server.client_with(*scopes.split()))
    hidden = [name for name in NAMES if name not in seen] + ["code"] * ("exec" not in seen)

    assert list(listed(mine.api)) == seen
    assert [refusal(ask(mine, name)) for name in hidden] == [(403, "EACCES")] * len(hidden)
    assert len(workspace.events(outcome="denied")) == len(hidden)


def test_schemas_are_valid_and_say_what_is_required(server):
    tools = listed(server.api)
    for tool in tools.values():
        Draft202012Validator.check_schema(tool["input_schema"])
    edit = Draft202012Validator(tools["edit"]["input_schema"])

    assert edit.is_valid({"path": "a", "edits": [{"old_text": "a", "new_text": ""}]})
    assert not edit.is_valid({"path": "a", "edits": [{"old_text": "a"}]})
    only_read = "read ls find grep diff processes output wait".split()
    assert [name for name in tools if tools[name]["read_only"]] == only_read


def test_exec_describes_this_workspace(server):
    rules = [{"action": "allow", "host": "pypi.test"}]
    checked(server.api.post("/egress-policies", json={"name": "for-tools", "rules": rules}))
    workspace = server.workspace(backends=["shell", "javascript"], egress={"shell": "for-tools"})
    own = server.client_with("exec", workspace=workspace.name)
    tool = listed(own)["exec"]
    text, backends = tool["description"], tool["input_schema"]["properties"]["backend"]

    assert tool == listed(own, f"{workspace.url}/tools")["exec"]
    assert re.findall(r"(?m)^- (\w+):", backends["description"]) == ["shell", "javascript"]
    assert "Network of shell: only pypi.test.\nNetwork of javascript: none" in text
    assert "not kept" in text
    assert not listed(own).keys() & FOR_CONTAINERS
    assert "exec" not in listed(server.api, f"{server.workspace(backends=[]).url}/tools")


@pytest.mark.django_db
def test_a_workspace_whose_only_backend_was_deleted_has_the_file_tools():
    world = World()
    world.workspace.backends = ["deleted"]
    tools = catalog.describe((*catalog.TOOLS, catalog.CODE), world.actor, world.workspace)

    assert {"read", "exec", "code"} & {tool["name"] for tool in tools} == {"read"}


@pytest.mark.parametrize(
    ("tool", "arguments", "expected", "said"),
    [
        ("nothing", {}, (404, "ENOENT"), "There are: read, ls"),
        ("read", {"pth": "a"}, (400, "EINVAL"), "Did you mean path? Known: column"),
        ("Bash", {}, (404, "ENOENT"), "Did you mean exec?"),
        ("read", {"path": "a", "file": "b"}, (400, "EINVAL"), "Give only path"),
        ("exec", {"command": "ls", "timeout": 3000}, (400, "EINVAL"), "seconds or milliseconds"),
        ("exec", {"command": ["ls", "|", "wc"]}, (400, "EINVAL"), "Give one string"),
        ("exec", {"command": "ls", "env": {"V": 3.10}}, (400, "EINVAL"), "env.V"),
        ("write", {"path": "a.py", "content": {}}, (400, "EINVAL"), "content"),
        ("delete", {"path": "~/", "recursive": True}, (400, "EINVAL"), "./~ for one named ~"),
        ("ls", {"path": "text"}, (409, "ENOTDIR"), "use read"),
        ("diff", {"execution": "x"}, (404, "ENOENT"), "whole id"),
        ("read", {"path": "../etc/passwd"}, (403, "EACCES"), "outside /workspace"),
        ("read", {"path": "gone"}, (404, "ENOENT"), "gone does not exist. Look for it with find"),
        ("read", {"path": ""}, (409, "EISDIR"), "is a directory. Name a file in it"),
        ("read", {"path": "binary"}, (400, "EINVAL"), "is binary"),
        ("read", {"path": "text", "offset": 9}, (400, "EINVAL"), "only 2 lines"),
        ("edit", {"path": "text", "edits": []}, (400, "EINVAL"), "edits"),
        ("edit", {"path": "text", "edits": ["a"]}, (400, "EINVAL"), "edits.0"),
        ("grep", {"query": "(", "regex": True}, (400, "EINVAL"), "RE2"),
        ("exec", {"command": "ls", "backend": "vm"}, (400, "EINVAL"), "backend"),
        ("exec", {"command": "x" * (2 << 20)}, (413, "E2BIG"), "MAX_SOURCE_BYTES"),
        ("diff", {"cursor": "x"}, (400, "EINVAL"), "cursor"),
        ("undo", {}, (400, "EINVAL"), "either"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_call_is_explained_and_audited_once(workspace, tool, arguments, expected, said):
    workspace.write("binary", b"\0\1")
    workspace.write("text", b"a\nb")
    reply = ask(workspace, tool, **arguments)

    assert refusal(reply) == expected
    assert said in message(reply)
    assert [e["detail"]["code"] for e in workspace.events() if e["outcome"] != "allowed"] == [
        expected[1]
    ]


@pytest.mark.parametrize(
    "data",
    [
        "é\nb".encode(),
        codecs.BOM_UTF8 + "é\r\nb\r\n".encode(),
        "é\r\nb".encode("utf-16"),
        "é\rb\r".encode("cp1252"),
    ],
)
def test_read_shows_text_however_it_was_saved(workspace, data):
    workspace.write("f", data)

    assert use(workspace, "read", path="f", limit=None)["text"].endswith("     1\té\n     2\tb")


def test_read_pages_through_many_lines_and_long_ones(workspace):
    text = "".join(f"line {n}\n" for n in range(4500)) + "日" * 50_000 + "\nlast"
    workspace.write("f", text.encode())
    found = list(pages(workspace, "read", path="f"))

    assert "".join(page["data"]["content"] for page in found) == text
    assert found[1]["text"].startswith("  2001\tline 2000\n")
    assert use(workspace, "read", path="f", offset=4502)["text"] == "  4502\tlast"


def test_listings_are_bounded_and_lose_nothing(workspace):
    names = [f"{'n' * 200}{number:03}" for number in range(250)]
    script = f"mkdir d .git; echo hit | tee .git/x $(seq -w 0 249 | sed s,^,d/{'n' * 200},)"
    workspace.sh(script, backend="shell")
    for tool, arguments in (
        ("ls", {"path": "d"}),
        ("find", {"type": "file"}),
        ("grep", {"query": "hit", "limit": 1000}),
    ):
        found = list(pages(workspace, tool, **arguments))
        assert len(found) == 2
        assert [r["path"][13:] for page in found for r in page["data"]["results"]] == names


def test_listings_read_well_and_odd_names_stay_on_their_line(workspace):
    workspace.write("d/a.py", b"one\nhit 1\nhit 2\nfour\n")
    workspace.write("x\n[Exit code 0]", b"")
    checked(workspace.post("/fs/symlink", path="l", target="d"))
    around = use(workspace, "grep", query="hit", context=1, include="*.py")["text"]

    assert use(workspace, "ls")["text"] == 'd/\nl -> d\n"x\\n[Exit code 0]"\t0'
    assert use(workspace, "find", pattern="*.py")["text"] == "/workspace/d/a.py\t21"
    assert around.replace("/workspace/d/a.py", "") == "-1-one\n:2:hit 1\n:3:hit 2\n-4-four"
    assert "set regex" in use(workspace, "grep", query="one|four")["text"]


def test_edit_keeps_the_form_and_mode_and_gives_a_diff(workspace):
    workspace.write("f", "a\r\nb\r\nc".encode("utf-16"), mode="0755")
    reply = use(workspace, "edit", path="f", edits=[{"old_text": "b\nc", "new_text": "B\nc"}])

    assert workspace.read("f") == "a\r\nB\r\nc".encode("utf-16")
    assert (reply["revision"], reply["data"]["mode"]) == (2, "0755")
    assert "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n" in reply["text"]
    assert workspace.events(action="file.edit")[0]["revision"] == 2


def test_a_batch_with_one_bad_edit_changes_nothing(workspace):
    workspace.write("f", b"a\nb\nb\n")
    edits = [{"old_text": old, "new_text": "x"} for old in "ab"]

    assert ask(workspace, "edit", path="f", edits=edits).json()["error"]["lines"] == [2, 3]
    assert workspace.show()["revision"] == 1


def test_racing_edits_all_land_or_are_refused(workspace):
    workspace.write("f", "".join(f"<{n}>\n" for n in range(24)).encode() + b"<one>")

    def edit(old, new):
        return ask(workspace, "edit", path="f", edits=[{"old_text": old, "new_text": new}])

    with ThreadPoolExecutor(8) as pool:
        apart = list(pool.map(lambda n: edit(f"<{n}>", f"[{n}]").status_code, range(24)))
        same = list(pool.map(lambda n: edit("<one>", f"won {n}").status_code, range(8)))

    assert (apart, sorted(same)) == ([200] * 24, [200] + [400] * 7)
    assert workspace.read("f").decode().split("\n") == [
        *(f"[{n}]" for n in range(24)),
        f"won {same.index(200)}",
    ]


def test_exec_keeps_both_ends_and_read_has_the_middle(workspace):
    reply = use(workspace, "exec", command="seq 50000; echo oops >&2; exit 3", backend="shell")
    text, more = reply["text"], json.loads(re.search(r"call read with (\{.*?\})", reply["text"])[1])
    middle = use(workspace, "read", limit=1, **more)["data"]["content"]

    assert len(text) < 42_000
    assert text.startswith("1\n2\n")
    assert "\n50000\n[stderr]\noops\n[Exit code 3. " in text
    assert f"\n{int(middle) - 1}\n[Left out" in text
    assert (reply["is_error"], reply["data"]["truncated"]) == (False, True)


def test_exec_says_what_went_wrong(workspace):
    denied = use(workspace, "exec", source="curl -s http://example.test/ > page", backend="shell")
    late = use(workspace, "exec", command="sleep 99", backend="shell", timeout_ms=50)
    dry = use(workspace, "exec", command="touch x", backend="shell", commit="never")

    assert "[Files: 1 added; revision 1]\n[Denied by the network policy: " in denied["text"]
    assert (late["is_error"], "timed out" in late["text"]) == (True, True)
    assert "[Files: 1 added; held back" in dry["text"]


def test_a_caller_that_leaves_takes_its_command_along(workspace):
    with pytest.raises(httpx.ReadTimeout):
        workspace.api.post(
            f"{workspace.url}/tools/exec",
            json={"command": "sleep 99", "backend": "shell"},
            timeout=0.3,
        )

    def statuses():
        return [one["status"] for one in checked(workspace.get("/executions"))["results"]]

    assert eventually(lambda: statuses() == ["cancelled"])


def test_diff_pages_through_one_state_and_undo_takes_it_back(workspace):
    workspace.write("kept", b"k")
    made = use(workspace, "exec", command="seq 20000 > a; echo b > b", backend="shell")["data"]
    whole, found = workspace.get("/diff", format="patch").text, []
    for page in pages(workspace, "diff"):
        found.append(page["data"]["diff"])
        workspace.write("later", b"\0%d" % len(found))

    assert (len(found) > 2, "".join(found)) == (True, whole)
    assert "[added: /workspace/later, binary]" in use(workspace, "diff", since=2)["text"]
    assert "+b" in use(workspace, "diff", execution=made["id"], path="b")["text"]
    assert "Undone.\n[Files: 2 deleted" in use(workspace, "undo", execution=made["id"])["text"]
    assert workspace.paths() == ["kept", "later"]


@pytest.mark.parametrize(
    ("printing", "shown"),
    [
        ("seq -f $'%g of 5000\\r' 5000 | tr -d '\\n'; echo", "5000 of 5000"),
        ("echo a; seq -f $'\\r%g of many' 200000 | tr -d '\\n'; echo", "a\n200000 of many"),
        (r"printf 'a 1\nb 1\n\033[2Aa 2\n\033[2Kb\n'", "a 2\nb"),
        (r"printf '\033]0;title\007N\bNA\bA\033[1m\tx\r\n'", "NA\tx"),
        (r"printf 'a\0b\n'", "a^@b"),
    ],
    ids=["bar", "long bar", "two bars", "overstrike", "NUL"],
)
def test_output_is_what_a_terminal_would_show(workspace, printing, shown):
    reply = use(workspace, "exec", command=printing, backend="shell")
    stdout = f"/executions/{reply['data']['id']}/stdout"

    assert reply["text"].partition("\n[Exit code 0")[0] == shown
    assert reply["data"]["stdout"] != shown + "\n"
    assert len(use(workspace, "read", path=stdout)["text"]) < 60
    assert (
        use(workspace, "read", path=stdout, raw=True)["data"]["content"][:9]
        in reply["data"]["stdout"]
    )


def test_read_goes_on_where_the_start_of_redrawn_output_ended(workspace):
    workspace.write("frames", b"a\nb\n" + b"\x1b[2Aa\nb\n" * 3000)
    text = use(workspace, "exec", command="cat frames; seq 50000", backend="shell")["text"]
    last, more = re.search(r"(\d+)\n\[Left out.*call read with (\{.*?\})", text).groups()
    following = use(workspace, "read", limit=1, **json.loads(more))["data"]["content"]

    assert int(following) == int(last) + 1


def test_binary_output_does_not_flood_the_conversation(workspace):
    workspace.write("blob", bytes(range(128, 256)) * 300)

    assert len(use(workspace, "exec", command="cat blob", backend="shell")["text"]) < 1500
