from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from audit.models import Event
from execution import lifecycle, tasks
from execution.backends.base import Result
from execution.models import Execution, Status
from primitives.errors import DeskhandError
from tests.harness.server import Server, checked
from tests.harness.waiting import eventually
from tests.replies import refusal
from tests.toolkit.calling import ask, use
from tests.webui.world import World
from toolkit.codemode import CodeMode
from workspaces.services import tokens

PRELUDE = 'const sh = (command) => codemode.exec({command, backend: "shell"});'


def run(workspace, code, **more):
    return use(workspace, "code", code=PRELUDE + code, **more)


def executions(workspace):
    return checked(workspace.get("/executions"))["results"][::-1]


@pytest.mark.parametrize(
    "code",
    [
        "const x = await codemode.ls(); return 7 + x.results.length // done",
        "async () => { return 7; };",
        "async function main() { return 7 }",
        "(await codemode.ls({})).results.length + 7",
        "```js\nreturn 7\n```",
        'import path from "node:path";\nimport {\n ok } from "assert"\nreturn 6 + path.sep.length',
        "const seven = 7;\nexport default async () => seven",
    ],
)
def test_each_form_that_models_write_runs(workspace, code):
    assert use(workspace, "code", code=code)["data"]["value"] == 7


def test_work_that_is_not_awaited_is_finished_or_named(workspace):
    main = 'async function main() { await sh("touch a"); await sh("touch b"); throw Error("late") }'
    whole = run(workspace, f"{main} main();")
    cut = run(workspace, 'sh("sleep 99"); return new Map([["a", new Set([1])]])')

    assert (workspace.paths(), whole["is_error"], "late" in whole["text"]) == (
        ["a", "b"],
        True,
        True,
    )
    assert ("1 call(s) not awaited" in cut["text"], cut["data"]["value"]) == (True, {"a": [1]})


def test_output_that_json_swells_still_arrives(workspace):
    workspace.write("quotes", b'"a","b"\n' * 90_000)
    code = """const found = await codemode.grep({query: "a", context: 20, limit: 10000});
        return [(await sh("cat quotes")).stdout.length, Boolean(found.cursor)]"""

    assert run(workspace, code)["data"]["value"] == [720_000, True]


def test_each_call_sees_the_last_and_is_audited_as_its_child(server):
    workspace = server.workspace(backends=["shell"])
    reply = run(
        workspace,
        """await codemode.write({path: "a", content: "1\\r\\n"});
        await sh("cat a a > b");
        await codemode.edit({path: "a", edits: [{old_text: "1", new_text: "2"}]});
        console.log("so far");
        return [(await codemode.read({path: "b"})).content, (await sh("cat a")).stdout];""",
    )
    parent, *children = executions(workspace)
    actions = [event["action"] for event in workspace.events(execution=parent["id"])]

    assert reply["text"].startswith('so far\n[Result]\n["1\\r\\n1\\r\\n", "2\\r\\n"]\n')
    assert [child["parent"] for child in children] == [parent["id"]] * 2
    assert actions == ["exec.start", "file.write", "file.edit", "file.read", "exec.finish"]
    assert (parent["revisions"], parent["changes"]["added"], parent["committed"]) == (
        [1, 2, 3],
        2,
        True,
    )

    assert len(checked(workspace.get(f"/executions/{parent['id']}/diff"))["results"]) == 2
    assert use(workspace, "undo", execution=parent["id"])["revision"] == 4
    assert workspace.paths() == []


def test_an_undo_does_not_take_another_writers_work_along(workspace):
    code = """await sh("touch a");
        while (!(await codemode.find({pattern: "theirs"})).results.length);
        await sh("touch b");"""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, workspace, code)
        eventually(workspace.paths)
        workspace.write("theirs", b"")
    ran = running.result()["data"]
    shown = use(workspace, "diff", execution=ran["id"])["text"]
    use(workspace, "undo", execution=ran["id"])

    assert (ran["revisions"], ran["changes"]["added"], "theirs" in shown) == ([1, 3], 2, False)
    assert workspace.paths() == ["theirs"]


def test_an_error_has_its_code_and_line_and_earlier_work_stays(workspace):
    reply = run(workspace, '\nawait sh("touch a");\nawait codemode.read({path: "gone"});')

    assert reply["is_error"]
    assert "codemode.read: /workspace/gone does not exist." in reply["text"]
    assert "[source]:3" in reply["text"]
    assert "ENOENT" in reply["text"]
    assert workspace.paths() == ["a"]


