"""From a workspace to a local folder. Neither its contents nor the server's replies are trusted."""

import errno
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path

from deskhand.errors import DeskhandError, error
from deskhand.files import Name
from deskhand.folders.disk import Folder, api_name
from deskhand.folders.fetching import Contents, fetch, verified
from deskhand.folders.filters import leaving_out
from deskhand.folders.listing import filtered, item_of, list_all
from deskhand.folders.plans import Plan, compare
from deskhand.folders.reports import Meter, Progress, Report
from deskhand.folders.spelling import Spelling, aliases
from deskhand.folders.trees import Item, Tree, checked, is_directory, parent
from deskhand.workspace import Workspace

_NEEDED_MODES = {"file": 0o400, "directory": 0o500, "symlink": 0}  # For the next comparison.
_HOPELESS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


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
        list(workspace.files.find(path=path, limit=1))  # Loads mounts, which makes a revision.
    info = workspace.info()
    at = (info.revision or 0) if revision is None else revision
    top = workspace.files.stat(path, follow=True, revision=at)
    local_paths = info.local_paths

    if top.type == "directory":
        listed = {name: _usable(item) for name, item in list_all(workspace, top.path, at).items()}

        def contents(wanted: set[str]) -> Contents:
            return fetch(workspace, top.path, at, listed, wanted)
    else:
        local, name = _place_for_file(local, path)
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
            _carry_out(folder, plan, contents, Meter(progress, "receiving", plan.size))
        return plan.report(at)


def _usable(item: Item) -> Item:
    return item._replace(mode=item.mode | _NEEDED_MODES[item.kind])


def _place_for_file(local: str, path: str) -> tuple[str, str]:
    """The name is the caller's, and never the server's."""
    if local.endswith("/") or os.path.isdir(local):
        return local, checked(posixpath.basename(posixpath.normpath(path)))
    if os.path.islink(local):
        raise error("EINVAL", f"{local} is a link. Name the file itself, or remove the link.")
    above, name = os.path.split(local)
    return above or ".", checked(api_name(name))


def _counterparts(folder: Folder, source: Tree) -> Tree:
    """Without the rest of the folder, which may be far larger."""
    found: Tree = {}
    for path in source:
        is_reachable = not parent(path) or is_directory(found.get(parent(path)))
        if is_reachable and (item := folder.look(path)) is not None:
            found[path] = item
    return found


def _carry_out(
    folder: Folder, plan: Plan, contents: Callable[[set[str]], Contents], meter: Meter
) -> None:
    # First, since where case is ignored, a surplus name may be a wanted file's too.
    for path in reversed(list(plan.removals)):
        with _alone(plan, path):
            folder.remove(path)
    for path, item in list(plan.copies.items()):
        with _alone(plan, path):
            if item.kind == "directory":
                folder.make_directory(path, item)
            elif item.kind == "symlink":
                folder.link(path, item)
    wanted = {path for path, item in plan.copies.items() if item.kind == "file"}
    with closing(contents(wanted)) as files:
        for path, pieces in files:
            with _alone(plan, path):
                item = plan.copies[path]
                folder.write(path, item, verified(path, item, pieces, meter))


@contextmanager
def _alone(plan: Plan, path: str) -> Iterator[None]:
    """One path that the local system refuses does not stop the others."""
    try:
        yield
    except DeskhandError:
        raise
    except OSError as problem:
        if problem.errno in _HOPELESS:
            raise OSError(problem.errno, problem.strerror, path) from None
        plan.removals.pop(path, None)
        plan.give_up(path, f"{problem.strerror}.")
