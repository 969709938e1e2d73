import asyncio
import io
import json
import os
import tarfile
from pathlib import Path

import httpx
import pytest

from deskhand.errors import NotFound
from tests.adapters.models import agents_model
from tests.harness.server import Workspace

pytestmark = pytest.mark.container


@pytest.fixture(scope="module")
def sdk():
    import agents.sandbox.capabilities
    import agents.sandbox.entries
    import agents.sandbox.errors

    return agents


@pytest.fixture(scope="module")
def adapter():
    from deskhand.adapters import openai_agents

    return openai_agents


@pytest.fixture
def run(sdk, adapter):
    """Each run has a client and an event loop of its own."""

    def run(agent, given="Work.", http=None, **sandbox):
        client = adapter.DeskhandSandboxClient(http=http)
        config = sdk.RunConfig(sandbox=sdk.sandbox.SandboxRunConfig(client=client, **sandbox))
        return asyncio.run(sdk.Runner.run(agent, given, run_config=config, max_turns=20))

    return run


@pytest.fixture
def session(adapter, workspace):
    """Runs a coroutine function with a started session."""

    def within(work, manifest=None):
        async def whole():
            client = adapter.DeskhandSandboxClient(workspace.name)
            async with await client.create(manifest=manifest) as started:
                return await work(started)

        return asyncio.run(whole())

    return within


def outputs(result):
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


def saved(result):
    return result.to_state().to_json()["sandbox"]["session_state"]


def command(source, **more):
    return "exec_command", {"cmd": source, **more}


def test_a_task_is_resumed_in_the_same_workspace(sdk, run, server):
    async def is_last(context, arguments, call_id):
        return "python3" in arguments["cmd"]

    def agent(*steps, **options):
        shell = sdk.sandbox.capabilities.Shell(
            configure_tools=lambda tools: setattr(tools.exec_command, "needs_approval", is_last)
        )
        return sdk.sandbox.SandboxAgent(
            name="Coder",
            model=agents_model(*steps, **options),
            capabilities=[sdk.sandbox.capabilities.Filesystem(), shell],
            default_manifest=sdk.sandbox.Manifest(
                entries={"n.txt": sdk.sandbox.entries.File(content=b"1\n")}
            ),
        )

    paused = run(
        agent(
            ("apply_patch", "*** Add File: sum.py\n+print(sum(map(int, open('n.txt'))))"),
            command("echo 2 >> n.txt"),
            command("python3 sum.py | tee total"),
        )
    )
    text = paused.to_state().to_string()
    assert os.environ["DESKHAND_TOKEN"] not in text
    assert server.url not in text
    workspace = Workspace(server.api, saved(paused)["workspace"], "")
    assert workspace.get("/container").json()["state"] == "stopped"
    workspace.write("n.txt", workspace.read("n.txt") + b"39\n")  # A person's work meanwhile.

    later = agent("It is 42.", first_id=10)
    state = asyncio.run(sdk.RunState.from_string(later, text))
    state.approve(*state.get_interruptions())
    done = run(later, state)

    assert done.final_output == "It is 42."
    assert outputs(done)[-1].endswith("Output:\n42\n")
    assert workspace.read("total") == b"42\n"
    assert workspace.show()["id"] == saved(done)["workspace_id"]
    assert workspace.show()["expires_at"]
    assert not list(Path(os.environ["XDG_STATE_HOME"]).rglob(f"{saved(done)['session_id']}*"))


def test_a_snapshot_never_replaces_a_workspace_that_exists(sdk, adapter, run, workspace, tmp_path):
    def agent(*steps):
        return sdk.sandbox.SandboxAgent(name="A", model=agents_model(*steps, "Done."))

    config = {
        "options": adapter.DeskhandSandboxClientOptions(workspace.name),
        "snapshot": sdk.sandbox.LocalSnapshot(id="s", base_path=tmp_path),
    }
    first = run(agent(command("echo old > f")), **config)
    workspace.write("f", b"new")
    state = adapter.DeskhandSandboxClient().deserialize_session_state(saved(first))
    run(agent(), session_state=state)
    workspace.write("f", b"newer")
    run(agent(), **config)
    assert (tmp_path / "s.tar").exists()
    assert workspace.read("f") == b"newer"
    assert workspace.show()["expires_at"] is None


