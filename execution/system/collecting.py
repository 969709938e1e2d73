"""Frees the layers that nothing uses: in storage, and as this node's runtimes have them ready."""

import random
from contextlib import suppress
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.utils import timezone

from computerd import runtimes
from computerd.system import cache
from execution.models import Blob, SystemFiles, Template
from execution.system import blobs, stacks
from primitives.errors import DeskhandError

_CACHED_SECONDS = 7 * 86400  # One that is still in use can be unpacked again.
_STARTING_SECONDS = 60  # A container locks its layers only once it starts.


def _in_use() -> set[str]:
    stacked = SystemFiles.objects.values_list("layers", flat=True)
    named = Template.objects.values_list("layer", "files")
    return {one for ids in stacked for one in ids} | {b.hex for pair in named for b in pair if b}


def postpone(delay: timedelta) -> None:
    """Keeps what has just gone out of use, for a backup that still needs it."""
    until = timezone.now() + delay
    Blob.objects.filter(expires_at__gt=timezone.now(), expires_at__lt=until).update(
        expires_at=until
    )


def collect_stored() -> None:
    """An unused one stays for another round, since a reader may just have found it."""
    now = timezone.now()
    rows = list(Blob.objects.values_list("pk", "key", "expires_at"))
    used, due = _in_use(), []
    for pk, key, expires_at in rows:
        same = Blob.objects.filter(pk=pk, expires_at=expires_at)
        if pk.hex in used:
            if expires_at:
                same.update(expires_at=None)
        elif expires_at is None:
            same.update(expires_at=now + timedelta(seconds=settings.COLLECT_SECONDS / 2))
        elif expires_at < now:
            due.append((key, same))
    random.shuffle(due)  # One that cannot be deleted must not keep the others for good.
    with suppress(DeskhandError):  # It is in the log, and the next round tries again.
        for key, same in due:
            if same.exists():
                blobs.delete(key)
                same.delete()


def collect_cached() -> None:
    folder, used = stacks.cache_folder(), _in_use()

    def is_due(layer_id: str, idle_seconds: float) -> bool:
        least = min(_STARTING_SECONDS, 5 * settings.COLLECT_SECONDS)
        return idle_seconds > (_CACHED_SECONDS if layer_id in used else least)

    for name, kind in runtimes.RUNTIMES.items():
        remove = partial(kind(settings.CONTAINER).forget_layer, cache=folder)
        cache.collect(folder, name, is_due, remove)
