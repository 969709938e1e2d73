import pytest

from tests.execution.contract.gates import release
from tests.harness.server import checked
from tests.harness.waiting import eventually

pytestmark = pytest.mark.container


def jobs(workspace):
    return checked(workspace.get("/processes"))["results"]


def test_a_job_outlives_its_command_until_it_is_killed(workspace):
    result = workspace.exec("sleep 999 & echo done")
    assert result["stdout"] == "done\n", result
    eventually(lambda: [job["command"] for job in jobs(workspace)] == ["sleep 999"])
    (job,) = jobs(workspace)

    assert job["execution"] == result["id"]
    assert workspace.delete("/processes/1").status_code == 404
    checked(workspace.delete(f"/processes/{job['pid']}"))
    assert jobs(workspace) == []


@pytest.mark.thorough("docker")
def test_what_a_job_writes_becomes_a_revision_of_its_own(workspace):
    script = "(until [ -e go ]; do echo chatter; sleep 0.02; done; echo job >f) &"
    started = workspace.exec(script)
    workspace.write("go", b"")
    (event,) = eventually(lambda: workspace.events(action="container.background"))

    assert (workspace.read("f"), event["revision"]) == (b"job\n", 2)
    assert event["detail"]["jobs_of"] == [started["id"]]


def test_a_stop_commits_a_jobs_last_words(workspace):
    job = "(trap 'echo bye >f; exit' TERM; touch /tmp/up; while :; do sleep 0.02; done) &"
    workspace.sh(f"{job} until [ -e /tmp/up ]; do sleep 0.01; done")
    checked(workspace.delete("/container"))

    assert workspace.read("f") == b"bye\n"


def test_a_write_through_a_mapping_is_not_lost(workspace):
    script = """
import mmap, os, time
view = mmap.mmap(os.open("f", os.O_RDWR), 0); view[:1] = b"1"; time.sleep(0.1)
open("/tmp/mapped", "w")
while not os.path.exists("/tmp/go"): time.sleep(0.02)
view[:1] = b"2"; open("/tmp/written", "w"); time.sleep(999)
"""
    workspace.write("f", b"0")
    workspace.sh(
        'python3 -c "$S" & until [ -e /tmp/mapped ]; do sleep 0.02; done', env={"S": script}
    )
    workspace.sh("touch /tmp/go; until [ -e /tmp/written ]; do sleep 0.02; done")
    checked(workspace.delete("/container"))

    assert workspace.read("f") == b"2"


def test_a_token_without_write_leaves_nothing_behind(server, workspace):
    workspace.write("f", b"original")
    workspace.sh("true")
    reader = workspace.using(server.client_with("exec"))
    job = "(while :; do echo planted >>f; sleep 0.01; done) &"
    daemons = len(server.processes("deskhand-computerd"))
    result = reader.exec(f"cat f; echo new >g; echo x >/tmp/planted; {job}")
    eventually(lambda: len(server.processes("deskhand-computerd")) <= daemons)

    assert (result["stdout"], result["committed"], result["revision"]) == ("original", False, None)
    assert result["changes"]["added"] == 1
    assert workspace.sh("ls . /tmp; cat f") == ".:\nf\n\n/tmp:\noriginal"
    assert (jobs(workspace), workspace.show()["revision"]) == ([], 1)


@pytest.mark.thorough("copy", "docker")
def test_only_an_idle_container_is_stopped(server, make_server):
    with make_server(server.setup, container_idle_seconds=0.5) as hasty:
        workspace = hasty.container_workspace()
        assert workspace.sh("touch /tmp/same; sleep 1.5; ls /tmp") == "same\n"
        workspace.sh("(sleep 3; echo last >f) &")
        eventually(lambda: checked(workspace.get("/container"))["state"] == "stopped")

        assert workspace.read("f") == b"last\n"
        assert workspace.sh("cat f; ls /tmp") == "last\n"


def test_a_commands_mapped_writes_are_committed_beside_a_job(workspace):
    script = """
import mmap, os, time
view = mmap.mmap(os.open("f", os.O_RDWR), 0); view[:1] = b"1"; time.sleep(0.1); print("mapped")
while not os.path.exists("/tmp/go"): time.sleep(0.02)
view[:1] = b"2"
"""
    workspace.write("f", b"0")
    workspace.sh("sleep 999 & echo x >a; ln a b")
    name = workspace.begin('python3 -c "$S"', env={"S": script})
    workspace.sh("true")
    release(workspace, name)
    workspace.write("a", b"linked")

    assert (workspace.read("f"), workspace.read("b")) == (b"2", b"linked")
