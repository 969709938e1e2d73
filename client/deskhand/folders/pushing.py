"""Copies from a local folder to a workspace."""

import os
import posixpath
import tarfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from io import FileIO

from deskhand.errors import FileNotFound, error
from deskhand.files import Name
from deskhand.folders.disk import PIECE_BYTES, Folder, api_name, item_from
from deskhand.folders.filters import leaving_out
from deskhand.folders.plans import Meter, Plan, Progress, Report, compare
from deskhand.folders.trees import Item, Tree, Untouched, filtered, item_of, list_all, parent
from deskhand.records import Entry
from deskhand.workspace import Workspace

_DELETED_AT_ONCE = 50_000
_KEEPS_CHANGING = "It kept changing while it was read."
_READ_TRIES = 3
_TYPES = {"file": tarfile.REGTYPE, "directory": tarfile.DIRTYPE, "symlink": tarfile.SYMTYPE}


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
    os.stat(local)  # This makes the error for a missing path name it as it was given.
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
        return _apply(workspace, top, plan, folder.open, progress)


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
        if not isinstance(item := folder.lstat(local_name), Item):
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
        return _apply(workspace, top, plan, lambda _: folder.open(local_name), progress)


def _absolute(path: str) -> str:
    return posixpath.normpath(posixpath.join("/workspace", path))


def _stat(workspace: Workspace, path: str) -> Entry | None:
    try:
        return workspace.files.stat(path, follow=True)
    except FileNotFound:
        return None


def _apply(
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
        except OSError as problem:  # The directory that it would replace must then stay.
            plan.give_up(path, f"{problem.strerror}.")
            plan.removals = {
                other: item
                for other, item in plan.removals.items()
                if not f"{other}/".startswith(f"{path}/")
            }
    outermost = [path for path in plan.removals if parent(path) not in plan.removals]
    surplus = [path for path in outermost if path not in plan.copies]
    remove([path for path in outermost if path in plan.copies])
    conflicts, changed = [], set()
    while plan.copies:
        meter = Meter(progress, "sending", plan.size)
        try:
            packed = _pack(plan, open_file, meter)
            imported = workspace.files.unpack(packed, top, keep_mac_metadata=True)
        except _ChangedWhileRead as problem:
            # The server keeps nothing of an archive that is cut short, so the upload starts over.
            if problem.path in changed:
                plan.give_up(problem.path, _KEEPS_CHANGING)
            changed.add(problem.path)
            continue
        revisions.append(imported.revision)
        conflicts = [conflict.path.removeprefix(f"{top}/") for conflict in imported.conflicts]
        for skipped in imported.skipped:
            plan.give_up(skipped.path.removeprefix(f"{top}/"), skipped.reason, is_failure=False)
        break
    remove(surplus)
    return replace(plan.report(max(revisions, default=None)), conflicts=conflicts)


class _ChangedWhileRead(Exception):
    """A file changed after some of it was sent, so the archive must not be finished."""

    def __init__(self, path: str) -> None:
        self.path = path


def _pack(plan: Plan, open_file: Callable[[str], FileIO], meter: Meter) -> Iterator[bytes]:
    """Yields the plan's copies as a tar stream, in which no file mixes two versions. A file that
    cannot be read leaves the plan."""
    held = bytearray()  # A write for each small file would cost more than reading it.
    for path, item in list(plan.copies.items()):
        is_file = item.kind == "file"
        for piece in _member(plan, path, open_file, meter) if is_file else [_header(path, item)]:
            held += piece
            if len(held) >= PIECE_BYTES:
                yield bytes(held)
                held.clear()
    yield bytes(held) + bytes(2 * tarfile.BLOCKSIZE)


def _header(path: str, item: Item) -> bytes:
    info = tarfile.TarInfo(path)
    info.type, info.mode, info.mtime = _TYPES[item.kind], item.mode, item.mtime
    info.size, info.linkname = item.size, item.target
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def _member(
    plan: Plan, path: str, open_file: Callable[[str], FileIO], meter: Meter
) -> Iterator[bytes]:
    try:
        file = open_file(path)
    except FileNotFoundError:
        plan.give_up(path, "It vanished before it was read.", is_failure=False)
        return
    except OSError as problem:
        plan.give_up(path, f"{problem.strerror}.")
        return
    with file:
        for _ in range(_READ_TRIES):
            item = _now(file)
            piece = os.pread(file.fileno(), min(item.size, PIECE_BYTES), 0)
            if len(piece) == min(item.size, PIECE_BYTES) and _now(file) == item:
                break
        else:
            plan.give_up(path, _KEEPS_CHANGING)
            return
        plan.copies[path], sent = item, 0
        yield _header(path, item)
        while piece:
            yield piece
            meter.add(len(piece))
            sent += len(piece)
            piece = os.pread(file.fileno(), min(item.size - sent, PIECE_BYTES), sent)
        if item.size > PIECE_BYTES and (sent != item.size or _now(file) != item):
            raise _ChangedWhileRead(path)
        yield bytes(-sent % tarfile.BLOCKSIZE)


def _now(file: FileIO) -> Item:
    return item_from(os.fstat(file.fileno()))
