"""Copies from a workspace to a local folder, and trusts neither its files nor the server."""

import errno
import io
import os
import posixpath
import tarfile
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

from blake3 import blake3

from deskhand.errors import DeskhandError, error
from deskhand.files import Name
from deskhand.folders.disk import PIECE_BYTES, Folder, api_name
from deskhand.folders.filters import leaving_out
from deskhand.folders.plans import Meter, Plan, Progress, Report, compare
from deskhand.folders.spelling import Spelling, aliases
from deskhand.folders.trees import (
    Item,
    Tree,
    ancestors,
    checked,
    filtered,
    is_directory,
    item_of,
    list_all,
    parent,
)
from deskhand.workspace import Workspace

_NEEDED_MODES = {"file": 0o400, "directory": 0o500, "symlink": 0}  # The next comparison reads them.
_FATAL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
# These are costs, measured as the bytes that could be moved in that time.
_REQUEST = 1 << 20
_MEMBER = 16 << 10

Contents = Generator[tuple[str, Iterator[bytes]], None, None]


def pull(
    workspace: Workspace,
    local: Name,
    path: Name = "",
    *,
    revision: int | None = None,
    delete: bool = False,
    exclude: str | Sequence[str] = (),
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Makes the folder `local` hold what `path` holds. A file goes to `local`, or into it if that
    is a folder or ends in a slash."""
    local, path = os.fspath(local), os.fspath(path)
    if not local:
        raise error("EINVAL", "The local path cannot be empty.")
    if revision is None:
        list(workspace.files.find(path=path, limit=1))  # This loads mounts, which makes a revision.
    info = workspace.info()
    at = (info.revision or 0) if revision is None else revision
    top = workspace.files.stat(path, follow=True, revision=at)
    local_paths = info.local_paths

    if top.type == "directory":
        listed = {name: _usable(item) for name, item in list_all(workspace, top.path, at).items()}

        def contents(wanted: set[str]) -> Contents:
            return _fetch(workspace, top.path, at, listed, wanted)
    else:
        local, name = _file_destination(local, path)
        listed, delete = {name: _usable(item_of(top))}, False
        exclude, local_paths = (), []

        def contents(wanted: set[str]) -> Contents:
            yield from ((name, workspace.files.stream(path, revision=at)) for name in wanted)

    make_filter = partial(leaving_out, exclude, local_paths, top.path)
    if not os.path.lexists(local):
        if dry_run:
            with Folder(next(filter(os.path.isdir, Path(local).absolute().parents))) as above:
                spelling = Spelling(lambda _, *names: above.are_same("", *names))
                source = filtered(listed, spelling.filter(make_filter))
                source = spelling.without_clashes(source, lambda _: set())
            return compare(source, {}, lambda *_: None, delete=False, progress=None).report(at)
        os.makedirs(local, exist_ok=True)
    with Folder(local) as folder:
        spelling, names_in = Spelling(folder.are_same), cache(folder.names_in)
        leave_out = spelling.filter(make_filter)
        source = spelling.without_clashes(filtered(listed, leave_out), names_in)
        source = filtered(source, aliases(folder, names_in))
        target = folder.scan(leave_out) if delete else _counterparts(folder, source)
        plan = compare(source, target, folder.hash, delete=delete, progress=progress)
        if not dry_run:
            _apply(folder, plan, contents, Meter(progress, "receiving", plan.size))
        return plan.report(at)


def _usable(item: Item) -> Item:
    return item._replace(mode=item.mode | _NEEDED_MODES[item.kind])


def _file_destination(local: str, path: str) -> tuple[str, str]:
    """Returns the folder and the name. The name is the caller's, and never the server's."""
    if local.endswith("/") or os.path.isdir(local):
        return local, checked(posixpath.basename(posixpath.normpath(path)))
    if os.path.islink(local):
        raise error("EINVAL", f"{local} is a link. Name the file itself, or remove the link.")
    above, name = os.path.split(local)
    return above or ".", checked(api_name(name))


def _counterparts(folder: Folder, source: Tree) -> Tree:
    """Reads only the source's paths, since the rest of the folder may be far larger."""
    found: Tree = {}
    for path in source:
        is_reachable = not parent(path) or is_directory(found.get(parent(path)))
        if is_reachable and (item := folder.lstat(path)) is not None:
            found[path] = item
    return found


def _apply(
    folder: Folder, plan: Plan, contents: Callable[[set[str]], Contents], meter: Meter
) -> None:
    # Removals come first, since where case is ignored, a surplus name may be a wanted file's too.
    for path in reversed(list(plan.removals)):
        with _skip_on_error(plan, path):
            folder.remove(path)
    for path, item in list(plan.copies.items()):
        with _skip_on_error(plan, path):
            if item.kind == "directory":
                folder.make_directory(path, item)
            elif item.kind == "symlink":
                folder.link(path, item)
    wanted = {path for path, item in plan.copies.items() if item.kind == "file"}
    with closing(contents(wanted)) as files:
        for path, pieces in files:
            with _skip_on_error(plan, path):
                item = plan.copies[path]
                folder.write(path, item, _verified(path, item, pieces, meter))


@contextmanager
def _skip_on_error(plan: Plan, path: str) -> Iterator[None]:
    """One path that the local system refuses does not stop the others."""
    try:
        yield
    except DeskhandError:
        raise
    except OSError as problem:
        if problem.errno in _FATAL_ERRORS:
            raise OSError(problem.errno, problem.strerror, path) from None
        plan.removals.pop(path, None)
        plan.give_up(path, f"{problem.strerror}.")


def _fetch(
    workspace: Workspace, top: str, revision: int, listed: dict[str, Item], wanted: set[str]
) -> Contents:
    """Yields each wanted path once, and gets a directory as an archive where that is cheaper. A
    file's pieces can be read until the next file is asked for."""
    missing = set(wanted)
    for directory in _worth_an_archive(listed, wanted):
        with closing(workspace.files.export(f"{top}/{directory}", revision=revision)) as archive:
            for name, pieces in _members(archive):
                # A member's name only ever picks among the paths that were listed and checked.
                if (path := f"{directory}/{name}" if directory else name) in missing:
                    missing.remove(path)
                    yield path, pieces
    # These include the later names of a hard link, for which an archive has no contents.
    for path in sorted(missing):
        with closing(workspace.files.stream(f"{top}/{path}", revision=revision)) as pieces:
            yield path, pieces


def _verified(path: str, item: Item, pieces: Iterable[bytes], meter: Meter) -> Iterator[bytes]:
    hasher, size = blake3(), 0
    try:
        for piece in pieces:
            if (size := size + len(piece)) > item.size:
                break
            hasher.update(piece)
            meter.add(len(piece))
            yield piece
    except tarfile.TarError:
        size = -1
    if size != item.size or hasher.hexdigest() != item.hash:
        raise error("EPROTO", f"What the server sent for {path} is not what it listed.")


def _worth_an_archive(listed: dict[str, Item], wanted: set[str]) -> list[str]:
    whole: Counter[str] = Counter()  # This is the cost of all that a directory holds.
    parts: Counter[str] = Counter()  # This is the least that its wanted files cost otherwise.
    chosen = set()
    for path, item in reversed(listed.items()):
        whole[parent(path)] += whole[path] + item.size + _MEMBER
        if whole[path] + _REQUEST < parts[path]:
            chosen.add(path)
            parts[path] = whole[path] + _REQUEST
        parts[parent(path)] += item.size + _REQUEST if path in wanted else parts[path]
    if whole[""] + _REQUEST < parts[""]:
        return [""]
    return sorted(path for path in chosen if chosen.isdisjoint(ancestors(path)))


class _Reader(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = filter(None, pieces), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._rest.readinto(buffer)):
            self._rest = io.BytesIO(next(self._pieces, b""))
        return size or self._rest.readinto(buffer)


def _members(archive: Iterator[bytes]) -> Iterator[tuple[str, Iterator[bytes]]]:
    reader = io.BufferedReader(_Reader(archive))
    try:
        with tarfile.open(fileobj=reader, mode="r|", encoding="utf-8") as members:
            while info := members.next():
                cast(Any, members).members.clear()
                if info.isreg() and (file := members.extractfile(info)):
                    yield info.name, iter(partial(file.read, PIECE_BYTES), b"")
    except (tarfile.TarError, ValueError) as problem:
        raise error("EPROTO", f"The server's archive cannot be read: {problem}.") from None
