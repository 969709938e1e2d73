import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from computerd import runtimes
from computerd.image import build
from computerd.runtimes.docker import Docker
from operations.management.base import ServerCommand
from primitives.errors import DeskhandError


class Command(ServerCommand):
    help = "Build the sandbox image, or fetch the one named by DESKHAND_CONTAINER_IMAGE."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verb = self.add_verb(parser, "build")
        verb.add_argument("--method", choices=("auto", "dockerfile", "packages"), default="auto")
        verb.add_argument("--mirror", default="", help="a Debian mirror, or a sources.list file")
        verb.add_argument("--force", action="store_true", help="build again, for newer packages")

    def handle(self, method: str, mirror: str, force: bool, **_: Any) -> None:
        options = settings.CONTAINER
        os.umask(0o022)
        if not options.image:
            build.build(options, self.say, method=method, mirror=mirror, force=force)
        try:
            runtime = runtimes.choose(options)
        except DeskhandError as error:
            if options.image:
                raise
            self.say(f"The image is built. {error}")
            return
        if options.image and isinstance(runtime, Docker):
            build.pull(runtime, self.say, force=force)
        self.say(f"The image is ready for {runtime.name}: {runtime.prepare_image()}")
