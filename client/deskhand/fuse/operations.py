"""The kernel's requests, and their answers."""

import asyncio
import errno
import itertools
import os
import stat
import time
import traceback
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import pyfuse3
from pyfuse3 import EntryAttributes, FileInfo, FUSEError, RequestContext

from deskhand.errors import DeskhandError, Unavailable
from deskhand.folders.trees import PERMISSIONS
from deskhand.fuse import trust
from deskhand.fuse.contents import Contents
from deskhand.fuse.editing import Editor, OpenFile
from deskhand.fuse.programs import ABSENT
from deskhand.fuse.tree import Node, Tree, raw, stale

P = ParamSpec("P")
T = TypeVar("T")
Handler = Callable[Concatenate["Operations", P], Coroutine[Any, Any, T]]

_KERNEL_SECONDS = 1.0  # With the tree's own half second, a change shows within two.
_SLOW_SECONDS = 5
_TYPES = {"file": stat.S_IFREG, "directory": stat.S_IFDIR, "symlink": stat.S_IFLNK}
_SELF_EXPLAINING = (errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY, errno.ESTALE)


def _answering(handler: Handler[P, T]) -> Handler[P, T]:
    """Turns every failure into an errno, since a request without an answer hangs its program."""

    @wraps(handler)
    async def answer(self: "Operations", /, *arguments: P.args, **named: P.kwargs) -> T:
        began = time.monotonic()
        try:
            return await handler(self, *arguments, **named)
        except FUSEError:
            raise
        except Unavailable as problem:
            self._tree.note_failure(problem, spares_others=time.monotonic() - began > _SLOW_SECONDS)
            number = errno.EIO
        except DeskhandError as problem:
            number = getattr(errno, problem.code, errno.EIO)
            if number not in _SELF_EXPLAINING:
                self.warn_once(str(problem))
        except OSError as problem:
            number = problem.errno or errno.EIO
        except Exception:
            traceback.print_exc()
            number = errno.EIO
        raise FUSEError(number)

    return answer


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


