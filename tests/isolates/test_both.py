"""What the shell and JavaScript have in common. Each test has one source for each."""

import base64
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.server import checked, has_ended
from tests.harness.waiting import eventually
from tests.replies import message, refusal, server_sent_events

MIB = 1 << 20
FS = 'import fs from "node:fs";\n'


class Isolate:
    def __init__(self, workspace, backend):
        self.workspace, self.backend = workspace, backend

    def source(self, shell, javascript):
        return shell if self.backend == "shell" else FS + javascript

    def exec(self, shell, javascript, **fields):
        return self.workspace.exec(self.source(shell, javascript), backend=self.backend, **fields)

    def output(self, shell, javascript, **fields):
        return self.workspace.sh(self.source(shell, javascript), backend=self.backend, **fields)

    def begin_endless(self):
        """It has written `f` by the time that this returns."""
        source = self.source(
            "echo x >f; echo started; sleep 999 & wait",
            'fs.writeFileSync("f", "x\\n"); console.log("started"); setInterval(() => {}, 1e6)',
        )
        return self.workspace.begin(source, backend=self.backend)


@pytest.fixture(params=["shell", "javascript"])
def backend(request):
    return request.param


@pytest.fixture
def isolate(workspace, backend):
    return Isolate(workspace, backend)


def ending(result):
    return result["status"], result["exit_code"], (result["error"] or {}).get("code")


def test_the_reply_and_its_events(isolate, workspace):
    result = isolate.exec(
        "echo out; echo err >&2; echo x >f; exit 3",
        'console.log("out"); console.error("err"); fs.writeFileSync("f", "x"); process.exit(3)',
        id="first",
    )

    assert result == workspace.execution("first")
    assert result == result | {
        "backend": isolate.backend,
        "backend_reason": None,
        "status": "failed",
        "exit_code": 3,
        "stdout": "out\n",
        "stderr": "err\n",
        "truncated": False,
        "value": None,
        "revision": 1,
        "changes": {"added": 1, "modified": 0, "deleted": 0},
        "error": None,
    }
    assert [(e["action"], e["revision"]) for e in workspace.events(execution="first")][:3] == [
        ("exec.start", None),
        ("exec.commit", 1),
        ("exec.finish", 1),
    ]


def test_the_other_name(workspace, backend):
    assert workspace.exec("", backend=f"worker-{backend}")["backend"] == backend


def test_env_cwd_and_stdin(server, backend):
    isolate = Isolate(server.workspace(env={"A": "workspace", "B": "workspace"}), backend)
    isolate.workspace.write("sub dir/f", b"")
    hostile = "$(exit 1) ' \"\né"
    output = isolate.output(
        'echo "$A $B"; pwd; cat',
        "console.log(process.env.A, process.env.B); console.log(process.cwd());"
        "process.stdin.pipe(process.stdout)",
        env={"B": hostile},
        cwd="sub dir",
        stdin="in",
    )

    assert output == f"workspace {hostile}\n/workspace/sub dir\nin"
    assert ending(isolate.exec("", "", cwd="none")) == ("failed", None, "ENOENT")
    assert ending(isolate.exec("", "", cwd="sub dir/f")) == ("failed", None, "ENOTDIR")


def test_without_stdin_reading_it_returns_at_once(isolate):
    source = 'for await (const _ of process.stdin); console.log("done")'

    assert isolate.output("cat; echo done", source) == "done\n"


def test_bytes_are_exact_in_base64_and_replaced_in_text(isolate, workspace):
    data = os.urandom(300_000) + "\U0010ff80é日本".encode() + b"a\342"
    encoded = base64.b64encode(data).decode()
    output = isolate.output(
        "cat | cat > f; cat < f | cat",
        'fs.writeFileSync("f", fs.readFileSync(0)); process.stdout.write(fs.readFileSync("f"))',
        stdin=encoded,
        encoding="base64",
    )

    assert (output, workspace.read("f")) == (encoded, data)
    assert (
        isolate.output(r"printf 'a\342'", "process.stdout.write(Buffer.of(97, 226))") == "a\ufffd"
    )


