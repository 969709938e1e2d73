"""Files and archives that arrive piece by piece. Until `finish`, the workspace is unchanged."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Generic, NamedTuple, TypeVar

from primitives.errors import disk_full, is_disk_full, path_error
from workspaces import hooks, mounting
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.quotas import storage
from workspaces.services.writing import Condition, Written, committed
from workspaces.store import Draft, Entry, Revision
from workspaces.store.archives.unpack import Unpacked, unpack
from workspaces.store.diff import changed_paths, diff_layers
from workspaces.store.layer import Layer
from workspaces.store.nodes import equivalent
from workspaces.store.staging import ContentWriter
from workspaces.store.text import Encoding
from workspaces.stores import open_store

WRITE = Action("file.write", (Scope.WRITE,))
IMPORT = Action("archive.import", (Scope.WRITE,))

_HEADER_BYTES = 2048  # An archive may spend this much on each entry, beside its contents.

T = TypeVar("T")


class Upload(ABC, Generic[T]):
    """An upload is one operation over many calls. It ends with `finish`, `abort` or any error."""

    def __init__(self, actor: Actor, action: Action, workspace: Workspace, path: bytes) -> None:
        self._workspace, self._path = workspace, path
        self._open = ExitStack()
        self._op = self._open.enter_context(operation(actor, action, workspace, path))
        with self._step():
            mounting.load_for(actor.name, workspace, path, below=action == IMPORT)
            self._store = self._open.enter_context(open_store(workspace))

    @contextmanager
    def _step(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failure = disk_full() if isinstance(error, OSError) and is_disk_full(error) else error
            self.abort(failure)
            raise failure from error.__cause__

    def abort(self, reason: Exception) -> None:
        self._open.__exit__(type(reason), reason, reason.__traceback__)

    def write(self, data: bytes) -> None:
        with self._step():
            self._write(data)

    def finish(self) -> T:
        with self._step():
            self._op.check_again()
            result = self._commit()
            committed(self._op, self._store)
        self._open.close()
        return result

    @abstractmethod
    def _write(self, data: bytes) -> None: ...

    @abstractmethod
    def _commit(self) -> T: ...


class FileUpload(Upload[Written]):
    def __init__(
        self,
        actor: Actor,
        workspace: Workspace,
        path: bytes,
        *,
        mode: int | None = None,
        mtime_ns: int | None = None,
        condition: Condition | None = None,
        size: int = 0,
    ) -> None:
        """Makes every check that it can before the first byte is sent."""
        super().__init__(actor, WRITE, workspace, path)
        self._mode, self._mtime_ns = mode, mtime_ns
        self._condition = condition or Condition()
        with self._step():
            tree = self._store.tree()
            resolved, old = tree.resolve(path)
            self._old = old
            tree.limits.mounts.check_writable(resolved)
            if old is None:
                tree.limits.check_stored(resolved)
            if old and old.is_dir:
                raise path_error("EISDIR", path)
            self._condition.check(tree, path)
            self.creates = old is None
            self._old_size = old.size if old else 0
            self._others_size = tree.revision.size - self._old_size
            self._team_allowance = storage.for_files(workspace)
            self._check(size)
            self._staging = self._open.enter_context(closing(self._store.staging()))
            self._writer = ContentWriter(self._staging, path)

    def _check(self, size: int) -> None:
        self._store.limits.check_file(size, self._path)
        if size > self._old_size:
            self._store.limits.check_size(self._others_size + size)
            if self._team_allowance:
                self._team_allowance.check(self._others_size + size)

    def _write(self, data: bytes) -> None:
        self._check(self._writer.size + len(data))
        self._writer.write(data)

    def _commit(self) -> Written:
        content = self._writer.seal()
        hooks.execution.commit_work_at(self._workspace, lambda: [self._path])

        def change(draft: Draft) -> Entry:
            self._condition.check(draft, self._path)
            resolved, now = draft.resolve(self._path)
            if not equivalent(now, self._old) and not (now and now.content == content):
                draft.conflicts.append(resolved)  # Somebody else wrote it during the upload.
            entry = draft.write(self._path, content, mode=self._mode, parents=True)
            return entry if self._mtime_ns is None else draft.set_mtime(entry.path, self._mtime_ns)

        self._op.detail = {"size": content.size}
        return Written(*self._store.edit(self._op.author(self._path), change, self._staging))


class Imported(NamedTuple):
    revision: Revision
    unpacked: Unpacked


class ArchiveUpload(Upload[Imported]):
    """The archive goes to a temporary file first, because a zip is read from its end."""

    def __init__(
        self,
        actor: Actor,
        workspace: Workspace,
        path: bytes,
        *,
        replace: bool,
        encoding: Encoding | None = None,
        keep_mac_metadata: bool = False,
        size: int = 0,
    ) -> None:
        super().__init__(actor, IMPORT, workspace, path)
        self._replace, self._encoding = replace, encoding
        self._keep_mac_metadata = keep_mac_metadata
        with self._step():
            node = self._store.tree().resolve(path).node
            if node and not node.is_dir:
                raise path_error("ENOTDIR", path)
            self._check(size)
            self._file = self._open.enter_context(tempfile.TemporaryFile(dir=workspace.folder))  # noqa: SIM115

    def _check(self, size: int) -> None:
        limits = self._store.limits
        limits.check_size(size - _HEADER_BYTES * (limits.entries + 8))

    def _write(self, data: bytes) -> None:
        self._check(self._file.tell() + len(data))
        self._file.write(data)

    def _commit(self) -> Imported:
        self._file.seek(0)
        with self._store.draft() as draft:
            unpacked = unpack(
                draft,
                self._file,
                self._path,
                replace=self._replace,
                encoding=self._encoding,
                keep_mac_metadata=self._keep_mac_metadata,
            )
            if self._replace:
                hooks.execution.files_in_use(self._workspace).require_in_place(draft)
            hooks.execution.commit_work_at(
                self._workspace, lambda: changed_paths(diff_layers(Layer(draft.base), draft))
            )
            self._op.detail = {"entries": unpacked.entries, "replace": self._replace}
            return Imported(self._store.commit(draft, self._op.author(self._path)), unpacked)
