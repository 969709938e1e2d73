from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from operations import installation
from operations.backup import restoring, writing
from operations.management.base import ServerCommand, local_actor_name
from workspaces.services.teams import record_for_installation


class Command(ServerCommand):
    help = "Copy the whole installation, keys included, to one file or from it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        for verb, text in (
            ("create", "Write a new file. The server may be running."),
            ("restore", "Unpack a file into an empty DESKHAND_DATA_DIR."),
        ):
            verbs.add_parser(verb, help=text, description=text).add_argument("file", type=Path)

    def handle(self, verb: str, file: Path, **_: Any) -> None:
        try:
            if verb == "create":
                self._create(file)
            else:
                restoring.restore(file)
                self.say(f"{file} is restored in {settings.DATA_DIR}.")
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}.") from error

    def _create(self, file: Path) -> None:
        installation.require()
        record_for_installation(local_actor_name(), "backup.create", str(file.absolute()))
        count, faults = writing.create(file)
        self.say(f"{file} holds {count} workspace(s) and all keys. Keep it as safe as the server.")
        if faults:
            raise CommandError("It lacks these, which are damaged or lost:\n" + "\n".join(faults))
