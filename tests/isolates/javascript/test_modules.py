import json

import pytest

from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import message, refusal


def run(workspace, source, **fields):
    return workspace.exec(source, backend="javascript", **fields)


def value(workspace, source, **fields):
    result = run(workspace, source, **fields)
    assert result["status"] == "completed", result
    return result["value"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("export default (input) => input", {"a": [1, "é\ud800", None]}),
        ("const n = await Promise.resolve(2); export default async ({a}) => a[0] + n", 3),
        ("export default {plain: true}", {"plain": True}),
        ("export default () => {}", None),
        ("export default () => { setInterval(() => {}, 9); return false }", False),
        ("\ufeff#!/usr/bin/env node\r\nexport default import.meta.main\r\n", True),
        ("", None),
    ],
)
def test_the_value(workspace, source, expected):
    body = json.dumps(
        {"source": source, "backend": "javascript", "input": {"a": [1, "é\ud800", None]}}
    )
    result = checked(workspace.api.post(f"{workspace.url}/exec", content=body))

    assert (result["status"], result["value"]) == ("completed", expected)


def test_a_large_value_is_left_out_of_lists_and_dropped_with_the_output(workspace):
    name = run(workspace, "export default 'x'.repeat(5000)")["id"]

    assert checked(workspace.get("/executions"))["results"][0]["value"] is None
    assert workspace.execution(name)["value"] == "x" * 5000
    checked(workspace.delete(f"/executions/{name}"))
    assert workspace.execution(name)["value"] is None


def test_input_is_part_of_what_an_id_stands_for(workspace):
    run(workspace, "export default (n) => n", input=1, id="once")
    fields = {"source": "export default (n) => n", "backend": "javascript", "id": "once"}

    assert workspace.post("/exec", input=1, **fields).json()["value"] == 1
    assert refusal(workspace.post("/exec", input=2, **fields)) == (409, "ECONFLICT")


def test_without_a_default_export_timers_run_out(workspace):
    result = run(workspace, "setTimeout(() => { console.log('late'); process.exitCode = 4 }, 20)")

    assert (result["stdout"], result["exit_code"]) == ("late\n", 4)


def test_nothing_changes_after_the_result(workspace):
    source = """import fs from "node:fs";
        export default () => { setTimeout(() => fs.writeFileSync("late", ""), 500); return 1 }"""
    later = "await new Promise((done) => setTimeout(done, 700)); export default 2"

    assert (value(workspace, source), value(workspace, later)) == (1, 2)
    assert workspace.show()["revision"] == 0


def test_imports_are_relative_to_cwd_and_then_to_their_file(workspace):
    files = {
        "app/lib/a b#.js": b'export {default} from "../../top.mjs";'
        b"export const url = import.meta.url",
        "top.mjs": b'\xef\xbb\xbfexport default "top"\r\n',
        "app/data.json": '{"é": 1}'.encode("utf-16"),
    }
    for path, content in files.items():
        workspace.write(path, content)
    source = """
        import top, {url} from "./lib/a b%23.js";
        import typed from "./data.json" with {type: "json"};
        import plain from "/workspace/app/data.json";
        import {writeFile} from "node:fs/promises";
        await writeFile("new.js", "export const fresh = true");
        export default [top, url, typed, plain, (await import("./new.js")).fresh];
    """
    url = "file:///workspace/app/lib/a%20b%23.js"

    assert value(workspace, source, cwd="app") == ["top", url, {"é": 1}, {"é": 1}, True]


def test_pure_built_ins_work(workspace):
    source = """
        import path from "node:path"; import {Buffer} from "node:buffer"; import zlib from "zlib";
        import {createHash} from "node:crypto"; import {promises} from "node:fs";
        import other from "fs/promises";
        export default [
          path.resolve("../a"), Buffer.from("é").toString("hex"), promises === other,
          createHash("md5").update("").digest("hex").slice(0, 4),
          "" + zlib.gunzipSync(zlib.gzipSync("z")),
        ];
    """

    assert value(workspace, source) == ["/a", "c3a9", True, "d41d", "z"]


def test_a_warning_is_printed_and_leads_to_nothing_of_the_host(workspace):
    source = """
        import {deprecate} from "node:util"; import {EventEmitter} from "node:events";
        const seen = new Set(), emit = EventEmitter.prototype.emit;
        EventEmitter.prototype.emit = function (...all) {
          seen.add(this.execPath ?? this.getBuiltinModule);
          return emit.apply(this, all);
        };
        deprecate(() => {}, "old")();
        await new Promise((done) => setTimeout(done, 20));
        export default [...seen].filter(Boolean).length;
    """
    result = run(workspace, source)

    assert (result["value"], result["stderr"]) == (0, "Warning: old\n")


@pytest.mark.parametrize(
    ("source", "exit_code", "said"),
    [
        ("await new Promise(() => {})", 13, "nothing can settle"),
        ("export default () => new Promise(() => {})", 13, "nothing can settle"),
        ('import fs from "fs/promises"; export default () => void fs.rm("no")', 1, "ENOENT"),
        ('const fs = require("fs")', 1, "ES module"),
        ('process.exit("a")', 1, "TypeError"),
        ('import "./latin.js"', 1, "not UTF-8"),
    ],
)
def test_mistakes_are_not_passed_over(workspace, source, exit_code, said):
    workspace.write("latin.js", b'export default "caf\xe9"')
    result = run(workspace, source, timeout_ms=20_000)

    assert (result["exit_code"], said in result["stderr"]) == (exit_code, True), result


