from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.core.management.base import CommandError

from execution import retention
from operations import installation
from operations.environment import bytes_in
from operations.management.base import ServerCommand, local_actor_name, named_workspaces
from primitives.errors import DeskhandError
from workspaces.placement import placement


def _whole(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise ArgumentTypeError("must be a whole number, 0 or more")
    return int(text)


def _size(text: str) -> int:
    if (found := bytes_in(text)) is None:
        raise ArgumentTypeError("must be a number of bytes, such as 1048576 or 512MiB")
    return found


class Command(ServerCommand):
    help = "Expire old history and output, and free their space. The server does this by itself."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("names", nargs="*", metavar="WORKSPACE", help="default: all")
        for unit, read in (("seconds", _whole), ("bytes", _size)):
            usual = f"default: DESKHAND_KEEP_HISTORY_{unit.upper()}"
            parser.add_argument(f"--keep-{unit}", type=read, metavar="N", help=usual)

    def handle(
        self, names: list[str], keep_seconds: int | None, keep_bytes: int | None, **_: Any
    ) -> None:
        installation.require()
        failures = 0
        for workspace in named_workspaces(names, deleted_at=None):
            try:
                asked = workspace, local_actor_name(), keep_seconds, keep_bytes
                expired, freed, thinned = placement.call_at_home(
                    workspace, retention.collect, *asked
                )
                said = f"{expired} revision(s) expired, {freed} bytes freed"
                said += f", {thinned} revision(s) of jobs thinned out" * bool(thinned)
            except DeskhandError as error:
                said, failures = error.message, failures + 1
            self.say(f"{workspace.team}/{workspace}: {said}")
        if failures:
            raise CommandError(f"{failures} workspace(s) could not be collected.")