class Operations(pyfuse3.Operations):  # type: ignore[misc]
    supports_dot_lookup = False

    def __init__(
        self,
        tree: Tree,
        contents: Contents,
        editor: Editor,
        *,
        folder: Path,
        disk: Path,
        is_trusted: bool,
        warn: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._tree, self._contents, self._editor = tree, contents, editor
        self._programs = editor.programs
        self._folder, self._disk, self._is_trusted = os.fsencode(folder), disk, is_trusted
        self.warn_once = cache(warn)
        self._owner = os.getuid(), os.getgid()
        self._nodes = {tree.root.inode: tree.root}  # The kernel knows of these.
        self._lookups = Counter({tree.root.inode: 1})
        self._numbers = itertools.count(1)
        self._files: dict[int, OpenFile] = {}
        self._listings: dict[int, list[tuple[str, Node]]] = {}
        self._checked_git_files: set[tuple[str, str]] = set()

    def _attributes(self, node: Node) -> EntryAttributes:
        draft, found = self._editor.drafts.get(node), EntryAttributes()
        found.st_ino, found.st_mode = node.inode, _TYPES[node.kind] | node.mode
        found.st_uid, found.st_gid = self._owner
        found.st_nlink = int(not node.is_unlinked)  # For a directory, 1 means "not counted".
        found.st_size = size = os.fstat(draft.descriptor).st_size if draft else node.size
        found.st_blksize, found.st_blocks = 1 << 17, -(-size // 512)
        found.st_atime_ns = found.st_ctime_ns = found.st_mtime_ns = node.mtime_ns
        # A save gives the file the server's time, which an editor must see at once.
        found.attr_timeout = found.entry_timeout = 0 if node.is_dirty else _KERNEL_SECONDS
        return found

    def _count(self, node: Node) -> Node:
        self._nodes[node.inode] = node
        self._lookups[node.inode] += 1
        return node

    async def forget(self, inodes: Sequence[tuple[int, int]]) -> None:
        for inode, count in inodes:
            self._lookups[inode] -= count
            if self._lookups[inode] <= 0:
                del self._lookups[inode]
                self._nodes.pop(inode, None)

    @_answering
    async def lookup(self, parent: int, name: bytes, context: RequestContext) -> EntryAttributes:
        directory = self._nodes[parent]
        await self._tree.refresh()
        if not directory.is_attached:
            raise stale()
        if node := (await self._tree.children(directory)).get(_text(name)):
            return self._attributes(self._count(node))
        # A file that turns up before this program saves is as new to it as a changed one.
        self._programs.of(context.pid).seen.setdefault(directory.path_of(_text(name)), ABSENT)
        raise FUSEError(errno.ENOENT)

    @_answering
    async def getattr(self, inode: int, context: RequestContext) -> EntryAttributes:
        """It works without the server, so that open files and unmounting do."""
        node = self._nodes[inode]
        if node.is_dirty and node not in self._editor.drafts:
            raise stale()
        return self._attributes(node)

    @_answering
    async def readlink(self, inode: int, context: RequestContext) -> bytes:
        link = self._nodes[inode]
        try:
            return raw(trust.local_target(link, is_trusted=self._is_trusted))
        except OSError as refusal:
            self.warn_once(f"{link.path}: {refusal.strerror}")
            raise

    @_answering
    async def opendir(self, inode: int, context: RequestContext) -> int:
        directory = self._nodes[inode]
        await self._tree.refresh()
        if not directory.is_attached:
            raise stale()
        children = sorted((await self._tree.children(directory)).items())
        dots = [(".", directory), ("..", directory.parent or directory)]
        self._listings[number := next(self._numbers)] = dots + children
        return number

    @_answering
    async def readdir(self, number: int, start: int, token: pyfuse3.ReaddirToken) -> None:
        listing = self._listings[number]
        for index in range(start, len(listing)):
            name, node = listing[index]
            if is_child := index > 1:  # The kernel caches these, so they must be current.
                if not (current := listing[0][1].children.get(name)):
                    continue
                node = current
            if not pyfuse3.readdir_reply(token, raw(name), self._attributes(node), index + 1):
                return
            if is_child:
                self._count(node)

    async def releasedir(self, number: int) -> None:
        del self._listings[number]

    def _opened(self, file: OpenFile) -> FileInfo:
        self._files[number := next(self._numbers)] = file
        self._editor.open(file)
        # Without the kernel's cache, each program's first read arrives here, and sets its base.
        return FileInfo(fh=number, keep_cache=False)

    @_answering
    async def open(self, inode: int, flags: int, context: RequestContext) -> FileInfo:
        node = self._nodes[inode]
        file = OpenFile(node, self._programs.of(context.pid), flags)
        if file.can_write:
            await self._tree.refresh(at_once=True)
        if (file.can_write or node.is_dirty) and not (node.is_attached or node.is_unlinked):
            raise stale()
        if not self._is_trusted and trust.is_git_setting(node):
            await self._check_git_file(node)
        info = self._opened(file)
        try:
            if flags & os.O_TRUNC:
                await self._editor.empty(file)
            elif not node.size and flags & os.O_ACCMODE != os.O_WRONLY:
                self._note_read(file)  # The kernel asks for nothing of an empty file.
        except BaseException:
            await self.release(info.fh)
            raise
        return info

    async def _check_git_file(self, node: Node) -> None:
        if (key := (node.path, node.hash)) not in self._checked_git_files:
            try:
                await trust.check_git_file(node, self._contents)
            except PermissionError as refusal:
                self.warn_once(f"{node.path}: {refusal.strerror}")
                raise
            self._checked_git_files.add(key)

    @_answering
    async def create(
        self, parent: int, name: bytes, mode: int, flags: int, context: RequestContext
    ) -> tuple[FileInfo, EntryAttributes]:
        program, directory = self._programs.of(context.pid), self._nodes[parent]
        file = await self._editor.create(directory, _text(name), mode & PERMISSIONS, program, flags)
        return self._opened(file), self._attributes(self._count(file.node))

    def _note_read(self, file: OpenFile) -> None:
        if not file.node.is_dirty:
            self._programs.saw(file.viewer, file.node.path, file.node.hash)

    @_answering
    async def read(self, number: int, offset: int, count: int) -> bytes:
        node = (file := self._files[number]).node
        if draft := self._editor.drafts.get(node):
            data = os.pread(draft.descriptor, count, offset)
        else:
            data = await self._contents.read(node, offset, count)
        self._note_read(file)
        return data

    @_answering
    async def write(self, number: int, offset: int, data: bytes) -> int:
        await self._editor.write(self._files[number], offset, data)
        return len(data)

    @_answering
    async def flush(self, number: int) -> None:
        """Every `close` comes here, also a shell's before it writes, and each child's."""
        file = self._files[number]
        if file.can_write and file.node.is_dirty and not await self._is_still_open(file):
            await self._editor.save(file)

    async def _is_still_open(self, file: OpenFile) -> bool:
        path = b"%s/%s" % (self._folder, raw(file.node.path))
        # The kernel may hold /proc back while the process is in an `exec` that waits for this.
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.to_thread(file.program.is_writing, path), 2)
        return False

    @_answering
    async def fsync(self, number: int, only_data: bool) -> None:
        await self._editor.save(self._files[number])

    async def fsyncdir(self, number: int, only_data: bool) -> None:
        """Each change to a directory was on the server's disk before it was answered."""

    @_answering
    async def release(self, number: int) -> None:
        await self._editor.close(self._files.pop(number))

    @_answering
    async def setattr(
        self,
        inode: int,
        wanted: EntryAttributes,
        fields: pyfuse3.SetattrFields,
        number: int | None,
        context: RequestContext,
    ) -> EntryAttributes:
        node, (user, group) = self._nodes[inode], self._owner
        if (fields.update_uid and wanted.st_uid != user) or (
            fields.update_gid and wanted.st_gid != group
        ):
            raise FUSEError(errno.EPERM)
        if fields.update_size:
            await self._truncate(node, wanted.st_size, number, context)
        mode = wanted.st_mode & PERMISSIONS if fields.update_mode else None
        mtime_ns = wanted.st_mtime_ns if fields.update_mtime and not fields.update_size else None
        if (mode, mtime_ns) != (None, None):
            await self._editor.set_attributes(node, mode, mtime_ns)
        return self._attributes(node)

    async def _truncate(
        self, node: Node, size: int, number: int | None, context: RequestContext
    ) -> None:
        if number is not None:
            await self._editor.truncate(self._files[number], size)
            return
        file = OpenFile(node, self._programs.of(context.pid), os.O_WRONLY)
        number = self._opened(file).fh
        try:
            await self._editor.truncate(file, size)
            await self._editor.save(file)
        finally:
            await self.release(number)

    @_answering
    async def mkdir(
        self, parent: int, name: bytes, mode: int, context: RequestContext
    ) -> EntryAttributes:
        node = await self._editor.mkdir(self._nodes[parent], _text(name), mode & PERMISSIONS)
        return self._attributes(self._count(node))

    @_answering
    async def symlink(
        self, parent: int, name: bytes, target: bytes, context: RequestContext
    ) -> EntryAttributes:
        node = await self._editor.symlink(self._nodes[parent], _text(name), _text(target))
        return self._attributes(self._count(node))

    @_answering
    async def unlink(self, parent: int, name: bytes, context: RequestContext) -> None:
        await self._editor.remove(self._nodes[parent], _text(name), self._programs.of(context.pid))

    rmdir = unlink

    @_answering
    async def rename(
        self, parent: int, name: bytes, to: int, to_name: bytes, flags: int, context: RequestContext
    ) -> None:
        if flags & ~pyfuse3.RENAME_NOREPLACE:
            raise FUSEError(errno.EINVAL)
        places = self._nodes[parent], _text(name), self._nodes[to], _text(to_name)
        await self._editor.rename(*places, self._programs.of(context.pid), replace=not flags)

    async def link(self, *_: object) -> EntryAttributes:
        """Programs take this error to mean that the disk has no such thing, and do without."""
        raise FUSEError(errno.EPERM)

    mknod = link

    @_answering
    async def statfs(self, context: RequestContext) -> pyfuse3.StatvfsData:
        """Gives the figures of the local disk that writes go to first."""
        disk, found = os.statvfs(self._disk), pyfuse3.StatvfsData()
        for name in "bsize frsize blocks bfree bavail files ffree favail namemax".split():
            setattr(found, f"f_{name}", getattr(disk, f"f_{name}"))
        return found
