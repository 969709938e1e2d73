import getpass
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError

from primitives.errors import DeskhandError
from workspaces.models import Workspace


def local_actor_name() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):
        return "cli"


def named_workspaces(names: list[str], **conditions: Any) -> list[Workspace]:
    """Finds workspaces by name in every team. Without names, it returns them all."""
    rows = Workspace.objects.filter(**conditions).select_related("team")
    chosen = list((rows.filter(name__in=names) if names else rows).order_by("team__name", "name"))
    if unknown := set(names) - {workspace.name for workspace in chosen}:
        raise CommandError(f"There is no workspace named {', '.join(sorted(unknown))}.")
    return chosen


@contextmanager
def as_command_error() -> Iterator[None]:
    try:
        yield
    except DeskhandError as error:
        raise CommandError(error.message) from error
    except OperationalError as error:
        raise CommandError(f"The database cannot be used: {error}") from error


class ServerCommand(BaseCommand):
    """Shows an expected failure as one line, and leaves Django's own options out of the help."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def execute(self, *args: Any, **options: Any) -> Any:
        with as_command_error():
            return super().execute(*args, **options)

    def say(self, line: str = "") -> None:
        self.stdout.write(line + "\n")
        self.stdout.flush()

    def add_verb(self, parser: ArgumentParser, name: str) -> ArgumentParser:
        verbs = parser.add_subparsers(dest="verb", required=True)
        return verbs.add_parser(name, help=self.help, description=self.help)