def test_a_deleted_workspace_comes_back_only_from_a_snapshot(sdk, adapter, run, server):
    def agent(source):
        model = agents_model(command(source), "Done.")
        return sdk.sandbox.SandboxAgent(name="A", model=model, default_manifest=manifest)

    def resumed(result, source):
        state = adapter.DeskhandSandboxClient().deserialize_session_state(saved(result))
        return run(agent(source), session_state=state)

    manifest = sdk.sandbox.Manifest(
        entries={"key": sdk.sandbox.entries.File(content=b"fresh ", ephemeral=True)}
    )
    options = adapter.DeskhandSandboxClientOptions(delete_workspace=True, backends=["shell"])
    first = run(agent("echo kept > f; ln -s f l; ln -s /bin/sh sh; echo x > key"), options=options)
    assert server.api.get(f"/workspaces/{saved(first)['workspace']}").status_code == 404
    assert outputs(resumed(first, "cat key l; readlink sh"))[0].endswith("fresh kept\n/bin/sh\n")

    unsaved = run(agent("true"), options=options, snapshot=sdk.sandbox.snapshot.NoopSnapshotSpec())
    with pytest.raises(NotFound):
        resumed(unsaved, "true")


def test_delete_spares_another_workspace_of_the_same_name(adapter, workspace, server):
    client = adapter.DeskhandSandboxClient(workspace.name)
    options = adapter.DeskhandSandboxClientOptions(delete_workspace=True)
    session = asyncio.run(client.create(options=options))
    workspace.delete()
    server.api.post("/workspaces", json={"name": workspace.name})
    asyncio.run(client.delete(session))
    assert workspace.get().status_code == 200


def test_patches_keep_bytes_and_lose_no_change(sdk, adapter, run, workspace):
    for name in ("raced", "moved", "taken"):
        workspace.write(name, f"a\n{name}\n")
    workspace.write("dos", b"\xef\xbb\xbfz\r\na\r\nend")
    workspace.write("legacy", b"a\ncaf\xe9\n")

    async def race(request):
        if request.method in ("PUT", "DELETE") and request.url.path.endswith(("raced", "moved")):
            workspace.write(request.url.path.rpartition("/")[2], b"theirs")

    change = "@@\n-a\n+b"
    model = agents_model(
        ("apply_patch", f"*** Update File: dos\n*** Move to: new/dos\n{change}"),
        ("apply_patch", f"*** Update File: raced\n{change}"),
        ("apply_patch", f"*** Update File: moved\n*** Move to: away\n{change}"),
        ("apply_patch", "*** Add File: taken\n+mine"),
        ("apply_patch", "*** Delete File: away"),
        ("apply_patch", f"*** Update File: legacy\n{change}"),
        "Done.",
    )
    http = httpx.AsyncClient(event_hooks={"request": [race]}, headers={"Connection": "close"})
    options = adapter.DeskhandSandboxClientOptions(workspace.name)
    told = outputs(run(sdk.sandbox.SandboxAgent(name="A", model=model), http=http, options=options))

    assert workspace.read("new/dos") == b"\xef\xbb\xbfz\r\nb\r\nend"
    assert workspace.read("raced") == workspace.read("moved") == b"theirs"
    assert all("changed while it was being edited" in text for text in told[1:3]), told
    assert "already exists" in told[3]
    assert ("decode" in told[5], workspace.read("legacy")) == (True, b"a\ncaf\xe9\n")
    assert sorted(workspace.paths(type="file")) == ["legacy", "moved", "new/dos", "raced", "taken"]
    assert workspace.get("/executions").json()["results"] == []


