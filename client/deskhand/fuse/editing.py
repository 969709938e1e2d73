"""Changes to the folder, as requests to the server. None replaces a version that its maker has not
seen: the mount compares the maker's version with its own, and the server that with the newest."""

import asyncio
import errno
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from weakref import WeakValueDictionary

from deskhand.errors import Conflict, DeskhandError, Exists, FileNotFound
from deskhand.files import Files
from deskhand.fuse.contents import BLOCK_BYTES, Contents
from deskhand.fuse.drafts import Draft
from deskhand.fuse.programs import ABSENT, Program, Programs
from deskhand.fuse.tree import Node, Tree, stale
from deskhand.records import Written
from deskhand.sync_async import Async

_REMEMBERED_WRITERS = 64


@dataclass(eq=False)
class OpenFile:
    node: Node
    program: Program
    flags: int
    # A shell holds no copy of a file, so it goes by what `cat` or any other program saw last.
    is_shell: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_shell = self.program.is_shell

    @property
    def viewer(self) -> Program | None:
        return None if self.is_shell else self.program

    @property
    def can_write(self) -> bool:
        return self.flags & os.O_ACCMODE != os.O_RDONLY


def _conflict() -> OSError:
    return OSError(errno.ESTALE, "It has changed in the workspace since it was read here")


def _is_conflict(problem: Exception) -> bool:
    is_unmet = isinstance(problem, Conflict) and problem.code in ("EPRECONDITION", "EEXIST")
    return is_unmet or (isinstance(problem, OSError) and problem.errno == errno.ESTALE)


def _reason(problem: Exception) -> str:
    if isinstance(problem, DeskhandError):
        return f"{problem.message.rstrip('.')}."
    return f"{getattr(problem, 'strerror', None) or problem}."