def test_links_are_stored_as_written_and_the_api_follows_them(isolate, workspace):
    isolate.output(
        "echo old > t; ln -s t l; mkdir d; echo x > d/t; ln -s t d/l;"
        "mkdir -p n/.bin; ln -s ../x n/.bin/x",
        'fs.writeFileSync("t", "old"); fs.symlinkSync("t", "l"); fs.mkdirSync("d");'
        'fs.writeFileSync("d/t", "x\\n"); fs.symlinkSync("t", "d/l");'
        'fs.mkdirSync("n/.bin", {recursive: true}); fs.symlinkSync("../x", "n/.bin/x")',
    )
    workspace.write("l", b"new")
    targets = [checked(workspace.get("/fs/stat", path=p))["target"] for p in ("l", "n/.bin/x")]

    assert (workspace.read("t"), workspace.read("d/l"), targets) == (b"new", b"x\n", ["t", "../x"])


def test_twenty_at_once_all_land(isolate, workspace):
    def write(n):
        return isolate.output(f"printf {n} > f{n}", f'fs.writeFileSync("f{n}", "{n}")')

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(write, range(20)))

    assert [workspace.read(f"f{n}") for n in range(20)] == [b"%d" % n for n in range(20)]


def test_a_timeout_keeps_the_files_and_the_next_one_runs(isolate, workspace):
    result = isolate.exec(
        "echo x >f; sleep 999",
        'fs.writeFileSync("f", "x\\n"); await new Promise((r) => setTimeout(r, 1e6))',
        timeout_ms=1000,
    )

    assert (ending(result), workspace.read("f")) == (("timed_out", 124, None), b"x\n")
    assert isolate.output("echo ok", 'console.log("ok")') == "ok\n"


def test_a_kill_keeps_the_files_and_leaves_no_process(server, isolate, workspace):
    before = set(server.processes())
    name = isolate.begin_endless()
    workspace.write("f", b"by the API")
    result = checked(workspace.post(f"/executions/{name}/kill"))

    assert (ending(result), workspace.read("f")) == (("cancelled", 130, None), b"x\n")
    assert result["conflicts"] == [{"path": "/workspace/f"}]
    assert eventually(lambda: any(map(has_ended, before)))  # The spare that it ran in.


def test_output_arrives_before_the_end(isolate, workspace):
    name = isolate.begin_endless()
    with workspace.api.stream("GET", f"{workspace.url}/executions/{name}/events") as response:
        events = server_sent_events(response)
        assert next(events)["data"] == {"data": "started\n"}
        assert workspace.read("f") is None
        workspace.post(f"/executions/{name}/kill")
        assert next(events)["data"]["status"] == "cancelled"


@pytest.mark.parametrize(
    ("shell", "javascript", "timeout_ms", "expected"),
    [
        ("while :; do :; done", "for (;;);", 1000, ("timed_out", 124, None)),
        (
            "tail -c 2G /dev/zero",
            "const all = []; for (;;) all.push(new Array(1e5).fill(1.5))",
            None,
            ("failed", 137, "ENOMEM"),
        ),
        (
            "jq -n '[range(1e9)]'",
            "const all = []; for (;;) all.push(new Uint8Array(1e7).fill(1))",
            None,
            ("failed", 137, "ENOMEM"),
        ),
    ],
    ids=["loop", "heap", "buffers"],
)
def test_a_runaway_ends_clearly_and_others_go_on(isolate, shell, javascript, timeout_ms, expected):
    bystander = isolate.begin_endless()
    result = isolate.exec(shell, javascript, timeout_ms=timeout_ms)

    assert ending(result) == expected
    assert isolate.output("echo ok", 'console.log("ok")') == "ok\n"
    assert isolate.workspace.execution(bystander)["status"] == "running"
    isolate.workspace.post(f"/executions/{bystander}/kill")


def test_endless_output_is_stopped(isolate, workspace):
    result = isolate.exec("yes", 'for (;;) console.log("y".repeat(1000))')
    listed = checked(workspace.get("/executions"))["results"][0]

    assert (result["status"], len(result["stdout"]), listed["truncated"]) == ("failed", MIB, True)
    assert result["error"]["code"] == {"shell": "ENOTSUP", "javascript": "E2BIG"}[isolate.backend]