def test_a_long_command_is_polled_interrupted_or_ended_with_the_session(session, workspace):
    async def work(session):
        update = await session.pty_exec_start("echo begun; sleep 50", tty=True, yield_time_s=0)
        id, seen = update.process_id, update.output
        assert b"no terminal" in seen
        while b"begun" not in seen:
            seen += (await session.pty_write_stdin(session_id=id, chars="y\n")).output
        ended = await session.pty_write_stdin(session_id=id, chars="\x03")
        assert (ended.process_id, ended.exit_code) == (None, 130)
        flood = await session.pty_exec_start("seq 300000", yield_time_s=30)
        assert b"left out here" in flood.output
        assert flood.output.endswith(b"\n300000\n")
        await session.pty_exec_start("sleep 51", yield_time_s=0)

    session(work)
    statuses = [one["status"] for one in workspace.get("/executions").json()["results"]]
    assert statuses == ["cancelled", "completed", "cancelled"]


def test_commands_and_granted_paths(sdk, session):
    manifest = sdk.sandbox.Manifest(
        root="/workspace/app",
        environment={"value": {"WHO": "me"}},
        extra_path_grants=[sdk.sandbox.SandboxPathGrant(path="/tmp")],
    )

    async def work(session):
        assert (await session.exec("echo $WHO $PWD")).stdout == b"me /workspace/app\n"
        assert (await session.exec("echo", "$(a); b'", shell=False)).stdout == b"$(a); b'\n"
        await session.write(Path("/tmp/d/f"), io.BytesIO(data := os.urandom(1_500_000)))
        assert (await session.exec("cat /tmp/d/f")).stdout == data
        assert await session.read_bounded(Path("/tmp/d/f"), max_bytes=5) == data[:5]
        with pytest.raises(sdk.sandbox.errors.ExecTimeoutError):
            await session.exec("sleep 30", timeout=0.1)
        with pytest.raises(sdk.sandbox.errors.InvalidManifestPathError):
            await session.read(Path("/etc/hostname"))

    session(work, manifest)


def test_files_and_manifests_need_no_command(sdk, session, workspace):
    entries, errors = sdk.sandbox.entries, sdk.sandbox.errors
    manifest = sdk.sandbox.Manifest(
        entries={"d": entries.Dir(children={"f": entries.File(content=b"text")})}
    )

    async def work(session):
        await session.mv("d/f", "d/g")
        (listed,) = await session.ls("d")
        assert (listed.path, listed.size, str(listed.permissions)) == (
            "/workspace/d/g",
            4,
            "-rwxr-xr-x",
        )
        assert (await session.read(Path("d/g"))).read() == b"text"
        workspace.write("d/g", b"theirs")
        await session.write(Path("d/g"), io.BytesIO(b"mine"))  # No edit, so it is unconditional.
        for refused in (session.rm("d"), session.mkdir("x/y"), session.mv("d/g", "d")):
            with pytest.raises(errors.ExecNonZeroError):
                await refused
        with pytest.raises(errors.WorkspaceReadNotFoundError):
            await session.read(Path("d/f"))
        archive = await session.persist_workspace()
        with tarfile.open(fileobj=archive) as tar:
            assert tar.getnames() == ["d", "d/g"]
        archive.seek(0)
        for _ in range(2):
            await session.rm("d", recursive=True)
        await session.hydrate_workspace(archive)

    session(work, manifest)
    assert workspace.read("d/g") == b"mine"
    assert workspace.get("/executions").json()["results"] == []


def test_what_is_unsupported_is_refused(sdk, session):
    errors, entries = sdk.sandbox.errors, sdk.sandbox.entries

    async def work(session):
        with pytest.raises(errors.ConfigurationError, match="no users"):
            await session.exec("id", user="guest")
        with pytest.raises(errors.ExposedPortUnavailableError):
            await session.resolve_exposed_port(8080)

    session(work)
    mount = entries.S3Mount(
        bucket="b", mount_strategy=entries.DockerVolumeMountStrategy(driver="rclone")
    )
    for fields, word in [
        ({"users": [{"name": "guest"}]}, "no users"),
        ({"root": "/workspace/../app"}, "root must be"),
        ({"entries": {"data": mount}}, "cannot mount"),
    ]:
        with pytest.raises(errors.ConfigurationError, match=word):
            session(work, sdk.sandbox.Manifest(**fields))


def test_options_survive_json(adapter):
    options = adapter.DeskhandSandboxClientOptions("w", egress={"default": "none"})
    assert type(options).parse(json.loads(options.model_dump_json())) == options
