"""Calls as models really make them, the errors that they get, and the limits of their APIs."""

import json
import re

import pytest

from primitives.errors import DeskhandError
from tests.harness.server import checked
from tests.replies import message
from tests.toolkit.calling import IN_ONE_WORKSPACE, ask, use
from tests.webui.world import World
from toolkit import advice, catalog
from toolkit.definition import Context

EDIT = {"old_text": "two", "new_text": "2"}


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("edit", {"path": "f", "edits": json.dumps([EDIT])}, "+2"),
        ("edit", {"path": "f", "edits": EDIT}, "+2"),
        ("edit", {"path": "f", "edits": [json.dumps(EDIT)]}, "+2"),
        ("edit", {"filePath": "f", "edits": [{"oldText": "two", "newText": 2}]}, "+2"),
        ("edit", {"file_path": "f", "old_string": "two\n", "new_string": ""}, "-two\n three"),
        ("edit", {"path": "f", "old_str": "e", "new_str": "E", "replace_all": True}, "+thrEE"),
        ("read", {"arguments": '{"path": "f", "limit": "1"}'}, "1\tone\n[There is more"),
        ("read", {"path": "file:///workspace/f", "offset": 0, "limit": 0, "encoding": ""}, "three"),
        ("read", {"path": "f", "start_line": 2, "end_line": 2}, "2\ttwo\n[There is more"),
        ("read", {"path": "f", "view_range": [3, -1], "revision": ""}, "3\tthree"),
        ("write", {"file": "p.json", "contents": {"a": 1}}, "(13 bytes"),
        ("find", {"glob": "f", "type": "F", "exclude": '["x"]', "limit": 10**6}, "/workspace/f"),
        ("grep", {"pattern": "^T.O", "-i": True, "-n": True, "-C": 1, "glob": "f"}, "-1-one"),
        ("exec", {"cmd": ["echo", "a  b"], "workdir": "", "description": "Greets"}, "a  b\n"),
        ("exec", {"command": "echo $A$B", "env": '{"A": 80, "B": true}'}, "80true"),
        ("exec", {"command": "echo $A", "env": ["A=b=c"], "session": ""}, "b=c"),
        ("exec", {"command": "sleep 9", "timeout": 0.05}, "timed out"),
        ("undo", {"revision": "1", "execution": "", "paths": "f"}, "1 deleted"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_plain_meaning_is_taken(workspace, tool, arguments, said):
    workspace.write("f", b"one\ntwo\nthree\n")

    assert said in use(workspace, tool, **arguments)["text"]


def test_a_tilde_never_becomes_a_directory(server):
    workspace = server.workspace(backends=["shell"])

    assert "/root/.bashrc is outside" in message(
        ask(workspace, "write", path="~/.bashrc", content="")
    )
    assert workspace.paths() == []


@pytest.mark.parametrize(
    ("there", "typed", "suggested"),
    [
        ("at 1.02\u202fPM.png", "at 1.02 PM.png", '"/workspace/at 1.02\\u202fPM.png"'),
        ("cafe\u0301.txt", "caf\xe9.txt", '"/workspace/cafe\\u0301.txt"'),
        ("src/README.md", "src/readme.md", "/workspace/src/README.md"),
        ("src/main.ts", "src/main.js", "/workspace/src/main.ts"),
        ("tests/a/b.py", "test/a/b.py", "/workspace/tests/a/b.py"),
        ("deep/down/[id].tsx", "[id].tsx", "/workspace/deep/down/[id].tsx"),
    ],
)
def test_a_missing_path_comes_with_the_near_one(server, workspace, there, typed, suggested):
    workspace.write(there, b"x")
    blind = workspace.using(server.client_with("write"))

    for tool, more in (("read", {}), ("grep", {"query": "x"}), ("edit", EDIT), ("delete", {})):
        assert message(ask(workspace, tool, path=typed, **more)).endswith(f"mean {suggested}?")
    assert "mean" not in message(ask(blind, "delete", path=typed))


@pytest.mark.parametrize("old", ["def f(a):\n  return a + 1", "def f(a):\n    return a + 2"])
def test_a_failed_edit_quotes_the_closest_text(workspace, old):
    workspace.write("f", b"import x\ndef f(a):\n\treturn a + 1\n")
    said = message(ask(workspace, "edit", path="f", old_text=old, new_text=""))

    assert 'from line 2, is "def f(a):\\n\\treturn a + 1"' in said


def test_no_text_holds_a_lone_surrogate(workspace):
    def sent(tool, **arguments):
        body = json.dumps({"path": "d\udcff", **arguments})
        return workspace.api.post(f"{workspace.url}/tools/{tool}", content=body)

    workspace.write(b"d\xff", b"x")

    assert "+++ b/d\\udcff" in sent("edit", old_text="x", new_text="y").json()["text"]
    assert "d\\udcff" in message(sent("ls"))


def _keywords(schema):
    inner = [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]
    assert schema["type"] != "object" or schema["properties"]
    return set(schema).union(*map(_keywords, inner))


@pytest.mark.container
@pytest.mark.parametrize("policies", [1, 3])
def test_descriptions_and_schemas_are_within_the_common_limits(container_server, policies):
    api, egress = container_server.api, {}
    for n, backend in enumerate(("container", "shell", "javascript")):
        name = egress[backend] = f"many-{policies}-{n % policies}"
        rules = [{"action": "allow", "host": f"mirror-{k}.{name}.test"} for k in range(60)]
        if n < policies:
            checked(api.post("/egress-policies", json={"name": name, "rules": rules}))
    route = f"{container_server.workspace(egress=egress).url}/tools"
    tools = checked(api.get(route))["results"]
    (code,) = checked(api.get(route, params={"code_mode": True}))["results"]
    taken = {"type", "description", "properties", "required", "items", "enum", "minimum", "maximum"}

    assert [one["name"] for one in tools if len(one["description"]) > 1024] == []
    assert all(re.fullmatch(r"(?!python$)[a-z_]{1,30}", one["name"]) for one in tools)
    assert set().union(*(_keywords(one["input_schema"]) for one in (*tools, code))) <= taken
    assert len(code["description"]) <= 2000
    assert re.findall(r"(?m)^(\w+)\(\{", code["description"]) == IN_ONE_WORKSPACE
    assert f"only mirror-0.many-{policies}-0.test; " in code["description"]


@pytest.mark.django_db
def test_a_tilde_is_the_workspace_where_that_is_the_home():
    world = World()
    world.workspace.is_user_home, world.workspace.backends = True, ["shell"]
    context = Context(world.actor, world.workspace, "", 1000)
    catalog.call(catalog.TOOLS, context, "write", {"path": "~/a", "content": "mine"})

    assert world.read("a") == b"mine"
    with pytest.raises(DeskhandError, match="Start it with /workspace for the home"):
        catalog.call(catalog.TOOLS, context, "delete", {"path": "~/a"})


@pytest.mark.parametrize(
    ("code", "said", "path", "advised"),
    [
        ("EDQUOT", "A workspace may hold at most 9 bytes.", None, "Delete what"),
        ("EDQUOT", "The team may store 9 bytes in all.", None, "Delete what"),
        ("EDQUOT", "A workspace may have 9 previews. Revoke one.", None, "If you cannot"),
        ("EROFS", "The mount at /workspace/m is read-only.", b"m/a", "Write somewhere else"),
        (
            "EROFS",
            "The mount at /workspace/m cannot go back to before it.",
            b"m",
            "Set on_conflict",
        ),
        ("EROFS", "The backend b is read-only.", None, "Use a backend"),
    ],
)
def test_advice_fits_the_limit_that_was_met(code, said, path, advised):
    assert advice.message(None, DeskhandError(code, said, path)).startswith(f"{said} {advised}")
