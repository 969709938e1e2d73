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

from audit import chain, signing
from audit.models import Event

log = logging.getLogger(__name__)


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


def advance(team_id: UUID) -> None:
    """A checkpoint that the chain no longer leads through is evidence, and stays as it is."""
    try:
        old = read(team_id)
    except ForgedCheckpoint:
        log.error("The audit checkpoint of team %s has a wrong signature.", team_id)
        return
    new = Checkpoint(*chain.tail(team_id))
    if new == old or not (old or new.seq):
        return
    if old and not Event.objects.filter(team_id=team_id, seq=old.seq, hash=old.hash).exists():
        log.error("The audit log of team %s no longer holds its signed checkpoint.", team_id)
        return
    path = _path(team_id)
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump(new._asdict() | {"signature": _signature(team_id, new)}, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)
