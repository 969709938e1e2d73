"""The signed end of each chain, kept outside the database so that a truncated log is detected."""

import hmac
import json
import logging
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.utils.module_loading import import_string

from audit import numbering, signing
from audit.models import Event
from primitives import disk

log = logging.getLogger(__name__)

_reported: set[UUID] = set()


class Checkpoint(NamedTuple):
    seq: int
    hash: str


class ForgedCheckpoint(Exception):
    pass


class CheckpointStore:
    """Keeps checkpoints in a folder; a cluster has a subclass that uses its bucket. Each method may
    raise OSError, and `read` raises FileNotFoundError for a missing name."""

    def names(self) -> list[str]:
        return sorted(path.name for path in Path(settings.AUDIT_CHECKPOINT_DIR).glob("*.json"))

    def read(self, name: str) -> bytes:
        return Path(settings.AUDIT_CHECKPOINT_DIR, name).read_bytes()

    def write(self, name: str, data: bytes) -> None:
        path = Path(settings.AUDIT_CHECKPOINT_DIR, name)
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        disk.replace(path, data, synced=True)


@cache
def store() -> CheckpointStore:
    chosen: CheckpointStore = import_string(settings.AUDIT_CHECKPOINT_STORE)()
    return chosen


def _signature(team_id: UUID, checkpoint: Checkpoint) -> str:
    return signing.sign("checkpoint", str(team_id), *checkpoint)


def teams() -> set[UUID]:
    found = set()
    for name in store().names():
        with suppress(ValueError):
            found.add(UUID(name.removesuffix(".json")))
    return found


def read(team_id: UUID) -> Checkpoint | None:
    try:
        fields = json.loads(store().read(f"{team_id}.json"))
        checkpoint = Checkpoint(fields["seq"], fields["hash"])
        if hmac.compare_digest(fields["signature"], _signature(team_id, checkpoint)):
            return checkpoint
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        pass
    raise ForgedCheckpoint


def tail(team_id: UUID) -> Checkpoint:
    newest = numbering.newest(team_id)
    return Checkpoint(newest.seq, newest.hash) if newest else Checkpoint(0, signing.GENESIS)


def begin(team_id: UUID) -> None:
    """Precedes a chain's first event, so that a chain without a checkpoint is always a fault."""
    try:
        store().read(f"{team_id}.json")
    except FileNotFoundError:
        _write(team_id, Checkpoint(0, signing.GENESIS))


def _is_in_chain(team_id: UUID, checkpoint: Checkpoint) -> bool:
    signed = Event.objects.filter(team_id=team_id, seq=checkpoint.seq, hash=checkpoint.hash)
    return signed.exists() or not checkpoint.seq


def read_trusted(team_id: UUID) -> Checkpoint | None:
    """Returns the checkpoint if it is genuine and the chain still has the event that it signed."""
    with suppress(ForgedCheckpoint, OSError):
        if (found := read(team_id)) and _is_in_chain(team_id, found):
            return found
    return None


def advance(team_id: UUID) -> None:
    """Signs the chain's newest event. A checkpoint that is missing, or that the chain no longer
    leads through, is evidence, so it stays as it is for `verify` to report."""
    old = None
    with suppress(ForgedCheckpoint):
        old = read(team_id)
    new = tail(team_id)
    if new == old:
        return
    if (old and _is_in_chain(team_id, old)) or settings.AUDIT_START_OVER:
        _write(team_id, new)
    elif team_id not in _reported:
        _reported.add(team_id)
        log.error("The audit log of team %s does not match its checkpoint.", team_id)


def _write(team_id: UUID, new: Checkpoint) -> None:
    fields = new._asdict() | {"signature": _signature(team_id, new)}
    store().write(f"{team_id}.json", json.dumps(fields).encode())
