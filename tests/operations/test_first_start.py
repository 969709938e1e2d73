"""A server with no image. No test reaches a registry, so these stand in for the build itself."""

import multiprocessing
import os
import signal
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from django.conf import settings

from computerd import linux
from computerd.image import build
from computerd.image.cache import BUILD_LOCK, ImageCache
from operations import image
from primitives.errors import DeskhandError
from tests.harness.waiting import eventually
from tests.parts import need_root
from workspaces.store import locks


@pytest.mark.container
def test_files_and_isolates_work_while_the_image_is_built(make_server, tmp_path):
    built, cache = ImageCache(str(settings.CACHE_DIR)), ImageCache(str(tmp_path))
    server = make_server("bubblewrap-fuse", cache_dir=tmp_path, no_image_build="false")
    server.environment["DESKHAND_CONTAINER_RUNTIME"] = "auto"
    server.environment["DOCKER_HOST"] = f"unix://{tmp_path}/no-engine"
    cache.folder.mkdir(parents=True)
    cache.progress_file.write_text("[2/3] Fetching Python packages")
    # Another process is building it, so the server's own build waits for that.
    with ExitStack() as building:
        building.enter_context(locks.held(cache.folder / BUILD_LOCK))
        with server:
            workspace = server.workspace()
            assert workspace.sh("echo early | tee f") == "early\n"
            refused = workspace.exec("true", backend="container")["error"]["message"]
            assert "being built: [2/3] Fetching Python packages" in refused
            assert "being built: [2/3]" in workspace.exec("python3 -V")["stderr"]
            eventually(lambda: "so it is being built" in server.log)
            unpacked = built.unpacked(settings.CONTAINER.uid_base)
            (cache.folder / unpacked.name).symlink_to(unpacked)
            cache.archive.symlink_to(built.archive)
            building.close()

            eventually(lambda: "The image is ready for bubblewrap" in server.log)
            first = workspace.exec("cat f", backend="container")
            assert (first["stdout"], first["restarted"]) == ("early\n", None)


def test_a_build_that_cannot_start_names_the_packages_to_every_command(tmp_path, monkeypatch):
    monkeypatch.setattr(linux, "which", lambda _: None)
    options = replace(settings.CONTAINER, cache_dir=str(tmp_path))
    with pytest.raises(DeskhandError):
        build.build(options, print, method="packages", mirror="", force=False)

    with pytest.raises(DeskhandError, match=r"no sandbox image. .* `apt install mmdebstrap"):
        ImageCache(str(tmp_path)).require_archive()


# Like mmdebstrap, it mounts below TMPDIR, has children, and talks while it tidies up.
_BUILDER = """#!/bin/sh
mkdir "$TMPDIR/root" && mount -t tmpfs half-built "$TMPDIR/root"
trap 'echo tidying; touch {folder}/tidied; exit 1' TERM
sleep 600 &
echo $! >{folder}/pid.new && mv {folder}/pid.new {folder}/pid
wait
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_build_leaves_nothing_behind(tmp_path, monkeypatch, settings, number):
    need_root()
    (program := tmp_path / "mmdebstrap").write_text(_BUILDER.format(folder=tmp_path))
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    monkeypatch.setattr(build, "_KEYRING", program)
    for fetch in ("_fetch_node", "_fetch_wheels"):
        monkeypatch.setattr(build, fetch, lambda scratch: scratch)
    settings.CONTAINER = replace(settings.CONTAINER, cache_dir=str(tmp_path))
    cache, fork = ImageCache(str(tmp_path)), multiprocessing.get_context("fork")
    (server := fork.Process(target=image.prepare_for_server, args=[print])).start()
    eventually((tmp_path / "pid").exists)
    child = psutil.Process(int((tmp_path / "pid").read_text()))
    scratch = (cache.folder / "scratch").readlink()
    os.kill(server.pid, number)
    server.join()

    eventually((tmp_path / "tidied").exists)
    eventually(lambda: not psutil.pid_exists(child.pid) or child.status() == "zombie")
    assert "half-built" not in Path("/proc/mounts").read_text()
    assert scratch.exists() == (number == signal.SIGKILL)
    with pytest.raises(DeskhandError, match="was interrupted"):
        cache.require_archive()
    program.write_text("#!/bin/sh\nexit 1")
    with pytest.raises(DeskhandError, match="mmdebstrap failed"):
        image.prepare(print)
    assert not scratch.exists()
