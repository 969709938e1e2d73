"""The kinds of server that a group of rows can ask for."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from operations import environment
from tests.harness import nobody
from tests.harness.server import Server
from tests.parts import ROOT

RELEASE = "c9b0ae2"


class Hosts(ExitStack):
    def __init__(self, docker: dict[str, str], runtime: str, files: str) -> None:
        super().__init__()
        self._docker, self._runtime, self._files = docker, runtime, files

    def usual(self) -> Server:
        return self.on(self._runtime)

    def on(self, runtime: str) -> Server:
        return Server(self._docker, container_runtime=runtime, container_files=self._files)

    def of_ordinary_user(self) -> Server:
        if os.geteuid() != 0:
            return Server(container_runtime="bubblewrap")
        command, cache = self._nobodys
        server = Server(container_runtime="bubblewrap", cache_dir=cache)
        nobody.run_as_nobody(server, command, "bubblewrap")
        return server

    @cached_property
    def _nobodys(self) -> tuple[str, Path]:
        folder = self.enter_context(nobody.public_folder())
        cache = environment.folder("CACHE_DIR", "XDG_CACHE_HOME", "~/.cache")
        return nobody.install_wheel(folder), nobody.copy_cache(cache, folder)

    def of_release(self) -> Server:
        """It runs that commit's code on bubblewrap, with today's packages and image."""
        code = self._release
        paths = {"PYTHONPATH": f"{code}:{code / 'client'}"}
        server = Server(paths, is_new=True, container_runtime="bubblewrap")
        server.command = [sys.executable, str(code / "manage.py")]
        return server

    @cached_property
    def _release(self) -> Path:
        folder = self.enter_context(tempfile.TemporaryDirectory())
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        return Path(folder)
