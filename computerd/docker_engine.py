"""The connection to a Docker engine, which both builds images and runs containers."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from computerd.spec import Options
from primitives.errors import DeskhandError

if TYPE_CHECKING:
    from docker import DockerClient

REPOSITORY = "deskhand-sandbox"


@contextmanager
def engine_errors() -> Iterator[None]:
    from docker.errors import DockerException

    try:
        yield
    except (DockerException, OSError) as error:
        raise DeskhandError("EUNAVAILABLE", f"Docker failed: {error}") from error


def connect() -> DockerClient:
    import docker  # This takes a tenth of a second, which bubblewrap need not pay.

    with engine_errors():
        return docker.from_env(timeout=300)


class Engine:
    def __init__(self, options: Options) -> None:
        self.options = options

    @cached_property
    def client(self) -> DockerClient:
        return connect()

    def why_unavailable(self) -> str | None:
        if not os.environ.get("DOCKER_HOST") and not os.path.exists("/var/run/docker.sock"):
            return "no engine is running"
        try:
            with engine_errors():
                self.client.ping()
        except DeskhandError:
            return "the engine does not answer this user"
        return None

    def has_image(self, image: str) -> bool:
        from docker.errors import NotFound

        with engine_errors(), suppress(NotFound):
            return bool(self.client.images.get(image))
        return False
