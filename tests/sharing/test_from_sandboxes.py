import json
import re
from functools import partial

import httpx
import pytest

from tests.egress.policies import egress_events
from tests.harness.http import DIRECT
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.parts import ROOT
from tests.replies import refusal
from tests.sharing.clients import Artifact, git

PROJECT = "git init -q; echo 1 > f; git add .; git commit -qm first"
BACKENDS = [pytest.param("container", marks=pytest.mark.container), "shell", "javascript"]
SHELLS = BACKENDS[:2]


def run_git(workspace, backend, argv, **fields):
    if backend != "javascript":
        result = workspace.exec(f"git {' '.join(argv)}", backend=backend, **fields)
        return result["exit_code"], result["stderr"]
    source = f'import {{cli}} from "ws:git"; export default await cli({json.dumps(argv)})'
    value = workspace.exec(source, backend=backend, **fields)["value"]
    return value["exitCode"], value["stderr"]


def test_a_module_writes_a_project_and_publishes_it(workspace, tmp_path):
    source = """
        import fs from "node:fs";
        import * as git from "ws:git";
        import * as artifacts from "ws:artifacts";

        fs.mkdirSync("site");
        fs.writeFileSync("site/index.html", "<h1>é</h1>\\n");
        await git.cli({ argv: ["init"], cwd: "site" });
        const status = await git.status({ dir: "site" });
        await git.add({ dir: "site", paths: ["."] });
        const diff = await git.diff({ dir: "site", staged: true });
        const author = { name: "Agent", email: "a@example.test" };
        const { oid } = await git.commit({ dir: "site", message: "First\\n\\nWhy.", author });
        const { remote, token } = await artifacts.create("site", { description: "A site" });
        const pushed = await git.cli({ argv: ["push", remote, "main"], cwd: "site" });
        await git.clone({ url: remote, dir: "again", depth: 1 });
        const failed = await git.commit({ dir: "again", message: "Nothing" }).catch((e) => e.code);
        export default {
            status, diff, oid, remote, token, pushed, failed,
            log: await git.log({ dir: "again" }),
            names: (await artifacts.list()).map((one) => one.name),
            refs: (await artifacts.get("site")).refs,
        };
    """
    result = workspace.exec(source, backend="javascript")
    assert result["status"] == "completed", result
    value = result["value"]
    url = value["remote"].replace("://", f"://x:{value['token']}@")

    assert git(tmp_path, f"git clone -q {url} .; git fsck >&2; git rev-parse HEAD") == value["oid"]
    assert (tmp_path / "index.html").read_text() == "<h1>é</h1>\n"
    assert value["status"] == [{"path": "index.html", "index": "?", "worktree": "?"}]
    assert "+<h1>é</h1>" in value["diff"]
    assert [(c["oid"], c["email"], c["message"], c["parents"]) for c in value["log"]] == [
        (value["oid"], "a@example.test", "First\n\nWhy.\n", [])
    ]
    assert (value["names"], value["refs"]) == (["site"], {"refs/heads/main": value["oid"]})
    assert (value["failed"], result["revision"]) == ("EGIT", 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_its_own_artifacts_are_reached_under_none_and_no_others(server, workspace, backend):
    own, other = Artifact(workspace), Artifact(server.workspace())
    head = workspace.sh(f"{PROJECT}; git rev-parse HEAD", backend="shell").strip()
    inside = other.url.replace(f"127.0.0.1:{server.port}", "artifacts.internal")

    assert run_git(workspace, backend, ["push", "-q", own.remote, "main"]) == (0, "")
    assert run_git(workspace, backend, ["clone", "-q", own.remote, "again"]) == (0, "")
    assert (own.refs, workspace.read("again/f")) == ({"refs/heads/main": head}, b"1\n")
    assert egress_events(workspace) == []
    assert run_git(workspace, backend, ["push", inside, "main"])[0] == 128
    assert (other.refs, egress_events(workspace)[0]["outcome"]) == ({}, "denied")


@pytest.mark.parametrize("backend", BACKENDS)
def test_neither_a_dry_run_nor_a_token_without_write_pushes(server, workspace, backend):
    own = Artifact(workspace)
    workspace.sh(PROJECT, backend="shell")
    argv, weak = ["push", own.remote, "main"], workspace.using(server.client_with("exec"))
    status, said = run_git(workspace, backend, argv, commit="never")

    assert (status, "dry" in said) == (128, True)
    assert run_git(weak, backend, argv)[0] == 128
    assert own.refs == {}
    assert run_git(workspace, backend, argv, commit="on_success")[0] == 0


@pytest.mark.container
def test_a_dry_run_that_goes_around_gits_config_is_stopped_by_the_gateway(server, workspace):
    own = Artifact(workspace)
    url = own.remote.replace(f"127.0.0.1:{server.port}", "artifacts.internal")
    script = f"unset GIT_CONFIG_COUNT; {PROJECT}; git push {url} main"
    result = workspace.exec(script, backend="container", commit="never")

    assert (result["exit_code"], "A dry run" in result["stderr"], own.refs) == (128, True, {})
    disguised = workspace.exec(f"curl -s -d 0000 '{url}/git-receive-pack?x=1'", commit="never")
    assert "A dry run" in disguised["stdout"]
    elsewhere = f"{PROJECT}; git push https://u:hidden@a.test/r.git main"
    assert "A dry run" in workspace.exec(elsewhere, backend="container", commit="never")["stderr"]
    assert "hidden" not in str(workspace.events())


def test_the_same_path_on_another_server_is_not_ours(server, workspace):
    own = Artifact(workspace)
    for host in ("copy.test", f"127.0.0.1:{server.port + 1}"):
        url = own.remote.replace(f"127.0.0.1:{server.port}", host)
        result = workspace.exec(f"{PROJECT}; git push {url} main", backend="shell")
        assert ("policy 'none' denies" in result["stderr"], own.refs) == (True, {})


@pytest.mark.parametrize("backend", SHELLS)
def test_the_manuals_example(workspace, backend):
    script = (ROOT / "docs" / "sharing.md").read_text().split("```")[1].removeprefix("sh\n")
    link = workspace.sh(f"set -e\n{script}", backend=backend).strip()

    assert httpx.get(link, **DIRECT).text == "<h1>Hello</h1>\n"
    assert list(checked(workspace.get("/artifacts/site"))["refs"]) == ["refs/heads/main"]


@pytest.mark.container
def test_a_program_writes_a_file_and_the_same_command_publishes_it(workspace):
    result = workspace.exec("python3 -c 'print(1)' > r; assets publish r")
    (event,) = workspace.events(action="asset.publish")

    assert httpx.get(result["stdout"].strip(), **DIRECT).text == "1\n"
    assert (event["execution"], event["actor"]) == (result["id"], result["actor"])
    assert (event["target"], egress_events(workspace)) == ("/workspace/r", [])


@pytest.mark.container
def test_the_commands_say_the_same_in_the_container_and_the_shell(server):
    script = """
        mkdir d; cd d; : > empty; seq 500000 > large; truncate -s 13M huge; ln -s /etc/hosts out
        for words in empty large 'large 1h --json' huge none . empty/x /etc/hosts 'empty soon' \\
            'empty 8d' '' -h --nope; do
            assets publish $words 2>&1; echo "status $?"
        done | grep -v _at
        artifacts create a --description 'é ü' --json | grep -v _at; artifacts list
        artifacts create a 2>&1; artifacts get ../b 2>&1; artifacts import b http://a.test/r 2>&1
        assets publish out 2>/dev/null; echo "status $?"; rm huge
    """
    seen = []
    for backend in ("container", "shell"):
        workspace = server.workspace()
        said = re.sub(r"[0-9a-f]{32}[\w.-]*", "ID", workspace.sh(script, backend=backend))
        events = [e for e in workspace.events() if e["action"].startswith(("asset", "artifact"))]
        sizes = [one["size"] for one in checked(workspace.get("/assets"))["results"]]
        seen.append(
            (said, [(e["action"], e["target"], e["outcome"]) for e in events], sorted(sizes))
        )

    assert seen[0][0].splitlines() == seen[1][0].splitlines()
    assert seen[0][1:] == seen[1][1:]
    assert (seen[0][2], "DESKHAND_MAX_ASSET_BYTES" in seen[0][0]) == ([0, 3388895, 3388895], True)


@pytest.mark.parametrize("backend", SHELLS)
def test_the_artifacts_command(server, workspace, tmp_path, backend):
    run, sh = (partial(call, backend=backend) for call in (workspace.exec, workspace.sh))
    name, remote = sh(
        f"{PROJECT}; git push -q $(artifacts create site) main; artifacts list"
    ).split()
    assert (name, checked(workspace.get("/artifacts/site/tokens"))["results"]) == ("site", [])

    token = sh("artifacts token site read 1h").strip()
    git(tmp_path, f"git clone -q {remote.replace('://', f'://x:{token}@')} .; test -f f")
    assert sh("artifacts get site --json | jq -r .default_branch") == "main\n"
    assert run("artifacts frobnicate")["exit_code"] == 2
    sh("artifacts delete site")
    assert refusal(workspace.get("/artifacts/site")) == (404, "ENOENT")


@pytest.mark.parametrize("backend", SHELLS)
def test_nothing_is_published_by_a_dry_run_or_without_write(server, workspace, backend):
    Artifact(workspace)
    script = """artifacts create new; artifacts import new http://a.test/r
        artifacts token site write; artifacts delete site; echo > f; assets publish f"""
    dry = workspace.exec(script, backend=backend, commit="never")
    weak = workspace.using(server.client_with("exec")).exec(script, backend=backend)

    assert (dry["stderr"].count("A dry run"), weak["stderr"].count("scope write")) == (5, 5)
    counts = [
        len(checked(workspace.get(r))["results"])
        for r in ("/artifacts", "/artifacts/site/tokens", "/assets")
    ]
    assert (counts, len(workspace.events(outcome="denied"))) == ([1, 1, 0], 10)


def test_git_by_rest_needs_only_write_and_runs_nothing_else(server):
    workspace = server.workspace(backends=[]).using(server.client_with("write"))
    workspace.write("d/f", b"x")
    message = "$(touch pwned); 'é'\n`id`"
    for argv in (["init"], ["git", "add", "f"], ["commit", "-m", message]):
        reply = checked(workspace.post("/git", argv=argv, cwd="d"))
        assert (reply["exit_code"], bool(reply["revision"])) == (0, True)
    log = checked(workspace.post("/git", argv=["log", "--format=%B"], cwd="/workspace/d"))

    assert (log["stdout"], log["revision"]) == (f"{message}\n\n", None)
    assert checked(workspace.post("/git", argv=["status"]))["exit_code"] == 128
    assert checked(workspace.post("/git", argv=["status", "--nope"], cwd="d"))["exit_code"] == 129
    assert refusal(workspace.post("/exec", source="true")) == (403, "EACCES")


def test_ws_git_ends_with_its_execution_and_refuses_bad_arguments(server, workspace):
    source = """import * as git from "ws:git";
        const code = (call) => call.catch((error) => error.code);
        export default await Promise.all([
            git.cli({argv: "status"}), git.log({ref: "--all"}), git.status({dir: "/etc"}),
            git.add(1, 2, 3), git.status({typo: 1}),
        ].map(code));
        for (let n = 0; n < 8; n++) git.cli(["init", "r" + n]).catch(() => {});
    """
    before = len(server.processes("isolates.forkserver"))
    result = workspace.exec(source, backend="javascript")

    assert result["value"] == ["EINVAL", "EINVAL", "EACCES", "EINVAL", "EINVAL"]
    eventually(lambda: len(server.processes("isolates.forkserver")) <= before)
