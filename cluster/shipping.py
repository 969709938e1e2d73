"""Sending a workspace's changes to its replica, and holding replies back until they are there."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db import DatabaseError
from django.db.models.functions import Now

from cluster import bucket, outbox, sweeping, usage_locks
from cluster.models import REPLICAS, Replica, prefix_of
from primitives import disk
from primitives.errors import DeskhandError
from telemetry import metrics, spans
from workspaces.errors import Moved
from workspaces.models import Workspace
from workspaces.store import locks
from workspaces.store.database import Database
from workspaces.store.replicas.exporting import Changing, Depth, Export, Exported
from workspaces.store.replicas.parts import Part, Position

MERGE_STEPS = 32  # From this many steps on, a periodic task merges them.
_MOST_STEPS = 256  # From this many on, the writer merges them itself.
_TRIES = 5

_SECONDS = metrics.Histogram("ship_seconds", "Shipments to a replica, failed ones too.")
_BYTES = metrics.Counter("shipped_bytes", "What was uploaded to replicas.")
_FAILURES = metrics.Counter("ship_failures", "Shipments that failed.")


class Receipt(NamedTuple):
    """A receipt records in the folder what the replica holds, so that a read needs no query."""

    serial: int = 0
    position: Position | None = None
    has_failed: bool = False

    @classmethod
    def of(cls, folder: Path) -> "Receipt":
        try:
            serial, position, has_failed = json.loads((folder / "receipt").read_bytes())
        except (FileNotFoundError, ValueError):  # A power cut may leave it empty.
            return cls()
        return cls(serial, position and Position(*position), has_failed)

    def save(self, folder: Path) -> None:
        disk.replace(folder / "receipt", json.dumps(self).encode())


def require_replicating(workspace: Workspace) -> None:
    if not settings.SHIP_SECONDS and Receipt.of(workspace.folder).has_failed:
        ship(workspace)


def wait_replicated(
    workspace: Workspace, db: Database | None = None, *, always: bool = False
) -> None:
    position = Position.of(db) if db else _position(workspace)
    if position == Receipt.of(workspace.folder).position and not outbox.entries_of(workspace):
        return
    if settings.SHIP_SECONDS and not always:
        outbox.add(workspace, key="-".join(map(str, position)))
        # The entry comes first, so an eviction either ships this change or is seen here.
        if not usage_locks.is_leaving(workspace) and workspace.folder.exists():
            return
    ship(workspace)


def _position(workspace: Workspace) -> Position:
    if not workspace.folder.exists():
        raise Moved
    with closing(Database(workspace.store_path)) as db:
        return Position.of(db)


@contextmanager
def _shipping_lock(workspace: Workspace, seconds: float) -> Iterator[None]:
    try:
        fd = locks.acquire_within(workspace.folder / "ship.lock", seconds)
    except FileNotFoundError:
        raise Moved from None
    if fd is None:
        raise _in_doubt("Shipping to the object storage is taking long.")
    try:
        yield
    finally:
        os.close(fd)


def _in_doubt(reason: str) -> DeskhandError:
    return DeskhandError("EUNAVAILABLE", f"{reason} A change may yet take effect.")


def ship(workspace: Workspace, depth: Depth = Depth.APPEND) -> None:
    """Brings the replica up to date. Callers that wait together usually share one shipment."""
    wanted, entries = _position(workspace), outbox.entries_of(workspace)
    # Any other litter waits for the heartbeat, so that a write does not wait for a delete.
    is_swept = depth or _is_erasing(workspace, wanted, entries)
    _ship_in_turn(workspace, wanted, entries, depth)
    if is_swept:
        with sweeping.postponing_failure(workspace.pk), suppress(Moved):
            sweep(workspace)


def _is_erasing(workspace: Workspace, wanted: Position, entries: list[Path]) -> bool:
    shipped = Receipt.of(workspace.folder).position
    if shipped and shipped.purged != wanted.purged:
        return True
    with suppress(FileNotFoundError):  # Another caller has shipped them meanwhile.
        return outbox.ERASE in outbox.names_in(entries)
    return False


def _ship_in_turn(
    workspace: Workspace, wanted: Position, entries: list[Path], depth: Depth
) -> None:
    # In an outage one caller tries, and the others give their threads back.
    had_failed = Receipt.of(workspace.folder).has_failed
    with _shipping_lock(workspace, 1 if had_failed else settings.SHIP_PATIENCE_SECONDS):
        receipt = Receipt.of(workspace.folder)
        if receipt.has_failed and not had_failed:
            raise _in_doubt("Shipping to the object storage has just failed.")
        is_served = receipt.position == wanted and not any(entry.exists() for entry in entries)
        if is_served and not (depth or receipt.has_failed):
            outbox.clear(workspace, [])
            return
        try:
            with spans.span("ship"), _SECONDS.timing():
                _ship(workspace, receipt, depth)
        except (DeskhandError, DatabaseError, OSError) as error:
            if not workspace.folder.exists():
                raise Moved from None
            _FAILURES.add()
            Receipt.of(workspace.folder)._replace(has_failed=True).save(workspace.folder)
            outbox.add(workspace, key="again")
            if isinstance(error, DatabaseError):
                raise _in_doubt("The control database cannot be used.") from error
            if isinstance(error, DeskhandError) and type(error) is not Moved:
                raise _in_doubt(error.message) if error.code == "EUNAVAILABLE" else error from None
            raise


def _ship(workspace: Workspace, receipt: Receipt, depth: Depth) -> None:
    replica = Replica.objects.using(REPLICAS).filter(pk=workspace.pk, epoch=workspace.epoch).first()
    # A receipt that is behind means that this disk is an older copy.
    if replica is None or receipt.serial < replica.serial:
        raise Moved
    pending = outbox.entries_of(workspace)
    names = outbox.names_in(pending)
    depth = max(
        depth, Depth.ERASE if outbox.ERASE in names else Depth(replica.steps >= _MOST_STEPS)
    )
    position = replica.position
    # A commit whose reply was lost may still land, until another takes its serial number.
    is_in_doubt = receipt.serial > replica.serial
    if depth or names or is_in_doubt or position != _position(workspace):
        exported = _export(workspace, replica.chain, names - {outbox.ERASE}, depth)
        receipt._replace(serial=replica.serial + 1).save(workspace.folder)
        _commit(workspace, replica, exported)
        position = replica.position
    Receipt(replica.serial, position).save(workspace.folder)
    outbox.clear(workspace, pending)


def _export(workspace: Workspace, chain: list[Part], names: set[str], depth: Depth) -> Exported:
    def new_name() -> str:
        return f"{workspace.epoch}-{secrets.token_hex(8)}"

    def upload(name: str, path: Path) -> None:
        with path.open("rb") as file:
            bucket.put(prefix_of(workspace.pk) + name, file)
        _BYTES.add(path.stat().st_size)

    for _ in range(_TRIES):
        with suppress(Changing):
            return Export(workspace.folder, new_name, upload).run(chain, names, depth)
    raise DeskhandError("EUNAVAILABLE", "An artifact keeps changing while it is shipped.")


def _commit(workspace: Workspace, replica: Replica, exported: Exported) -> None:
    chain, old = exported.chain, replica.chain
    fields = {
        "serial": replica.serial + 1,
        "parts": json.loads(json.dumps(chain)),
        "steps": sum(bool(part.reaches) for part in chain),
        "revision": chain[-1].reaches[0] if chain[-1].reaches else 0,
        "figures": exported.figures,
        "has_litter": replica.has_litter or not {*old} <= {*chain},
    }
    anew = {"has_expired": False, "rebased_at": Now()} if exported.depth >= Depth.REBASE else {}
    if not replica.unchanged().update(**fields, **anew):
        with suppress(DeskhandError):
            bucket.delete([prefix_of(workspace.pk) + part.name for part in {*chain} - {*old}])
        raise Moved
    vars(replica).update(fields)


def sweep(workspace: Workspace) -> None:
    """Holds the lock only to list the parts, so that no shipment waits for a slow delete."""
    rows = Replica.objects.using(REPLICAS).filter(pk=workspace.pk, epoch=workspace.epoch)
    with _shipping_lock(workspace, settings.SHIP_PATIENCE_SECONDS):
        if (replica := rows.filter(has_litter=True).first()) is None:
            return
        if Receipt.of(workspace.folder).serial > replica.serial:
            return  # A commit is in doubt, and its parts would look unused.
        if not (litter := sweeping.Litter.of(replica, replica.epoch)).names:
            litter.delete()  # A busy workspace's row stays unchanged only under the lock.
            return
    litter.delete()
