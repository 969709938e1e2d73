"""From a local folder to a workspace."""

import os
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace
from io import FileIO

from deskhand.errors import FileNotFound, error
from deskhand.files import Name
from deskhand.folders.disk import Folder, api_name
from deskhand.folders.filters import leaving_out
from deskhand.folders.listing import filtered, item_of, list_all
from deskhand.folders.packing import KEEPS_CHANGING, Torn, pack
from deskhand.folders.plans import Plan, compare
from deskhand.folders.reports import Meter, Progress, Report
from deskhand.folders.trees import Item, Tree, Untouched, parent
from deskhand.records import Entry, Imported
from deskhand.workspace import Workspace

_DELETED_AT_ONCE = 50_000


def push(
    workspace: Workspace,
    local: Name,
    path: Name = "",
    *,
    delete: bool = False,
    exclude: str | Sequence[str] = (),
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Makes `path` hold what the folder `local` holds. A file goes to `path`, or into it if that
    is a directory or ends in a slash."""
    local, path = os.fspath(local), os.fspath(path)
    os.stat(local)  # So that the error for a missing one names it as it was given.
    if not os.path.isdir(local):
        return _push_file(workspace, local, path, dry_run, progress)
    found = _stat(workspace, path)
    if found and found.type != "directory":
        raise error("ENOTDIR", f"{found.path} is not a directory.", path=found.path)
    top = found.path if found else _absolute(path)
    leave_out = leaving_out(exclude, workspace.info().local_paths, top)
    target = filtered(list_all(workspace, top), leave_out) if found else {}
    with Folder(local) as folder:
        source = folder.scan(leave_out)
        if delete:
            mounts = (mount.path.removeprefix(f"{top}/") for mount in workspace.mounts.list())
            target |= {at: Untouched() for at in mounts if at in target and at not in source}
        plan = compare(source, target, folder.hash, delete=delete, progress=progress)
        if dry_run:
            return plan.report(None)
        if not (found or plan.copies):
            return plan.report(workspace.files.mkdir(top, exist_ok=True).revision)
        return _carry_out(workspace, top, plan, folder.open, progress)


def _push_file(
    workspace: Workspace, local: str, path: str, dry_run: bool, progress: Progress | None
) -> Report:
    found = _stat(workspace, path)
    if path.endswith("/") or (found and found.type == "directory"):
        path = posixpath.join(path, api_name(os.path.basename(local)))
        found = _stat(workspace, path)
    top, name = posixpath.split(found.path if found else _absolute(path))
    above, local_name = os.path.split(os.path.realpath(local))
    local_name = api_name(local_name)
    with Folder(above) as folder:
        if not isinstance(item := folder.look(local_name), Item):
            raise error("EINVAL", f"{local} is neither a file nor a folder.")
        target: Tree = {name: item_of(found)} if found else {}
        plan = compare(
            {name: item},
            target,
            lambda _, meter: folder.hash(local_name, meter),
            delete=False,
            progress=progress,
        )
        if dry_run:
            return plan.report(None)
        return _carry_out(workspace, top, plan, lambda _: folder.open(local_name), progress)


def _absolute(path: str) -> str:
    return posixpath.normpath(posixpath.join("/workspace", path))


def _stat(workspace: Workspace, path: str) -> Entry | None:
    try:
        return workspace.files.stat(path, follow=True)
    except FileNotFound:
        return None


def _carry_out(
    workspace: Workspace,
    top: str,
    plan: Plan,
    open_file: Callable[[str], FileIO],
    progress: Progress | None,
) -> Report:
    """Deletes last what it can, so that an upload that fails has cost nothing."""
    revisions: list[int] = []

    def remove(paths: list[str]) -> None:
        for at in range(0, len(paths), _DELETED_AT_ONCE):
            some = paths[at : at + _DELETED_AT_ONCE]
            revisions.append(workspace.files.delete_all([f"{top}/{path}" for path in some]))

    for path in [p for p in plan.removals if p in plan.copies and plan.copies[p].kind == "file"]:
        try:
            open_file(path).close()
        except OSError as problem:  # So the directory that it would replace stays.
            plan.give_up(path, f"{problem.strerror}.")
            plan.removals = {
                other: item
                for other, item in plan.removals.items()
                if not f"{other}/".startswith(f"{path}/")
            }
    outermost = [path for path in plan.removals if parent(path) not in plan.removals]
    surplus = [path for path in outermost if path not in plan.copies]
    remove([path for path in outermost if path in plan.copies])
    conflicts = []
    if imported := _upload(workspace, top, plan, open_file, progress):
        revisions.append(imported.revision)
        conflicts = [conflict.path.removeprefix(f"{top}/") for conflict in imported.conflicts]
        for skipped in imported.skipped:
            plan.give_up(skipped.path.removeprefix(f"{top}/"), skipped.reason, is_failure=False)
    remove(surplus)
    return replace(plan.report(max(revisions, default=None)), conflicts=conflicts)


def _upload(
    workspace: Workspace,
    top: str,
    plan: Plan,
    open_file: Callable[[str], FileIO],
    progress: Progress | None,
) -> Imported | None:
    """The server keeps nothing of an archive that is cut short, so it can start over."""
    torn: set[str] = set()
    while plan.copies:
        meter = Meter(progress, "sending", plan.size)
        try:
            return workspace.files.unpack(pack(plan, open_file, meter), top)
        except Torn as problem:
            if problem.path in torn:
                plan.give_up(problem.path, KEEPS_CHANGING)
            torn.add(problem.path)
    return None
