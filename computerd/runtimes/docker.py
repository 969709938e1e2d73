"""Containers on a Docker engine."""

from __future__ import annotations

import hashlib
import os
import platform
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from computerd import seccomp
from computerd.docker_engine import REPOSITORY, Engine, connect, engine_errors
from computerd.files.volume import Volume
from computerd.image.cache import ImageCache, missing_image
from computerd.inside.agent import CONTROL
from computerd.runtimes.runtime import AGENT, CAPABILITIES, ENVIRONMENT, HOSTNAME, MEMINFO, Runtime
from computerd.system import cache as layer_cache
from computerd.system import docker_images
from computerd.system.layers import Layer
from primitives.errors import DeskhandError
from workspaces.store import locks

if TYPE_CHECKING:
    from docker import DockerClient
    from docker.models.containers import Container

_RECORD = "docker-name"
_LAYERS = "deskhand-system"


class Docker(Engine, Runtime):
    name = "docker"
    rank = 10
    needs_chown = os.geteuid() != 0
    _container: Container | None = None

    def why_unavailable(self) -> str | None:
        """A trial would find an engine elsewhere too, but only after sending it the whole image."""
        if reason := super().why_unavailable():
            return reason
        with engine_errors():
            is_here = self.client.version().get("KernelVersion") == platform.release()
        return None if is_here else "the engine runs on another machine, or in a virtual one"

    @staticmethod
    def cure() -> str:
        return (
            "Use an engine on this machine that is no snap and that this user may reach, or set "
            "DESKHAND_CONTAINER_RUNTIME=bubblewrap."
        )

    def preload(self) -> None:
        import_module("docker")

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

    def image_id(self) -> str:
        if not self.options.image:
            return ImageCache(self.options.cache_dir).id
        self.check_image()
        with engine_errors():
            return f"docker {self.client.images.get(self.options.image).id}"

    def find_image(self, version: str) -> str | None:
        name = version if version.startswith("sha256:") else f"{REPOSITORY}:{version}"
        return name if self.has_image(name) else None

    def stack(self, image: str, layers: Sequence[Layer], cache: Path) -> list[str]:
        for layer in layers:
            name = f"{layer.id}-{hashlib.sha256(image.encode()).hexdigest()[:12]}"
            tag = f"{_LAYERS}:{name}"
            with layer_cache.making(layer_cache.lock_of(cache, name, self.name)), engine_errors():
                if not self.has_image(tag):
                    docker_images.load(self.client, image, layer, tag, cache)
            image = tag
        return [image]

    def forget_layer(self, name: str, cache: Path) -> bool:
        with suppress(DeskhandError), engine_errors():  # The engine refuses one that is in use.
            if self.has_image(f"{_LAYERS}:{name}"):
                self.client.images.remove(f"{_LAYERS}:{name}")
            return True
        return False

    def changes(self) -> Iterable[tuple[str, bool]]:
        assert self._container
        with engine_errors():
            return docker_images.changes(self._container.diff() or ())

    def start(self, volume: Volume, control: Path, stack: list[str], is_direct: bool) -> None:
        from docker.types import Mount

        image, options = stack[0] if stack else self.prepare_image(), self.options
        profile = [f"seccomp={seccomp.docker_profile()}"] if stack else []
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
                    *(Mount(target, str(volume.view), "bind") for target in volume.targets),
                    Mount(CONTROL, str(control), "bind", read_only=True),
                    Mount("/proc/meminfo", str(control / MEMINFO), "bind", read_only=True),
                ],
                network_mode=options.docker_network if is_direct else "none",
                cap_drop=["ALL"],
                cap_add=list(CAPABILITIES),
                security_opt=["no-new-privileges", *profile],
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
