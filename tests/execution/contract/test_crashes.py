import io
import signal
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import django
import psutil
import pytest

from tests.archives import describe_tar
from tests.harness.server import checked, has_ended
from tests.harness.waiting import eventually
from tests.reliability.load import check_installation
from tests.replies import server_sent_events

pytestmark = pytest.mark.container


def container_killer(workspace):
    """Finds this workspace's container by a job with a name of its own."""
    mark = f"sleep 9{int(workspace.id[:8], 16)}"
    workspace.sh(f"{mark} &")
    (job,) = eventually(
        lambda: [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == mark.split()]
    )
    agent = job.parent()
    assert agent.name() == "deskhand-agent"
    return lambda: agent.send_signal(signal.SIGKILL)


def restart_after_kill(server):
    server.kill()
    left = {
        path
        for pattern in ("*-*", "spares/*")
        for path in server.data.glob(f"containers/{pattern}")
    }
    server.start()
    mounts = Path("/proc/mounts").read_text()
    assert [path for path in left if path.exists() or str(path) in mounts] == []


@pytest.mark.thorough
def test_a_real_project_survives_sigkill_of_everything(server, workspace):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(Path(django.__file__).parent, "django")
    checked(workspace.upload(packed.getvalue()))
    workspace.sh("""set -e
        python3 -B -c 'import django; open("python.txt", "w").write(django.__version__)'
        node -e 'require("fs").writeFileSync("node.txt", String(6 * 7))'
        git init -q && git add -A
        git -c gc.auto=0 commit -qm first  # Or a job would go on changing .git.""")
    before = describe_tar(workspace.get("/archive").content)
    restart_after_kill(server)

    after = describe_tar(workspace.get("/archive").content)
    assert [name for name in before | after if before.get(name) != after.get(name)] == []
    sent = describe_tar(packed.getvalue())
    assert {name: before[name][:3] for name in sent} == {name: sent[name][:3] for name in sent}
    assert (workspace.read("python.txt").decode(), workspace.read("node.txt")) == (
        django.__version__,
        b"42",
    )
    assert (
        workspace.sh("git fsck --no-progress && git status --porcelain && git log --format=%s")
        == "first\n"
    )
    check_installation(server)


@pytest.mark.parametrize("commit", ["always", "on_success"])
@pytest.mark.thorough("docker", "copy")
def test_a_command_whose_files_stop_being_served_is_lost(server, workspace, commit):
    workspace.sh("true")
    if checked(workspace.get("/container"))["files"] != "fuse":
        pytest.skip("Copy mode has no such server.")
    source = "echo x >f; echo ${n:=1}; while cat $n 2>&1 | grep -q such; do let n++; done"
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(workspace.exec, source, id="doomed", commit=commit)
        eventually(lambda: workspace.get("/executions/doomed").json().get("stdout"))
        children = server.computerd_of(workspace).children()
        next(one for one in children if one.name() == "deskhand-fuse").kill()

        assert waiting.result()["status"] == "lost"
    assert (workspace.sh("ls"), workspace.show()["revision"]) == ("", 0)


def test_a_write_by_api_is_there_after_the_container_is_killed(workspace):
    kill = container_killer(workspace)
    workspace.write("f", b"new")
    kill()

    assert workspace.sh("cat f") == "new"


@pytest.mark.parametrize("victim", ["container", "deskhand-computerd", "deskhand-worker"])
def test_a_death_during_a_command_tells_its_clients_and_keeps_nothing(server, workspace, victim):
    kill = container_killer(workspace) if victim == "container" else lambda: server.kill(victim)
    source = "echo x >>f; echo started; sleep 999"
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(workspace.exec, source, id="doomed")
        eventually(lambda: workspace.get("/executions/doomed").json().get("stdout"))
        with workspace.api.stream("GET", f"{workspace.url}/executions/doomed/events") as stream:
            kill()
            last = list(server_sent_events(stream))[-1]

        assert waiting.result()["status"] == last["data"]["status"] == "lost"
    assert workspace.exec(source, id="doomed")["status"] == "lost"
    assert workspace.sh("ls; pgrep -fx 'sleep 999' || true") == ""
    assert workspace.show()["revision"] == 0


@pytest.mark.thorough("copy")
def test_sigterm_cancels_commands_and_commits_them(server, workspace):
    name = workspace.begin("echo x >f; echo started; sleep 999")
    processes = server.processes()
    with workspace.api.stream("GET", f"{workspace.url}/executions/{name}/events") as stream:
        server.stop()
        last = list(server_sent_events(stream))[-1]
    assert eventually(lambda: all(map(has_ended, processes)))
    assert str(server.data) not in Path("/proc/mounts").read_text()
    server.start()

    assert (last["data"]["status"], workspace.read("f")) == ("cancelled", b"x\n")


@pytest.mark.parametrize("moment", ["capture", "commit"])
@pytest.mark.thorough
def test_44000_files_are_kept_all_or_none(server, workspace, moment):
    script = """
import os
os.mkdir("many")
for n in range(44_000):
    with open(f"many/{n}", "wb") as file: file.write(os.urandom(300))
"""
    name = workspace.exec('python3 -c "$S"', env={"S": script}, wait=False)["id"]
    eventually(lambda: workspace.show()["stored_bytes"] > 1 << 20)
    if moment == "commit":  # With the worker frozen, the revision lands and the status does not.
        server.processes("deskhand-worker")[0].suspend()
        eventually(lambda: workspace.show()["revision"])
    restart_after_kill(server)
    result, shown = workspace.execution(name), workspace.show()

    outcome = (result["status"], result["committed"], shown["entries"])
    assert outcome in [("completed", True, 44_001), *[("lost", False, 0)] * (moment == "capture")]
    assert len(workspace.events(action="exec.commit")) == shown["revision"]
    assert result["committed"] or shown["stored_bytes"] < 1 << 20
    assert server.run("fsck", workspace.name).returncode == 0


@pytest.mark.thorough("docker", "copy")
def test_a_kill_during_a_move_leaves_one_whole_tree(server, workspace):
    workspace.sh("mkdir big; touch big/{1..3000}")
    checked(workspace.delete("/container"))
    workspace.begin("mv big new; echo moved")
    restart_after_kill(server)

    names = workspace.paths()
    assert (len(names), len({name.split("/")[0] for name in names})) == (3001, 1)
