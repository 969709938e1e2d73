"""Watching a directory, by reading the revisions that follow."""

from collections.abc import Iterator
from typing import Literal, NamedTuple
from uuid import UUID
from weakref import WeakValueDictionary

from execution.services import container_files
from primitives import paths
from primitives.errors import DeskhandError
from toolkit.e2b.models import Sandbox, Watcher
from toolkit.e2b.services import files
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope
from workspaces.services import comparisons
from workspaces.store.diff import Change
from workspaces.store.nodes import FILE, Node
from workspaces.stores import open_store

WATCH = Action("file.watch", (Scope.READ,))

MOST = 64

_streamed: WeakValueDictionary[UUID, Watcher] = WeakValueDictionary()  # Each lasts with its stream.


class Event(NamedTuple):
    kind: Literal["create", "write", "chmod", "rename", "remove"]
    path: bytes  # It is relative to the workspace.
    node: Node | None


def start(
    actor: Actor, sandbox: Sandbox, path: bytes, *, is_polled: bool, **options: bool
) -> Watcher:
    workspace = sandbox.workspace
    real = files.find_directory(actor, workspace, path).path
    with operation(actor, WATCH, workspace, real), open_store(workspace) as store:
        stored = container_files.stored_path(workspace, real)
        if stored is None or workspace.limits.is_below_local(stored):
            message = f"{paths.text(real)} has no history, so it cannot be watched."
            raise DeskhandError("ENOTSUP", f"{message} Watch a directory in /home/user.")
        watcher = Watcher(sandbox=sandbox, path=stored, revision=store.head().number, **options)
        streams = sum(one.sandbox_id == sandbox.pk for one in list(_streamed.values()))
        if streams + sandbox.watchers.count() >= MOST:
            raise DeskhandError("EDQUOT", f"A sandbox may have {MOST} watchers. Stop one.")
        if is_polled:
            watcher.save()
        else:
            _streamed[watcher.id] = watcher
    return watcher


def _events(changes: list[Change]) -> Iterator[Event]:
    arrived = {new.ino for _, old, new in changes if new and not (old and old.ino == new.ino)}
    for path, old, new in changes:
        if old and not (new and new.kind == old.kind):
            yield Event("rename" if old.ino in arrived else "remove", path, None)
            old = None
        if new and not old:
            yield Event("create", path, new)
        if new and old and new.mode != old.mode:
            yield Event("chmod", path, new)
        if new and (new.data != old.data if old else new.kind == FILE and new.size):
            yield Event("write", path, new)


def advance(watcher: Watcher) -> list[Event]:
    """Returns what has happened since its last call."""
    top, found = bytes(watcher.path), list[Event]()
    with open_store(watcher.sandbox.workspace) as store:
        while revisions := store.revisions_after(watcher.revision):
            for revision in revisions:
                found += _events(comparisons.between(store, None, revision.number, top).changes())
            watcher.revision = revisions[-1].number
    below = (one for one in found if one.path != top)
    return [one for one in below if watcher.is_recursive or paths.split(one.path)[0] == top]


def _find(sandbox: Sandbox, watcher_id: UUID) -> Watcher:
    for watcher in sandbox.watchers.filter(pk=watcher_id):
        return watcher
    raise DeskhandError("ENOENT", "There is no such watcher. A pause ends them.")


def poll(actor: Actor, sandbox: Sandbox, watcher_id: UUID) -> tuple[Watcher, list[Event]]:
    with operation(actor, WATCH, sandbox.workspace):
        watcher = _find(sandbox, watcher_id)
        unchanged = sandbox.watchers.filter(pk=watcher_id, revision=watcher.revision)
        events = advance(watcher)
        # Of two polls at once, only one reports them.
        return watcher, events if unchanged.update(revision=watcher.revision) else []


def stop(actor: Actor, sandbox: Sandbox, watcher_id: UUID) -> None:
    with operation(actor, WATCH, sandbox.workspace):
        _find(sandbox, watcher_id).delete()