@pytest.mark.parametrize(
    ("shell", "javascript", "setting"),
    [
        (
            "touch f{1..4000} 2>/dev/null || true",
            'for (let n = 0; n < 4000; n++) try { fs.writeFileSync("f" + n, "") } catch {}',
            "DESKHAND_ISOLATE_CHANGED_ENTRIES",
        ),
        (
            "while :; do truncate -s 4M f; done",
            'for (;;) fs.writeFileSync("f", Buffer.alloc(1 << 20))',
            "DESKHAND_ISOLATE_WRITTEN_BYTES",
        ),
        (
            "truncate -s 15M a; cp a b; true",
            'for (const f of "ab") try { fs.writeFileSync(f, Buffer.alloc(15 << 20)) } catch {}',
            "DESKHAND_MAX_WORKSPACE_BYTES",
        ),
    ],
    ids=["entries", "bytes", "quota"],
)
@pytest.mark.thorough("shell-entries")
def test_a_limit_cannot_be_ignored(isolate, shell, javascript, setting):
    result = isolate.exec(shell, javascript)

    assert (result["status"], setting in result["error"]["message"]) == ("failed", True)
    assert isolate.workspace.show()["size"] <= 20 * MIB


def test_moves_cannot_build_a_tree_that_is_too_deep(isolate, workspace):
    name = "x" * 255
    result = isolate.exec(
        f"mkdir a; for n in {{1..30}}; do mkdir b; mv a b/{name}; mv b a; done",
        'fs.mkdirSync("a"); for (let n = 0; n < 30; n++) {'
        f'fs.mkdirSync("b"); fs.renameSync("a", "b/{name}"); fs.renameSync("b", "a") }}',
    )

    assert "File name too long" in result["stderr"] or "ENAMETOOLONG" in result["stderr"]
    assert 3800 < max(map(len, workspace.paths())) <= 4096


def test_only_the_last_content_of_a_file_is_stored(isolate, workspace):
    before = workspace.show()["stored_bytes"]
    isolate.output(
        "head -c 100000 /dev/urandom > f; for n in {1..120}; do echo >> f; wc f; done",
        'import {randomBytes} from "crypto";'
        'for (let n = 0; n < 120; n++) fs.writeFileSync("f", randomBytes(100120))',
    )

    assert len(workspace.read("f")) == 100_120
    assert workspace.show()["stored_bytes"] - before < 300_000


def test_without_write_nothing_is_committed(server, workspace, backend):
    reader = Isolate(workspace.using(server.client_with("exec")), backend)
    result = reader.exec(
        "echo x > f; cat f", 'fs.writeFileSync("f", "x"); console.log("" + fs.readFileSync("f"))'
    )

    assert (result["stdout"], result["committed"], result["changes"]["added"]) == ("x\n", False, 1)
    assert workspace.show()["revision"] == 0


def test_a_timeout_over_the_limit_is_refused(workspace, backend):
    refused = workspace.post("/exec", source="", backend=backend, timeout_ms=900_001)

    assert refusal(refused) == (400, "EINVAL")
    assert "DESKHAND_ISOLATE_TIMEOUT_MS" in message(refused)


def test_a_file_of_the_host_cannot_be_read(isolate, workspace, public_folder):
    folder = public_folder
    secret = folder / f"secret-{isolate.backend}.json"
    secret.write_text('"must not be seen"')
    secret.chmod(0o644)
    checked(workspace.post("/fs/symlink", path="link.json", target=str(secret)))
    for path in (secret, f"../..{secret}", "link.json"):
        attempts = [
            (f"cat {path}", f'console.log(fs.readFileSync("{path}", "utf8"))'),
            (f"cat < {path}", f'import it from "{path}" with {{type: "json"}}; console.log(it)'),
            (f"awk 1 {path}", f'console.log(await (await fetch("file://{secret}")).text())'),
            (f"source {path}", f'console.log(Deno.readTextFileSync("{secret}"))'),
            (
                f"""jq -n 'import "{secret.stem}" as $s {{search: "{folder}"}}; $s'""",
                f'console.log(await import("file://{secret}", {{with: {{type: "text"}}}}))',
            ),
        ]
        for result in (isolate.exec(*sources) for sources in attempts):
            assert (result["status"], "must not" in str(result)) == ("failed", False)


