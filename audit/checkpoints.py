"""The signed end of each chain, kept outside the database so that a cut tail shows."""

import hmac
import json
import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from django.conf import settings

from audit import prepared, signing
from audit.models import Event

log = logging.getLogger(__name__)

_reported: set[UUID] = set()


class Checkpoint(NamedTuple):
    seq: int
    hash: str


class ForgedCheckpoint(Exception):
    pass


def _path(team_id: UUID) -> Path:
    return Path(settings.AUDIT_CHECKPOINT_DIR, f"{team_id}.json")


def _signature(team_id: UUID, checkpoint: Checkpoint) -> str:
    return signing.sign("checkpoint", str(team_id), *checkpoint)


def teams() -> set[UUID]:
    found = set()
    for path in Path(settings.AUDIT_CHECKPOINT_DIR).glob("*.json"):
        with suppress(ValueError):
            found.add(UUID(path.stem))
    return found


def read(team_id: UUID) -> Checkpoint | None:
    try:
        fields = json.loads(_path(team_id).read_bytes())
        checkpoint = Checkpoint(fields["seq"], fields["hash"])
        if hmac.compare_digest(fields["signature"], _signature(team_id, checkpoint)):
            return checkpoint
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        pass
    raise ForgedCheckpoint


def tail(team_id: UUID) -> Checkpoint:
    for newest in prepared.select(Event, team_id=team_id, last_by="seq"):
        return Checkpoint(newest.seq, newest.hash)
    return Checkpoint(0, signing.GENESIS)


def begin(team_id: UUID) -> None:
    """Before a chain's first event, so that a chain without a checkpoint is always a fault."""
    if not _path(team_id).exists():
        _write(team_id, Checkpoint(0, signing.GENESIS))


def _holds(team_id: UUID, checkpoint: Checkpoint) -> bool:
    signed = Event.objects.filter(team_id=team_id, seq=checkpoint.seq, hash=checkpoint.hash)
    return signed.exists() or not checkpoint.seq


def sound(team_id: UUID) -> Checkpoint | None:
    """The checkpoint, if it is genuine and the chain still has the event that it signed."""
    with suppress(ForgedCheckpoint):
        if (found := read(team_id)) and _holds(team_id, found):
            return found
    return None


def advance(team_id: UUID) -> None:
    """A checkpoint that is missing, or that the chain no longer leads through, is evidence.
    It stays as it is, for `verify` to report."""
    old = None
    with suppress(ForgedCheckpoint):
        old = read(team_id)
    new = tail(team_id)
    if new == old:
        return
    if (old and _holds(team_id, old)) or settings.AUDIT_START_OVER:
        _write(team_id, new)
    elif team_id not in _reported:
        _reported.add(team_id)
        log.error("The audit log of team %s does not match its checkpoint.", team_id)


def _write(team_id: UUID, new: Checkpoint) -> None:
    path = _path(team_id)
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump(new._asdict() | {"signature": _signature(team_id, new)}, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)
