"""A server with no image. No test reaches a registry, so these stand in for the build itself."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
from django.conf import settings

from computerd import linux
from computerd.image import build
from computerd.image.cache import BUILD_LOCK, ImageCache
from primitives.errors import DeskhandError
from tests.harness.waiting import eventually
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
            assert workspace.sh("cat f", backend="container") == "early\n"


def test_a_build_that_cannot_start_names_the_packages_to_every_command(tmp_path, monkeypatch):
    monkeypatch.setattr(linux, "which", lambda _: None)
    options = replace(settings.CONTAINER, cache_dir=str(tmp_path))
    with pytest.raises(DeskhandError):
        build.build(options, print, method="packages", mirror="", force=False)

    with pytest.raises(DeskhandError, match=r"was not built: .* `apt install mmdebstrap"):
        ImageCache(str(tmp_path)).require_archive()
