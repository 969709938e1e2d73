"""When the worker makes spare containers."""

import time
from contextlib import suppress

from django.conf import settings

from computerd import runtimes
from computerd.spec import Shape
from execution import backends
from execution.admission import memory
from execution.backends.container import POOL, ContainerBackend
from execution.models import Kind
from primitives.errors import DeskhandError

_PAUSE_SECONDS = 0.02


def make_first() -> None:
    """Asks for one of the usual kind, unless that would have to unpack or import the image. It
    may wait for a trial of the runtimes."""
    usual = backends.get(Kind.CONTAINER)
    if settings.CONTAINER_SPARES and isinstance(usual, ContainerBackend):
        with suppress(DeskhandError):
            runtime = runtimes.choose(options := usual.chosen_options())
            if runtime.find_image(runtime.image_id().partition(" ")[2]):
                POOL.expect(Shape(options))
                refill()


def refill() -> None:
    if POOL.is_short() and memory.room() > memory.CONTAINER_BYTES:
        time.sleep(_PAUSE_SECONDS)  # A start takes a core, so a command's reply goes first.
        POOL.refill()