def test_a_program_never_takes_part_of_a_file_for_the_whole(workspace):
    workspace.write("medium", b"x\n" * 30_000)
    workspace.write("large", b"line\n" * 200_000)
    code = """const read = (path, limit) => codemode.read({path, limit});
        return [(await read("medium")).content.length, (await read("large", 2)).next,
                await read("large").catch((error) => error.code)];"""

    assert run(workspace, code)["data"]["value"] == [60_000, {"offset": 3}, "EFBIG"]


@pytest.mark.parametrize(
    "code",
    [
        'return (await import("node:fs")).readFileSync("a")',
        'await fetch("http://example.test/")',
        'await import("./a.js")',
        'await import("ws:git")',
        'await codemode.code({code: "1"})',
    ],
)
def test_it_reaches_nothing_but_the_tools(server, code):
    workspace = server.workspace(egress={"default": "none"})
    workspace.write("a.js", b"export default 1")
    reply = run(workspace, code)

    assert (reply["is_error"], reply["data"]["error"]) == (True, None)
    assert {e["action"] for e in workspace.events(execution=reply["data"]["id"])} == {
        "exec.start",
        "exec.finish",
    }


def test_calls_have_the_tokens_scopes(server, workspace):
    code = 'return await codemode.write({path: "a", content: ""}).catch((error) => error.code)'

    assert run(workspace.using(server.client_with("exec")), code)["data"]["value"] == "EACCES"
    assert refusal(ask(server.workspace(backends=[]), "code", code="1")) == (400, "EINVAL")


@pytest.mark.django_db
def test_a_revoked_token_makes_no_further_call():
    """In process, since on a server the revocation also ends the execution, which may be first."""
    world = World()
    token, secret = tokens.create(world.actor, "brief", ["exec"])
    caller = {"actor": tokens.authenticate(secret, "").as_json(), "origin": ""}
    execution = Execution(workspace=world.workspace, name="parent")
    invocation = SimpleNamespace(execution=execution, code_mode=caller)
    call = CodeMode(invocation, 1 << 20)._call

    assert call("ls")["results"] == []
    tokens.revoke(world.actor, token.pk)
    with pytest.raises(DeskhandError, match="revoked"):
        call("ls")
    denied = Event.objects.get(action="tool.call")
    assert (denied.outcome, denied.details["code"]) == ("denied", "EAUTH")


@pytest.mark.django_db
def test_a_file_tool_starts_the_container_in_its_parents_slot(settings, monkeypatch):
    settings.MAX_RUNNING, world = 1, World()
    parent = world.workspace.executions.create(
        name="parent", may_write=True, active_in=world.workspace.id
    )
    caller = {"actor": world.actor.as_json(), "origin": ""}
    mode = CodeMode(SimpleNamespace(execution=parent, code_mode=caller), 1 << 20)
    failure = Result.failure(DeskhandError("EUNAVAILABLE", "It was admitted."))
    monkeypatch.setattr(
        tasks, "enqueue", lambda pk: lifecycle.finish(lifecycle.load(pk), Status.QUEUED, failure)
    )
    checks = iter(range(5))  # A call that spins runs out of them.
    monkeypatch.setattr(mode, "_require_running", lambda: next(checks))

    with pytest.raises(DeskhandError, match="admitted"):
        mode._call("read", {"path": "/etc/hostname"})


def test_children_end_before_their_parent_does(workspace):
    with ThreadPoolExecutor() as pool:
        pool.submit(run, workspace, 'await Promise.all([sh("sleep 99"), sh("sleep 99")])')
        eventually(lambda: len(executions(workspace)) == 3)
        checked(workspace.post(f"/executions/{executions(workspace)[0]['id']}/kill"))

        assert [one["status"] for one in executions(workspace)] == ["cancelled"] * 3


def test_parents_that_fill_every_place_finish_and_a_lost_one_names_its_work():
    # Each waits for the other, so both places are taken before any child starts.
    code = """await codemode.write({path: "NAME", content: ""});
        while ((await codemode.ls()).results.length < 2);
        return (await Promise.all([1, 2, 3].map((n) => sh(`echo ${n}`)))).map((r) => +r.stdout);"""
    with Server(max_running_total=2) as server, ThreadPoolExecutor() as pool:
        workspace = server.workspace()
        replies = pool.map(lambda name: run(workspace, code.replace("NAME", name)), "ab")
        assert [reply["data"]["value"] for reply in replies] == [[1, 2, 3]] * 2

        running = pool.submit(run, workspace, 'await sh("touch c"); await sh("sleep 99")')
        eventually(lambda: executions(workspace)[-1]["source"] == "sleep 99")
        server.kill("deskhand-worker")
        lost = running.result()["data"]

    assert (lost["status"], lost["revisions"]) == ("lost", [3])
