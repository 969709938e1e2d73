"""The server's half of the `deskhand` command. Each command is a Django management command."""

import gc as collector
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial


@contextmanager
def lasting_imports() -> Iterator[None]:
    """What is imported lives for good. Scanning it for garbage would slow the start and the exit,
    and make each forked child copy its pages."""
    collector.disable()
    yield
    collector.freeze()
    collector.enable()


def run(name: str, arguments: list[str]) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    with lasting_imports():
        import django
        from django.core.exceptions import ImproperlyConfigured
        from django.core.management import load_command_class

        try:
            django.setup()
        except ImproperlyConfigured as error:
            sys.exit(f"deskhand: {error}")
        command = load_command_class("operations", name)
    command.run_from_argv(["deskhand", name, *arguments])


audit = partial(run, "audit")
backup = partial(run, "backup")
doctor = partial(run, "doctor")
drain = partial(run, "drain")
fsck = partial(run, "fsck")
gc = partial(run, "gc")
image = partial(run, "image")
move = partial(run, "move")
serve = partial(run, "serve")
token = partial(run, "token")

if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2:])