class Editor:
    def __init__(
        self,
        files: Files[Async],
        tree: Tree,
        contents: Contents,
        unsaved: Path,
        warn: Callable[[str], None],
    ) -> None:
        self.programs = Programs()
        self.drafts: dict[Node, Draft] = {}
        self.kept = 0  # This counts the files that were left unsaved.
        self._files, self._tree, self._contents = files, tree, contents
        self._unsaved, self._warn = unsaved, warn
        self._warn_once = cache(warn)
        self._writing = asyncio.Lock()  # No path changes while a file is on its way there.
        self._locks: WeakValueDictionary[Node, asyncio.Lock] = WeakValueDictionary()
        self._open: dict[Node, set[OpenFile]] = {}
        # A temporary file's writer knows the base, and may have ended before the file is renamed.
        self._writers: dict[Node, Program] = {}

    def _lock(self, node: Node) -> asyncio.Lock:
        return self._locks.setdefault(node, asyncio.Lock())

    @asynccontextmanager
    async def _changing(self, *directories: Node) -> AsyncIterator[None]:
        async with self._writing, self._tree.lock:
            self._tree.require_server()
            if not all(directory.is_attached for directory in directories):
                raise stale()
            self._tree.has_written = True
            try:
                yield
            except DeskhandError:
                for directory in directories:
                    self._tree.invalidate(directory)
                raise

    async def create(
        self, parent: Node, name: str, mode: int, program: Program, flags: int
    ) -> OpenFile:
        """With O_EXCL the file is made at once, so that a lock such as git's holds for everyone."""
        path = parent.path_of(name)
        node = Node(parent, name, "file", mode, time.time_ns())
        file = OpenFile(node, program, flags)
        if removed := self.programs.replaces_unseen(program, path):
            await self._put_back_removed(removed)
            raise self._refuse_overwrite(path)
        is_behind = bool(self.programs.displaced(path, file.viewer))
        if not is_behind and not flags & os.O_EXCL:
            is_behind = program.has_lost(path)
        if is_behind and file.is_shell:
            await self._put_back_displaced(parent, path)
            raise self._refuse_overwrite(path)
        if flags & os.O_EXCL and not is_behind:
            async with self._changing(parent):
                made = await self._files.write(path, b"", mode=mode, overwrite=False)
                node.take(made, made.revision).attach(parent, name)
            self._saved(file, ABSENT)
        else:
            if not parent.is_attached or name in parent.children:
                raise stale()
            draft = self.drafts[node] = Draft(self._unsaved, path)
            draft.mode, draft.is_behind = mode, is_behind
            node.attach(parent, name).is_dirty = True
        return file

    async def _put_back_removed(self, node: Node) -> None:
        draft = Draft(self._unsaved, node.path)
        await draft.fill(self._contents, node)
        try:
            with draft.location.open("rb") as file, suppress(Exists):
                await self._files.write(node.path, file, mode=node.mode, overwrite=False)
        finally:
            draft.discard()
            self._tree.invalidate(node.parent or node)

    def _refuse_overwrite(self, path: str) -> OSError:
        """It fails before anything is written, since a shell ignores errors at `close`."""
        self._warn_once(f"{path} was not overwritten. {_reason(_conflict())} Read it first.")
        return _conflict()

    async def empty(self, file: OpenFile) -> None:
        """Truncates a file as it is opened."""
        node = file.node
        is_behind = self.programs.base(node.path, node.hash) != node.hash
        if file.is_shell and is_behind and not node.is_dirty:
            raise self._refuse_overwrite(node.path)
        await self.truncate(file, 0)

    async def _draft(self, file: OpenFile, *, is_emptied: bool = False) -> Draft:
        node = file.node
        if not (draft := self.drafts.get(node)):
            draft = Draft(self._unsaved, node.path)
            if not is_emptied:
                await draft.fill(self._contents, node)
            self.drafts[node] = draft
        if not node.is_dirty:
            base = self.programs.base(node.path, node.hash, file.viewer)
            only_adds = file.flags & os.O_APPEND and not is_emptied
            draft.is_behind = base != node.hash and not only_adds
        node.is_dirty, node.mtime_ns = True, time.time_ns()
        draft.failure = draft.mtime_ns = None
        return draft

    async def write(self, file: OpenFile, offset: int, data: bytes) -> None:
        async with self._lock(file.node):
            (await self._draft(file)).write(offset, data)

    async def truncate(self, file: OpenFile, size: int) -> None:
        async with self._lock(file.node):
            os.ftruncate((await self._draft(file, is_emptied=not size)).descriptor, size)

    async def save(self, file: OpenFile) -> None:
        node = file.node
        async with self._lock(node), self._writing:
            draft = self.drafts.get(node)
            if not draft or not node.is_dirty or node.is_unlinked:
                return
            try:
                old, written = node.hash, await self._upload(node, draft)
            except (DeskhandError, OSError) as problem:
                draft.failure = _conflict() if _is_conflict(problem) else problem
                self._announce(node.path, draft, draft.failure)
                if _is_conflict(problem):
                    node.detach()
                    await self._put_back_displaced(node.parent or node, node.path, file.viewer)
                raise draft.failure from None
            async with self._tree.lock:
                node.take(written, written.revision).is_dirty = False
                self._tree.replay_from(written.revision)
            draft.mode = draft.mtime_ns = draft.failure = None
            draft.is_announced = False
            if node.size <= BLOCK_BYTES:
                self._contents.add((node.hash, 0), os.pread(draft.descriptor, node.size, 0))
            self._saved(file, old)

    async def _upload(self, node: Node, draft: Draft) -> Written:
        if draft.lost_write:
            raise draft.lost_write
        self._tree.require_server()

        async def send(base: str) -> Written:
            with draft.location.open("rb") as file:
                # Bytes can be sent again after a 429, which a stream cannot.
                is_small = os.fstat(draft.descriptor).st_size <= BLOCK_BYTES
                return await self._files.write(
                    node.path,
                    file.read() if is_small else file,
                    mode=draft.mode,
                    mtime_ns=draft.mtime_ns,
                    if_match=base or None,
                    overwrite=bool(base),
                )

        try:
            if draft.is_behind:
                raise _conflict()
            return await send(node.hash)
        except (Conflict, OSError) as problem:
            if not _is_conflict(problem):
                raise
        # The same bytes overwrite nothing. They are there already if a save's reply was lost.
        return await send(await asyncio.to_thread(draft.hash))

    async def _put_back_displaced(
        self, directory: Node, path: str, *programs: Program | None
    ) -> None:
        """Shows the other writer's version at the path again."""
        if displaced := self.programs.displaced(path, *programs):
            with suppress(DeskhandError):
                with suppress(Exists):
                    await self._files.copy(displaced.path, path, overwrite=False)
                self.programs.put_back(path)
        self._tree.invalidate(directory)

    def _saved(self, file: OpenFile, old: str) -> None:
        node = file.node
        self.programs.replaced(node.path, old, node.hash)
        if not file.flags & os.O_APPEND or file.flags & os.O_TRUNC:
            self.programs.saw(file.viewer, node.path, node.hash)
        self._writers[node] = file.program
        if len(self._writers) > _REMEMBERED_WRITERS:
            del self._writers[next(iter(self._writers))]

    def _announce(self, path: str, draft: Draft, problem: Exception) -> None:
        with suppress(OSError):
            os.fsync(draft.descriptor)
        if not draft.is_announced:
            draft.is_announced = True
            self._warn(f"{path} was not saved. {_reason(problem)} Yours is in {draft.location}")

    def open(self, file: OpenFile) -> None:
        self._open.setdefault(file.node, set()).add(file)

    async def close(self, file: OpenFile) -> None:
        """Saves what no flush has, such as writes through `mmap`. Its program hears no failure."""
        node = file.node
        if file.can_write and (draft := self.drafts.get(node)) and not draft.failure:
            with suppress(DeskhandError, OSError):
                await self.save(file)
        async with self._lock(node):
            (others := self._open[node]).remove(file)
            if not others:
                del self._open[node]
            if not any(other.can_write or node.is_unlinked for other in others):
                self.end_draft(node)

    def end_draft(self, node: Node) -> None:
        if not (draft := self.drafts.pop(node, None)):
            return
        if node.is_dirty and (draft.failure or not node.is_unlinked):
            self._announce(node.path, draft, OSError(0, "It was still open"))
            self.kept += 1
            draft.close()
            node.detach()
            self._tree.invalidate(node.parent or node)
        else:
            draft.discard()

    async def set_attributes(self, node: Node, mode: int | None, mtime_ns: int | None) -> None:
        async with self._lock(node):
            if node.is_dirty and (draft := self.drafts.get(node)):
                if mode is not None:
                    node.mode = draft.mode = mode
                if mtime_ns is not None:
                    node.mtime_ns = draft.mtime_ns = mtime_ns
            elif not node.is_unlinked:
                async with self._changing(node):
                    if mode not in (None, node.mode):
                        await self._files.chmod(node.path, mode or 0)
                        node.mode = mode or 0
                    if mtime_ns is not None:
                        await self._files.touch(node.path, mtime_ns)
                        node.mtime_ns = mtime_ns

    async def mkdir(self, parent: Node, name: str, mode: int) -> Node:
        async with self._changing(parent):
            made = await self._files.mkdir(parent.path_of(name), mode=mode)
            node = Node(parent, name, "directory", mode, is_listed=True)
            return node.take(made, made.revision).attach(parent, name)

    async def symlink(self, parent: Node, name: str, target: str) -> Node:
        async with self._changing(parent):
            made = await self._files.symlink(parent.path_of(name), target)
            return Node(parent, name, "symlink", 0).take(made, made.revision).attach(parent, name)

    async def remove(self, parent: Node, name: str, program: Program) -> None:
        await self._tree.children(parent)
        async with self._changing(parent):
            node = _child(parent, name)
            if any(child.is_dirty for child in node.children.values()):
                raise OSError(errno.ENOTEMPTY, "A file in it is being written")
            if node.hash or node.kind != "file":
                await self._delete(node, program)
            node.detach()
            node.is_unlinked = True
            self.programs.unlinked(program, node)

    async def _delete(self, node: Node, program: Program) -> None:
        """A program may remove what it never read, but not what has changed since it did."""
        path = node.path
        try:
            if node.hash and (program.seen.get(path) or node.hash) != node.hash:
                raise _conflict()
            await self._files.delete(path, if_match=node.hash or None)
        except (Conflict, OSError) as problem:
            if not _is_conflict(problem):
                raise
            self._tree.invalidate(node.parent or node)
            if not await self._files.exists(path):
                return
            program.seen[path] = program.seen.get(path) or node.hash  # The kernel tries again.
            raise _conflict() from None

    async def rename(
        self, parent: Node, name: str, to: Node, to_name: str, program: Program, *, replace: bool
    ) -> None:
        for directory in (parent, to):
            await self._tree.children(directory)
        node, destination = _child(parent, name), to.path_of(to_name)
        if node.is_dirty:  # The server must have it before it can be moved.
            await self.save(OpenFile(node, program, os.O_WRONLY))
        try:
            async with self._changing(parent, to):
                await self._move(node, to, to_name, program, replace)
        except (DeskhandError, OSError) as problem:
            if not replace and isinstance(problem, Exists):
                raise
            failure = _conflict() if _is_conflict(problem) else problem
            if _is_conflict(problem):
                await self._put_back_displaced(to, destination, program, self._writers.get(node))
            if node in self._writers and not isinstance(problem, FileNotFound):
                await self._keep_copy(node, destination, failure)
            raise failure from None

    async def _move(self, node: Node, to: Node, name: str, program: Program, replace: bool) -> None:
        source, destination, old = node.path, to.path_of(name), to.children.get(name)
        shown, makers = old.hash if old else ABSENT, (program, self._writers.get(node))
        if node.kind == "file":
            base = self.programs.base(destination, shown, *makers)
            displaced = self.programs.displaced(destination, *makers)
            if not (old or displaced) and program.has_lost(destination):
                # The kernel would repeat the call after ESTALE, and it would then succeed.
                raise OSError(errno.ENOENT, "It has left the workspace since it was read here")
            # The kernel repeats a refused call, and by then the mount may show the newer version.
            program.seen.setdefault(destination, base)
            if displaced not in (None, node) or (old and shown not in (base, node.hash)):
                raise _conflict()
        is_stored = old is not None and (old.kind != "file" or bool(shown))
        moved = await self._files.move(
            source, destination, if_match=shown or None, overwrite=replace and is_stored
        )
        if old:
            old.is_unlinked = True
        self._writers.pop(node, None)
        now = self._tree.place(to, node.attach(to, name).name, moved, moved.revision)
        if now and now.kind == "file":
            self.programs.moved_file(source, now, shown)
        else:
            self.programs.moved_directory(source, destination)

    async def _keep_copy(self, node: Node, path: str, problem: Exception) -> None:
        """An editor removes its temporary file after a failed rename, so its bytes are copied."""
        with suppress(DeskhandError, OSError):
            draft = Draft(self._unsaved, path)
            await draft.fill(self._contents, node)
            self._announce(path, draft, problem)
            draft.close()
            self.kept += 1
            self._writers.pop(node, None)


def _child(parent: Node, name: str) -> Node:
    if name not in parent.children:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    return parent.children[name]
