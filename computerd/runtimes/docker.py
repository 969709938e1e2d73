"""Containers on a Docker engine."""

from __future__ import annotations

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from computerd.docker_engine import REPOSITORY, Engine, connect, engine_errors
from computerd.files.volume import Volume
from computerd.image.cache import ImageCache, missing_image
from computerd.inside.agent import CONTROL, WORKSPACE
from computerd.runtimes.runtime import AGENT, CAPABILITIES, ENVIRONMENT, HOSTNAME, Runtime
from primitives.errors import DeskhandError
from workspaces.store import locks

if TYPE_CHECKING:
    from docker import DockerClient
    from docker.models.containers import Container

_RECORD = "docker-name"


class Docker(Engine, Runtime):
    name = "docker"
    rank = 10
    needs_chown = os.geteuid() != 0
    _container: Container | None = None

    def check_image(self) -> None:
        if not self.options.image:
            ImageCache(self.options.cache_dir).require_archive()
        elif not self.has_image(self.options.image):
            raise missing_image(self.options.image)

    def prepare_image(self) -> str:
        self.check_image()
        if self.options.image:
            return self.options.image
        cache = ImageCache(self.options.cache_dir)
        with locks.held(cache.folder / "import.lock"), engine_errors():
            if not self.has_image(f"{REPOSITORY}:{cache.version}"):
                self.client.api.import_image(str(cache.archive), REPOSITORY, cache.version)
        return f"{REPOSITORY}:{cache.version}"

    def start(self, volume: Volume, control: Path, is_direct: bool) -> None:
        from docker.types import Mount

        image, options = self.prepare_image(), self.options
        name = f"deskhand-{volume.folder.name[:12]}-{secrets.token_hex(4)}"
        (volume.folder / _RECORD).write_text(name)
        with engine_errors():
            self._container = self.client.containers.create(
                image,
                entrypoint=AGENT,
                name=name,
                labels={"deskhand.folder": str(volume.folder)},
                hostname=HOSTNAME,
                user="0:0",
                working_dir="/",
                environment=ENVIRONMENT,
                mounts=[
                    Mount(WORKSPACE, str(volume.view), "bind"),
                    Mount(CONTROL, str(control), "bind", read_only=True),
                ],
                network_mode=options.docker_network if is_direct else "none",
                cap_drop=["ALL"],
                cap_add=list(CAPABILITIES),
                security_opt=["no-new-privileges"],
                mem_limit=options.memory_bytes,
                memswap_limit=options.memory_bytes,
                cpu_period=100_000,
                cpu_quota=int(options.cpus * 100_000),
                pids_limit=options.processes,
                init=False,
                healthcheck={"test": ["NONE"]},
                use_config_proxy=False,  # The host's proxy settings may hold a password.
            )
            self._container.start()

    def why_stopped(self) -> str | None:
        if self._container is None:
            return "it is gone"
        with engine_errors():
            self._container.reload()
            if self._container.status == "running":
                return None
            return self._container.logs(tail=5).decode(errors="replace").strip()

    def stop(self) -> None:
        container, self._container = self._container, None
        if container is not None:
            _remove(self.client, str(container.name))

    def unenforced_limits(self) -> list[str]:
        with engine_errors():
            info = self.client.info()
        flags = {"memory": "MemoryLimit", "cpu": "CpuCfsQuota", "pids": "PidsLimit"}
        return [limit for limit, flag in flags.items() if not info.get(flag)]

    def unenforced_bytes(self) -> int:
        if self._container is None:
            return 0
        with engine_errors():
            found = self.client.api.containers(size=True, filters={"id": str(self._container.id)})
        return sum(int(container.get("SizeRw") or 0) for container in found)

    @staticmethod
    def remove_leftovers(folder: Path) -> None:
        with suppress(FileNotFoundError, DeskhandError):
            name = (folder / _RECORD).read_text()
            _remove(connect(), name)


def _remove(client: DockerClient, name: str) -> None:
    from docker.errors import NotFound

    with engine_errors(), suppress(NotFound):
        client.api.remove_container(name, force=True, v=True)