def test_no_file_shadows_a_built_in_or_a_trusted_module(workspace):
    for path in ("node:fs", "fs", "ws:sample", "node_modules/fs/index.js"):
        workspace.write(path, b"throw 'shadowed'")
    source = """import a from "node:fs"; import b from "fs"; import {echo} from "ws:sample";
        export default [a === b, typeof a.readFile, typeof echo]"""

    assert value(workspace, source) == [True, "function", "function"]


@pytest.mark.parametrize("form", ['import {x} from "%s"', 'await import("%s")'])
@pytest.mark.parametrize(
    ("specifier", "said"),
    [
        ("lodash", "Cannot find module 'lodash'"),
        ("./missing.js", "/workspace/missing.js"),
        ("./a.ts", "only ES modules and JSON"),
        ("node:child_process", "container"),
        ("worker_threads", "container"),
        ("node:module", "container"),
        ("ws:none", "ws:sample"),
        ("npm:lodash", "from the workspace"),
        ("data:text/javascript,export const x = 1", "from the workspace"),
        ("deskhand:/link.js", "from the workspace"),
    ],
)
def test_other_imports_fail_clearly(workspace, form, specifier, said):
    result = run(workspace, form % specifier)

    assert (result["exit_code"], said in result["stderr"]) == (1, True), result["stderr"]


@pytest.mark.parametrize(
    ("source", "places"),
    [
        ('import {fail} from "./lib.js";\n\nfail();', ["lib.js:2:9", "[source]:3:1"]),
        ("\nlet a = ;", ["SyntaxError", "[source]:2:9"]),
        ('import fs from "node:fs/promises";\nawait fs.readFile("no");', ["ENOENT", "[source]:2:"]),
        ("\n\nsetTimeout(() => null.x)", ["TypeError", "[source]:3:"]),
        ("\nPromise.reject(new Error('lost'))", ["lost", "[source]:2:"]),
        ("export default () => {\n throw new Error('no') }", ["[source]:2:"]),
    ],
)
def test_a_stack_points_at_the_users_lines_alone(workspace, source, places):
    workspace.write("lib.js", b"export function fail() {\n  throw new Error('boom');\n}")
    result = run(workspace, source)

    assert (result["exit_code"], [p for p in places if p not in result["stderr"]]) == (1, [])
    assert not any(word in result["stderr"] for word in ("deskhand:", "ext:", "data:", ".venv"))


@pytest.mark.parametrize(
    ("source", "code", "named"),
    [
        ("export default 'x'.repeat(1 << 20)", "E2BIG", "ISOLATE_VALUE_BYTES"),
        ("export default 1n", "EINVAL", "not JSON"),
        ("let a = []; for (let n = 0; n < 200; n++) a = [a]; export default a", "EINVAL", "DEPTH"),
        ("for (let n = 0; ; n++) await import(`./small.js?${n}`)", "E2BIG", "ISOLATE_MODULES"),
        ('import "./large.js"', "E2BIG", "ISOLATE_MODULE_BYTES"),
        ('import fs from "fs"; for (;;) fs.existsSync("x")', "E2BIG", "ISOLATE_HOST_CALLS"),
        ('import {echo} from "ws:sample"; echo("x".repeat(1 << 20))', "E2BIG", "VALUE_BYTES"),
    ],
)
def test_limits(workspace, source, code, named):
    workspace.write("small.js", b"")
    workspace.write("large.js", b" " * (3 << 20))
    result = run(workspace, source)

    assert (result["status"], result["error"]["code"], result["value"]) == ("failed", code, None)
    assert named in result["error"]["message"]


def test_input_is_limited_and_only_for_javascript(workspace):
    large = workspace.post("/exec", source="", backend="javascript", input="x" * (1 << 20))

    assert (refusal(large), "VALUE_BYTES" in message(large)) == ((413, "E2BIG"), True)
    assert refusal(workspace.post("/exec", source="", backend="shell", input=1)) == (400, "EINVAL")


def test_a_trusted_module_knows_its_caller_and_shares_the_draft(workspace):
    source = """
        import {echo, sign, meet} from "ws:sample"; import fs from "node:fs";
        fs.writeFileSync("f", "draft");
        await sign("f");
        const echoed = await echo(1, "é".repeat(2e5));
        export default [echoed, (await Promise.all([meet(), meet()])).sort()];
    """
    echoed = {"workspace": workspace.name, "may_write": True, "got": [1, "é" * 200_000]}

    assert (value(workspace, source), workspace.read("f")) == ([echoed, [0, 1]], b"draft signed")
    assert [event["target"] for event in workspace.events(action="module.call")] == [
        f"ws:sample.{name}" for name in ("sign", "echo", "meet", "meet")
    ]


def test_a_trusted_modules_errors_show_nothing_of_the_host(workspace):
    source = """
        import {refuse, crash, sign} from "ws:sample";
        const said = (error) => `${error.code} ${error.message}`;
        const calls = [refuse(), crash(), sign("/etc/hostname")];
        export default await Promise.all(calls.map((call) => call.catch(said)));
    """

    assert value(workspace, source) == [
        "EINVAL ws:sample.refuse: Not like that.",
        "EIO ws:sample.crash: It failed; see the server's log.",
        "EACCES ws:sample.sign: /etc/hostname is outside /workspace.",
    ]


def test_a_trusted_call_that_outlasts_its_execution_changes_nothing(workspace, tmp_path):
    report = tmp_path / "report"
    source = f'import {{outstay}} from "ws:sample"; await outstay("{report}")'
    result = run(workspace, source, timeout_ms=500)

    assert eventually(lambda: report.exists() and report.read_text()) == "EEXPIRED"
    assert (result["status"], workspace.show()["revision"]) == (
        "timed_out",
        result["revision"] or 0,
    )
