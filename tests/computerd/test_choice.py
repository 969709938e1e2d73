import json
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from django.conf import settings

from computerd import choice, trial
from computerd.runtimes import RUNTIMES
from computerd.runtimes.docker import Docker
from primitives.errors import DeskhandError
from tests.harness.server import checked

AUTO = replace(settings.CONTAINER, runtime="auto")


@pytest.mark.container
@pytest.mark.parametrize("setup", ["docker-fuse"])
def test_auto_passes_over_an_engine_that_cannot_see_the_servers_mounts(make_server, setup):
    """A snap's engine is in that position, as it has a mount namespace of its own."""
    server = make_server(setup)
    server.environment["DESKHAND_CONTAINER_RUNTIME"] = "auto"
    server.command = ["unshare", "--mount", *server.command]
    with server:
        workspace = server.container_workspace()
        assert workspace.sh("echo works") == "works\n"
        assert checked(workspace.get("/container"))["runtime"] == "bubblewrap"
        said = server.run("doctor").stdout

    assert "weak  docker       passed over: The container runtime cannot see" in said
    assert "no snap" in said


@pytest.fixture
def trials(monkeypatch):
    """Each runtime's trial finds, or raises, what `outcomes` has for it."""
    record = SimpleNamespace(tried=[], outcomes={})

    def run(options, _):
        record.tried.append(options.runtime)
        if isinstance(outcome := record.outcomes[options.runtime], Exception):
            raise outcome
        return SimpleNamespace(problem=outcome)

    for kind in RUNTIMES.values():
        monkeypatch.setattr(kind, "why_unavailable", lambda _: None)
        monkeypatch.setattr(kind, "check_image", lambda _: None)
    monkeypatch.setattr(trial, "run", run)
    return record


def test_a_failure_is_remembered_briefly_and_a_choice_for_good(trials, tmp_path, monkeypatch):
    trials.outcomes = {"docker": "chown fails", "bubblewrap": "chroot fails"}
    for _ in range(2):
        with pytest.raises(DeskhandError, match="docker: chown fails; bubblewrap: chroot fails"):
            choice.Remembered(tmp_path).choose(AUTO)
    monkeypatch.setattr(choice, "time", SimpleNamespace(time=lambda: time.time() + 31))
    chosen = []
    for mended in ("bubblewrap", "docker"):
        trials.outcomes[mended] = ""
        chosen.append(choice.Remembered(tmp_path).choose(AUTO).runtime)

    assert (chosen, trials.tried) == (["bubblewrap"] * 2, ["docker", "bubblewrap"] * 2)


def test_the_host_is_not_blamed_for_a_trial_that_broke_off(trials, tmp_path):
    trials.outcomes = dict.fromkeys(RUNTIMES, DeskhandError("EIO", "The image is no tar file."))

    with pytest.raises(DeskhandError, match=r"no tar file\)\. Check the image and the [^.]*\.$"):
        choice.Remembered(tmp_path).choose(AUTO)


class _Elsewhere(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ApiVersion": "1.45", "KernelVersion": "6-linuxkit"}).encode())

    def log_message(self, *_):
        pass


def test_an_engine_on_another_kernel_is_not_even_tried(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Elsewhere) as engine:
        threading.Thread(target=engine.serve_forever, daemon=True).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{engine.server_port}")
        reason = Docker(AUTO).why_unavailable()
        engine.shutdown()

    assert "on another machine" in reason
