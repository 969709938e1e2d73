"""Changing files. Each call is one revision."""

import posixpath
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from primitives import paths
from primitives.errors import DeskhandError, path_error
from workspaces import hooks, mounting
from workspaces.access import Action, Actor, Operation, operation
from workspaces.errors import suppress_codes
from workspaces.models import Scope, Workspace
from workspaces.services.revisions import audit_revisions
from workspaces.store import Draft, Entry, Revision, Store, Tree, edits
from workspaces.store.nodes import FILE, Node
from workspaces.stores import open_store

DELETE = Action("file.delete", (Scope.WRITE,))
EDIT = Action("file.edit", (Scope.READ, Scope.WRITE))  # Its errors and its diff show the file.
MKDIR = Action("file.mkdir", (Scope.WRITE,))
MOVE = Action("file.move", (Scope.WRITE,))
COPY = Action("file.copy", (Scope.WRITE,))
SYMLINK = Action("file.symlink", (Scope.WRITE,))
CHMOD = Action("file.chmod", (Scope.WRITE,))
TOUCH = Action("file.touch", (Scope.WRITE,))


class Written(NamedTuple):
    revision: Revision
    entry: Entry


@dataclass(frozen=True)
class Condition:
    """These are hashes that a file must have, or must not. "*" matches anything that exists."""

    match: frozenset[str] | None = None
    none_match: frozenset[str] = frozenset()

    def mismatch(self, node: Node | None, path: bytes) -> DeskhandError | None:
        if self.match is None or _tags(node) & self.match:
            return None
        return _unmet(path, "has changed" if node else "does not exist")

    def excludes(self, node: Node | None) -> bool:
        return bool(_tags(node) & self.none_match)

    def check(self, tree: Tree, path: bytes) -> None:
        if self.match is None and not self.none_match:
            return
        node = tree.resolve(path).node
        if error := self.mismatch(node, path):
            raise error
        if self.excludes(node):
            raise _unmet(path, "already exists")


def _tags(node: Node | None) -> set[str]:
    if node is None:
        return set()
    return {"*", node.data.hex()} if node.kind == FILE else {"*"}


def _unmet(path: bytes, reason: str) -> DeskhandError:
    return DeskhandError("EPRECONDITION", f"{paths.absolute(path)} {reason}.", path)


def committed(op: Operation, store: Store) -> None:
    """Writes the new revision's event, which stands for the operation's own."""
    assert op.workspace is not None
    op.is_recorded = True
    audit_revisions(op.workspace, store)


def _commit(
    actor: Actor,
    action: Action,
    workspace: Workspace,
    path: bytes,
    change: Callable[[Draft], Entry],
    *targets: bytes,
    **detail: Any,
) -> Written:
    """Commits `change`. The event names `path`, which is also what changes unless `targets` do."""
    with operation(actor, action, workspace, path) as op, open_store(workspace) as store:
        op.detail = detail
        mounting.load_for(actor.name, workspace, path, *targets, below=action == COPY)
        in_use = hooks.execution.files_in_use(workspace) if action in (DELETE, MOVE, COPY) else None
        hooks.execution.commit_work_at(workspace, lambda: targets or [path])

        def checked(draft: Draft) -> Entry:
            entry = change(draft)
            if in_use:
                in_use.require_in_place(draft)
            return entry

        written = Written(*store.edit(op.author(path), checked))
        committed(op, store)
    return written


def delete(
    actor: Actor,
    workspace: Workspace,
    path: bytes,
    *,
    recursive: bool = False,
    condition: Condition | None = None,
) -> Written:
    def change(draft: Draft) -> Entry:
        if condition:
            condition.check(draft, path)
        return draft.remove(path, recursive=recursive)

    return _commit(actor, DELETE, workspace, path, change, recursive=recursive)


def delete_all(actor: Actor, workspace: Workspace, unwanted: Sequence[bytes]) -> Written:
    """Deletes paths with their contents, ignoring missing ones. The result's entry is the root."""

    def change(draft: Draft) -> Entry:
        for path in unwanted:
            with suppress_codes("ENOENT", "ENOTDIR"):
                draft.remove(path, recursive=True)
        return draft.find(b"")

    above = posixpath.commonpath([paths.plain(path) for path in unwanted])
    return _commit(actor, DELETE, workspace, above, change, *unwanted, paths=len(unwanted))


def edit(
    actor: Actor,
    workspace: Workspace,
    path: bytes,
    apply: Callable[[bytes], edits.Edited],
    count: int,
) -> tuple[Written, edits.Edited]:
    """Reads and writes under one lock, so that no other write can come between."""
    made: list[edits.Edited] = []

    def change(draft: Draft) -> Entry:
        node = draft.find_file(path).node
        if node.size > edits.MOST_BYTES:
            message = f"A file to edit may hold {edits.MOST_BYTES} bytes. Use a command."
            raise DeskhandError("EFBIG", message, path)
        made.append(apply(b"".join(draft.read(node))))
        return draft.write(path, draft.staging.add([made[0].data]))

    return _commit(actor, EDIT, workspace, path, change, edits=count), made[0]


def mkdir(
    actor: Actor, workspace: Workspace, path: bytes, mode: int = 0o755, exist_ok: bool = False
) -> Written:
    def change(draft: Draft) -> Entry:
        if exist_ok and (node := draft.resolve(path).node) and node.is_dir:
            return draft.find(path)
        return draft.mkdir(path, mode=mode, parents=True)

    return _commit(actor, MKDIR, workspace, path, change)


def _check_destination(tree: Tree, path: bytes, replace: bool, if_match: str | None) -> None:
    """With `if_match`, the destination must be a file that has this hash."""
    taken = tree.resolve(path, follow=False)
    if taken.node and not replace:
        raise path_error("EEXIST", taken.path)
    if if_match and (error := Condition(frozenset([if_match])).mismatch(taken.node, path)):
        raise error


def move(
    actor: Actor,
    workspace: Workspace,
    source: bytes,
    destination: bytes,
    *,
    replace: bool = True,
    if_match: str | None = None,
) -> Written:
    def change(draft: Draft) -> Entry:
        _check_destination(draft, destination, replace, if_match)
        return draft.move(source, destination, parents=True)

    shown = paths.absolute(destination)
    return _commit(actor, MOVE, workspace, source, change, source, destination, destination=shown)


def copy(
    actor: Actor,
    workspace: Workspace,
    source: bytes,
    destination: bytes,
    *,
    replace: bool = True,
    if_match: str | None = None,
) -> Written:
    def change(draft: Draft) -> Entry:
        _check_destination(draft, destination, replace, if_match)
        return draft.copy(source, destination, parents=True)

    shown = paths.absolute(destination)
    return _commit(actor, COPY, workspace, source, change, source, destination, destination=shown)


def symlink(actor: Actor, workspace: Workspace, path: bytes, target: bytes) -> Written:
    def change(draft: Draft) -> Entry:
        return draft.symlink(path, target, parents=True)

    return _commit(actor, SYMLINK, workspace, path, change, link_target=paths.text(target[:4096]))


def chmod(actor: Actor, workspace: Workspace, path: bytes, mode: int) -> Written:
    return _commit(actor, CHMOD, workspace, path, lambda d: d.chmod(path, mode), mode=f"{mode:04o}")


def touch(actor: Actor, workspace: Workspace, path: bytes, mtime_ns: int | None = None) -> Written:
    def change(draft: Draft) -> Entry:
        return draft.set_mtime(path, time.time_ns() if mtime_ns is None else mtime_ns, follow=False)

    return _commit(actor, TOUCH, workspace, path, change)
