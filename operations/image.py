"""Getting the sandbox image ready, on request or at a server's first start."""

import logging
import os
import signal
import sys

from django.conf import settings

from computerd import choice, runtimes, trial
from computerd.image import build
from computerd.runtimes.docker import Docker
from primitives.errors import DeskhandError

log = logging.getLogger(__name__)


def prepare(say: build.Say, method: str = "auto", mirror: str = "", force: bool = False) -> None:
    options = settings.CONTAINER
    is_file = os.path.isabs(options.image)
    os.umask(0o022)
    if not options.image:
        build.build(options, say, method=method, mirror=mirror, force=force)
    elif not is_file and isinstance(engine := runtimes.choose(options), Docker):
        build.pull(engine, say, force=force)
    try:
        named = choice.first_working(options, lambda one: trial.run(one, settings.DATA_DIR))
        runtime = runtimes.choose(named)
    except DeskhandError as error:
        if options.image:
            raise
        say(f"The image is built. {error}")
        return
    say(f"The image is ready for {runtime.name}: {runtime.prepare_image()}")


def is_wanted() -> bool:
    """Says whether containers could run here, if only they had an image."""
    options = settings.CONTAINER
    if settings.NO_IMAGE_BUILD or os.path.isabs(options.image):
        return False
    try:
        runtimes.choose(options).check_image()
    except DeskhandError as error:
        return error.code == "ENOIMAGE"
    return False


def _unwind(*_: object) -> None:
    """It lets the build remove its scratch files, which a second signal would cut short."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


def prepare_for_server(say: build.Say) -> None:
    """A command that needs the image meanwhile is told how far this has come, or why it failed."""
    say("There is no sandbox image yet, so it is being built. Files and isolates work meanwhile.")
    signal.signal(signal.SIGTERM, _unwind)
    try:
        prepare(lambda line: say(f"Image: {line.strip()}"))
    except DeskhandError as error:
        log.error("The sandbox image could not be built. %s", error.message)
