"""Files outside /workspace. They are in the shared container, and have no history."""

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

from computerd import client
from computerd.inside.home import USER_HOME
from execution import lifecycle
from execution.container_tree import ContainerTree
from execution.requests import Request
from execution.services import containers, executions
from primitives import paths
from primitives.errors import DeskhandError, path_error
from workspaces.access import Action, Actor, Operation, gate, operation
from workspaces.errors import Denied
from workspaces.models import Scope, Workspace
from workspaces.services import reading
from workspaces.store import Entry, edits

READ = Action("container_file.read", (Scope.EXEC,))
WRITE = Action("container_file.write", (Scope.EXEC, Scope.WRITE))
EDIT = Action("container_file.edit", (Scope.EXEC, Scope.WRITE))
DELETE = Action("container_file.delete", (Scope.EXEC, Scope.WRITE))

NO_HISTORY = "Outside /workspace there is no history, diff or undo."
_SECONDS = 60


@dataclass(frozen=True)
class Source(reading.Source):
    """The services for listing and searching take this in place of a path in the workspace."""

    backend: str = ""
    sees_workspace: bool = False  # It may lead into /workspace, which must then be up to date.

    def tree(self, actor: Actor, seconds: float) -> ContainerTree:
        return _tree(actor, self.workspace, self.backend, seconds, self.sees_workspace)

    @contextmanager
    def opened(self, actor: Actor, action: Action) -> Iterator[ContainerTree]:
        own = Action(f"container_{action.name}", READ.scopes)
        with _operation(actor, own, self) as (_, tree):
            yield tree


def _tree(
    actor: Actor, workspace: Workspace, name: str, seconds: float, sees_workspace: bool = False
) -> ContainerTree:
    """Starts the container if need be. Whoever may not write sees nothing of others' processes,
    whose environment may hold secrets."""
    backend = containers.container_named(workspace, name)
    if backend.config.is_read_only:
        message = f"The backend {name} is read-only, so it has no container that lasts."
        raise DeskhandError("EROFS", message)
    asked = {"hides_processes": not actor.has(Scope.WRITE), "sees_workspace": sees_workspace}
    for attempt in range(3):
        if attempt:
            _start(actor, workspace, name)
        with suppress(client.NotRunning):
            connection = client.Connection(backend.folder(workspace), "files", **asked)
            return ContainerTree(connection, workspace.limits, seconds)
    raise DeskhandError("EUNAVAILABLE", "The container keeps stopping; see the server's log.")


def _start(actor: Actor, workspace: Workspace, backend: str) -> None:
    """An empty command passes the same admission as any other."""
    system = Actor("system", workspace.team_id, has_slot=actor.has_slot)
    execution = executions.start(system, workspace, Request("", backend=backend))
    if not (execution := lifecycle.wait(execution, _SECONDS)).is_final:
        raise DeskhandError("EUNAVAILABLE", "The container has not started yet.")
    if error := execution.error:
        raise DeskhandError(error["code"], error["message"])


@contextmanager
def _operation(
    actor: Actor, action: Action, source: Source, seconds: float = _SECONDS
) -> Iterator[tuple[Operation, ContainerTree]]:
    with operation(actor, action, source.workspace, source.path) as op:
        op.detail = {"backend": source.backend}
        with closing(source.tree(actor, seconds)) as tree:
            yield op, tree


def stored_path(workspace: Workspace, path: bytes) -> bytes | None:
    """Gives the relative form of a path in the container, or None if it is not the workspace's."""
    if workspace.is_user_home and paths.is_within(path, home := USER_HOME.encode()):
        return paths.relative(path, home)
    return paths.below_mount(path)


def locate(
    actor: Actor, workspace: Workspace, path: bytes, backend: str | None = None, follow: bool = True
) -> reading.Source:
    """Finds where a path leads. One that ends up in /workspace is the workspace's, so that no
    write escapes history and no read is stale."""
    if not paths.is_outside(path):
        return reading.Source(workspace, path)
    with gate(actor, Action(READ.name, ()), workspace, paths.absolute(path)):
        backend = backend or containers.usual_backend(workspace)
        if not (backend and actor.has(Scope.EXEC)):
            needs = "the scope exec" if backend else "a container"
            message = f"{paths.absolute(path)[:200]} is outside /workspace, which needs {needs}."
            raise Denied("EACCES", message)
        starts_inside = stored_path(workspace, path) is not None
        with closing(_tree(actor, workspace, backend, _SECONDS, starts_inside)) as tree:
            real = tree.resolve(path, follow=follow).path
    inside = stored_path(workspace, real)
    if inside is None or workspace.limits.is_below_local(inside):
        return Source(workspace, real, backend=backend)
    return reading.Source(workspace, inside)


class Download:
    """It keeps its connection for as long as it lives."""

    def __init__(self, tree: ContainerTree, entry: Entry) -> None:
        self._tree, self.entry = tree, entry
        weakref.finalize(self, tree.close)

    def read(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        yield from self._tree.read(self.entry.node, start, end)


def open_file(actor: Actor, source: Source, seconds: float = _SECONDS) -> Download:
    with operation(actor, READ, source.workspace, source.path) as op, ExitStack() as on_failure:
        op.detail = {"backend": source.backend}
        tree = source.tree(actor, seconds)
        on_failure.callback(tree.close)
        download = Download(tree, tree.find_file(source.path))
        next(download.read(0, 1), None)  # A file that cannot be read fails here, with its event.
        on_failure.pop_all()
        return download


class Upload:
    """An upload is one operation over many calls. It ends with `finish`, `abort` or any error."""

    def __init__(self, actor: Actor, source: Source, mode: int | None = None) -> None:
        self._path, self._mode, self._size = source.path, mode, 0
        self._open = ExitStack()
        self._op, self._tree = self._open.enter_context(_operation(actor, WRITE, source, math.inf))
        with self._step():
            if (old := self._tree.resolve(self._path).node) and old.is_dir:
                raise path_error("EISDIR", self._path)
            self.creates = old is None
            self._tree.create(self._path)

    @contextmanager
    def _step(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.abort(error)
            raise

    def abort(self, reason: Exception) -> None:
        self._open.__exit__(type(reason), reason, reason.__traceback__)

    def write(self, data: bytes) -> None:
        with self._step():
            self._size += len(data)
            self._tree.limits.check_file(self._size, self._path)
            self._tree.write(self._path, data)

    def finish(self) -> Entry:
        with self._step():
            self._op.check_again()
            self._op.detail["size"] = self._size
            entry = self._tree.replace(self._path, self._mode)
        self._open.close()
        return entry


def edit(
    actor: Actor, source: Source, apply: Callable[[bytes], edits.Edited], count: int
) -> tuple[Entry, edits.Edited]:
    with _operation(actor, EDIT, source) as (op, tree):
        op.detail["edits"] = count
        path, node = tree.find_file(source.path)
        if len(old := b"".join(tree.read(node, 0, edits.MOST_BYTES + 1))) > edits.MOST_BYTES:
            message = f"A file to edit may hold {edits.MOST_BYTES} bytes. Use a command."
            raise DeskhandError("EFBIG", message, path)
        edited = apply(old)
        tree.create(path)
        tree.write(path, edited.data)
        return tree.replace(path), edited


def delete(actor: Actor, source: Source, recursive: bool) -> Entry:
    with _operation(actor, DELETE, source) as (op, tree):
        op.detail["recursive"] = recursive
        entry = tree.find(source.path, follow=False)
        if entry.path == b"/":
            raise DeskhandError("EINVAL", "The root holds /workspace too. Stop the container.")
        tree.delete(entry.path, recursive)
        return entry
