"""What has become of executions' changes: held back, lapsed, or undone."""

from collections.abc import Sequence
from typing import NamedTuple

from execution.models import Execution
from execution.services import changes, executions
from workspaces.access import Actor, gate
from workspaces.errors import suppress_codes
from workspaces.models import Workspace
from workspaces.store import held
from workspaces.store.undo_status import UndoStatus
from workspaces.stores import open_store


class Fate(NamedTuple):
    held_until: int | None = None  # It is in nanoseconds.
    has_lapsed: bool = False
    undo_status: str = ""


def held_names(actor: Actor, workspace: Workspace) -> list[str]:
    with gate(actor, executions.LIST, workspace), open_store(workspace) as store:
        return list(held.deadlines(store))


def of(actor: Actor, workspace: Workspace, listed: Sequence[Execution]) -> dict[str, Fate]:
    """It adds to a listing, whose event has been written. The store decides what is held, since
    newer changes can push older ones out before their time."""
    with gate(actor, executions.LIST, workspace), open_store(workspace) as store:
        firsts = {one.name: min(one.revisions, default=one.revision) for one in listed}
        since = min(filter(None, firsts.values()), default=store.head().number)
        deadlines, undo_status, found = held.deadlines(store), UndoStatus(store, since), {}
        for one in listed:
            until, first, undone = deadlines.get(one.name), firsts[one.name], ""
            with suppress_codes("EEXPIRED"):
                if first and undo_status.may_be_undone(first):
                    undone = undo_status.of(changes.revisions_of(one, store), in_list=True)
            found[one.name] = Fate(until, one.was_held and not until, undone)
        return found
