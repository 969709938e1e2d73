from argparse import ArgumentParser
from typing import Any

from operations import image
from operations.management.base import ServerCommand


class Command(ServerCommand):
    help = "Build the sandbox image, or fetch the one named by DESKHAND_CONTAINER_IMAGE."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verb = self.add_verb(parser, "build")
        verb.add_argument("--method", choices=("auto", "dockerfile", "packages"), default="auto")
        verb.add_argument("--mirror", default="", help="a Debian mirror, or a sources.list file")
        verb.add_argument("--force", action="store_true", help="build again, for newer packages")

    def handle(self, method: str, mirror: str, force: bool, **_: Any) -> None:
        image.prepare(self.say, method, mirror, force)
