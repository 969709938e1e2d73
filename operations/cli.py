"""The server's half of the `deskhand` command. Each command is a Django management command."""

import gc as collector
import os
import sys
from functools import partial


def run(name: str, arguments: list[str]) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    # What is imported lives for good. Scanning it would slow the start, and the exit again.
    collector.disable()
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import load_command_class

    try:
        django.setup()
    except ImproperlyConfigured as error:
        sys.exit(f"deskhand: {error}")
    command = load_command_class("operations", name)
    collector.freeze()
    collector.enable()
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
