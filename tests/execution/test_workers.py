"""The path from a request to a worker, whatever the backend."""

import os
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.conf import settings

from computerd.image.cache import ImageCache
from computerd.runtimes.bubblewrap import Bubblewrap
from tests.archives import member
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.parts import ROOT, need
from tests.replies import message, refusal

SETUP = "bubblewrap-fuse"


@pytest.mark.container
def test_a_task_that_redis_loses_is_sent_again_and_runs_once(busy_server):
    workspace = busy_server.container_workspace()
    busy_server.kill("deskhand-worker")
    name = workspace.exec("echo x >>f", wait=False)["id"]
    busy_server.kill("redis-server")

    assert workspace.outcome(name)["status"] == "completed"
    assert workspace.read("f") == b"x\n"


@pytest.mark.container
def test_a_task_that_is_delivered_twice_runs_once(busy_server):
    workspace = busy_server.container_workspace()
    workspace.begin("echo x >>f; echo started; until [ -e /tmp/go ]; do sleep 0.02; done", id="e")
    script = (
        "from execution.models import Execution; from execution import runner;"
        "runner.run(Execution.objects.get(name='e').pk)"
    )
    manage = [sys.executable, ROOT / "manage.py", "shell", "-c", script]
    subprocess.run(manage, env=busy_server.environment, check=True)
    workspace.sh("touch /tmp/go")
    workspace.outcome("e")
    subprocess.run(manage, env=busy_server.environment, check=True)

    assert workspace.read("f") == b"x\n"


@pytest.mark.container
def test_waiting_clients_hold_no_thread(busy_server):
    workspace = busy_server.container_workspace()
    wait = "until [ -e /tmp/go ]; do sleep 0.5; done"
    with ThreadPoolExecutor(70) as pool:
        waiting = [pool.submit(workspace.exec, wait) for _ in range(70)]
        eventually(lambda: len(checked(workspace.get("/executions"))["results"]) == 70)
        workspace.sh("touch /tmp/go")

        assert {future.result()["status"] for future in waiting} == {"completed"}


@pytest.mark.container
def test_a_command_outlives_the_web_process(busy_server):
    workspace = busy_server.container_workspace()
    name = workspace.begin("echo started; until [ -e /tmp/go ]; do sleep 0.02; done; echo x >f")
    busy_server.kill("deskhand-web")
    workspace.sh("touch /tmp/go")

    assert (workspace.outcome(name)["status"], workspace.read("f")) == ("completed", b"x\n")


@pytest.mark.container
def test_without_redis_the_worker_runs_in_the_web_process(make_server, public_folder):
    (programs := public_folder / "bin").mkdir()
    for program in ("bwrap", "setpriv", "mount", "rm", "tar", "du"):
        os.symlink(shutil.which(program), programs / program)
    server = make_server(SETUP)
    server.environment["PATH"] = str(programs)
    with server:
        workspace = server.container_workspace()
        name = workspace.begin("echo x >f; echo started; sleep 999")
        assert workspace.execution(name)["error"] is None
        assert "memory transport" in server.log
        assert server.processes("redis") == server.processes("deskhand-worker") == []
        server.stop()
        server.start()

        assert workspace.execution(name)["status"] == "cancelled"
        assert workspace.sh("cat f") == "x\n"


@pytest.mark.container
@pytest.mark.thorough
def test_an_admin_may_name_another_image(make_server, tmp_path):
    archive = shutil.copy(ImageCache(str(settings.CACHE_DIR)).archive, tmp_path / "mine.tar")
    with tarfile.open(archive, "a") as image:
        image.addfile(*member("./etc/flavour", b"mine"))
    with make_server(SETUP, container_image=archive, cache_dir=tmp_path / "cache") as server:
        assert server.container_workspace().sh("cat /etc/flavour") == "mine"


@pytest.mark.container
def test_without_an_image_a_command_fails_and_says_what_to_do(server):
    need(Bubblewrap(settings.CONTAINER).why_unavailable())
    result = server.container_workspace().exec("true")
    backend = checked(server.api.get("/backends"))["results"][0]

    assert (result["status"], result["error"]["code"]) == ("failed", "ENOIMAGE")
    assert (backend["available"], server.run("doctor").returncode) == (False, 1)
    assert "deskhand image build" in backend["reason"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"source": None}, "source:"),
        ({"source": "a\0b"}, "source:"),
        ({"backend": "gpu"}, "no backend 'gpu'"),
        ({"id": "../x"}, "id:"),
        ({"cwd": "a\0b"}, "NUL"),
        ({"timeout_ms": 0}, "timeout_ms:"),
        ({"encoding": "base64", "stdin": "not base64!"}, "stdin:"),
        ({"input": {}}, "input:"),
        ({"commit": "later"}, "commit:"),
    ],
)
def test_a_bad_request_runs_nothing(application, fields, named):
    workspace = application.workspace()
    response = workspace.post("/exec", **{"source": "true", **fields})

    assert (refusal(response), named in message(response)) == ((400, "EINVAL"), True)
    assert checked(workspace.get("/executions"))["results"] == []


@pytest.mark.parametrize("cwd", ["../..", "/workspace/../etc", "out"])
def test_a_cwd_in_the_workspace_cannot_lead_out_of_it(application, cwd):
    workspace = application.workspace()
    checked(workspace.post("/fs/symlink", path="out", target="/etc"))

    assert refusal(workspace.post("/exec", source="true", cwd=cwd)) == (403, "EACCES")


@pytest.mark.container
def test_stopping_the_container_cancels_a_readers_command_too(busy_server):
    workspace = busy_server.container_workspace()
    name = workspace.using(busy_server.client_with("exec")).begin("echo started; sleep 999")
    checked(workspace.delete("/container"))

    assert workspace.outcome(name)["status"] == "cancelled"
    assert eventually(lambda: workspace.events(action="container.end"))


@pytest.mark.container
def test_stopping_the_container_catches_a_command_that_is_still_starting_it(busy_server):
    workspace = busy_server.container_workspace()
    name = workspace.exec("sleep 999", wait=False)["id"]
    checked(workspace.delete("/container"))

    assert workspace.execution(name)["status"] == "cancelled"
    assert checked(workspace.get("/container"))["state"] == "stopped"