def test_the_environment_is_not_the_hosts(isolate):
    shown = isolate.output(
        "env; set; jq -n env; awk 'BEGIN { for (name in ENVIRON) print name }'",
        'import other from "node:process"; console.log(process, other.env, globalThis.Deno)',
        env={"GIVEN": "1"},
    )

    assert "GIVEN" in shown
    assert not any(word in shown for word in ("HOST_SECRET", "DESKHAND", "PYTHON", os.getcwd()))


def test_a_server_on_the_host_is_out_of_reach(isolate):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        url = f"127.0.0.1:{port}"
        attempts = [
            (f"curl -f http://{url}", f'if (!(await fetch("http://{url}")).ok) process.exit(1)'),
            (f"wget http://{url}", f'await import("http://{url}/x.js")'),
            (f"echo > /dev/tcp/127.0.0.1/{port}", f'new WebSocket("ws://{url}")'),
            (f"http {url}", f'import net from "node:net"; net.connect({port})'),
        ]

        assert {isolate.exec(*sources)["status"] for sources in attempts} == {"failed"}
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_nothing_is_left_from_an_earlier_execution(isolate):
    for _ in range(4):  # More than there are spares.
        isolate.output(
            'test -z "$left$(type -t f)$(ls /tmp)" && export left=1 && f() { :; } && touch /tmp/x',
            "if (globalThis.left || [].left || process.env.left || self.localStorage) throw 1;"
            "globalThis.left = Array.prototype.left = process.env.left = 1",
        )

    assert isolate.workspace.paths() == []


def test_deaths_end_in_a_final_status_and_the_next_one_runs(server):
    both = [Isolate(server.workspace(), backend) for backend in ("shell", "javascript")]
    for victim, status in (
        ("isolates.forkserver", "failed"),
        ("deskhand-worker", "lost"),
        ("", "lost"),
    ):
        names = [isolate.begin_endless() for isolate in both]
        processes = server.processes("isolates.forkserver") + server.processes("deno run")
        server.kill(victim)
        if not victim:
            server.start()

        for isolate, name in zip(both, names, strict=True):
            result = isolate.workspace.outcome(name)
            assert (result["status"], result["committed"]) == (status, status == "failed")
            assert isolate.output("rm -f f", 'fs.rmSync("f", {force: true})') == ""
        assert eventually(lambda: all(map(has_ended, processes)))  # noqa: B023


@pytest.mark.stops_server
def test_a_client_that_streams_through_a_stop_gets_the_final_status(server):
    def follow(isolate):
        url = f"{isolate.workspace.url}/executions/{isolate.begin_endless()}/events"
        with isolate.workspace.api.stream("GET", url) as response:
            events = server_sent_events(response)
            following.append(next(events))
            return next(events)["data"]

    following = []
    both = [Isolate(server.workspace(), backend) for backend in ("shell", "javascript")]
    with ThreadPoolExecutor() as pool:
        results = pool.map(follow, both)
        eventually(lambda: len(following) == 2)
        server.stop()

        assert [(r["status"], r["committed"]) for r in results] == [("cancelled", True)] * 2


def test_both_work_for_an_ordinary_user_from_a_wheel(make_plain_server):
    with make_plain_server() as server:
        workspace = server.workspace()
        routed = workspace.exec("echo '[1, 2]' | jq add > sum; python3 -V")
        script = FS + 'export default (n) => n * fs.readFileSync("sum")'

        assert (routed["backend"], ending(routed)) == ("shell", ("failed", 127, "ENOTSUP"))
        assert "but there is none" in routed["backend_reason"]
        assert workspace.exec(script, backend="javascript", input=2)["value"] == 6
        assert {process.uids().real for process in server.processes()} == {65534}
