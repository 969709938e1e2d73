"""Serves one revision, read-only. Runs as a process of its own: one that waited on its own
mount could never be killed."""

import errno
import functools
import itertools
import logging
import os
import stat
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import pyfuse3
import trio

from computerd import linux
from telemetry import logs
from workspaces.store import RevisionTree, Store
from workspaces.store.nodes import DIRECTORY, FILE, ROOT, SYMLINK, Node
from workspaces.store.schema import CHUNK_BYTES, HASH_BYTES

log = logging.getLogger(__name__)

_TYPES = {FILE: stat.S_IFREG, DIRECTORY: stat.S_IFDIR, SYMLINK: stat.S_IFLNK}
_FOREVER_SECONDS = 10**8  # A revision never changes.

P = ParamSpec("P")
T = TypeVar("T")


def _guarded(handler: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Any other exception would take the whole mount down."""

    @functools.wraps(handler)
    async def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await handler(*args, **kwargs)
        except Exception as error:
            log.exception("%s failed", handler.__name__)
            raise pyfuse3.FUSEError(errno.EIO) from error

    return guarded


class RevisionFileSystem(pyfuse3.Operations):
    def __init__(self, tree: RevisionTree, owner: int) -> None:
        super().__init__()
        self._tree = tree
        self._owner = owner
        self._listings: dict[int, list[tuple[bytes, Node]]] = {}
        self._handles = itertools.count(1)
        # The kernel reads less than a chunk at a time.
        self._chunk = functools.lru_cache(16)(tree.chunks.chunk)
        self._hashes = functools.lru_cache(32)(
            lambda ino: tree.chunks.hashes(tree.node(ino).content)
        )

    def _attributes(self, node: Node | None) -> pyfuse3.EntryAttributes:
        found = pyfuse3.EntryAttributes()
        found.entry_timeout = found.attr_timeout = _FOREVER_SECONDS
        if node is not None:  # Inode 0 lets the kernel remember that a name is missing.
            found.st_ino = cast(Any, node.ino)
            found.st_mode = cast(Any, _TYPES[node.kind] | node.mode)
            found.st_nlink = node.links
            found.st_uid = found.st_gid = self._owner
            found.st_size = node.size
            found.st_blocks = -(-node.size // 512)
            found.st_atime_ns = found.st_mtime_ns = found.st_ctime_ns = node.mtime_ns
        return found

    @_guarded
    async def lookup(self, parent_inode: int, name: bytes, ctx: Any) -> pyfuse3.EntryAttributes:
        if name == b"..":
            parent_inode = ROOT if parent_inode == ROOT else self._tree.parents(parent_inode)[0][0]
        if name in (b".", b".."):
            return self._attributes(self._tree.node(parent_inode))
        return self._attributes(self._tree.child(parent_inode, name))

    @_guarded
    async def getattr(self, inode: int, ctx: Any) -> pyfuse3.EntryAttributes:
        return self._attributes(self._tree.node(inode))

    @_guarded
    async def readlink(self, inode: int, ctx: Any) -> Any:
        return self._tree.node(inode).data

    @_guarded
    async def opendir(self, inode: int, ctx: Any) -> Any:
        handle = next(self._handles)
        self._listings[handle] = list(self._tree.children(inode))
        return handle

    @_guarded
    async def readdir(self, fh: int, start_id: int, token: pyfuse3.ReaddirToken) -> None:
        listing = self._listings[fh]
        for index in range(start_id, len(listing)):
            name, node = listing[index]
            if not pyfuse3.readdir_reply(token, cast(Any, name), self._attributes(node), index + 1):
                return

    async def releasedir(self, fh: int) -> None:
        self._listings.pop(fh, None)

    async def open(self, inode: int, flags: int, ctx: Any) -> pyfuse3.FileInfo:
        return pyfuse3.FileInfo(fh=cast(Any, inode), keep_cache=True)

    @_guarded
    async def read(self, fh: int, off: int, size: int) -> bytes:
        hashes, pieces = self._hashes(fh), []
        for index in range(off // CHUNK_BYTES, -(-(off + size) // CHUNK_BYTES)):
            if digest := hashes[index * HASH_BYTES : (index + 1) * HASH_BYTES]:
                pieces.append(self._chunk(digest))
        return b"".join(pieces)[off % CHUNK_BYTES :][:size]

    async def release(self, fh: int) -> None:
        return None

    async def statfs(self, ctx: Any) -> pyfuse3.StatvfsData:
        found = pyfuse3.StatvfsData()
        found.f_bsize = found.f_frsize = 4096
        found.f_namemax = 255
        return found


def main(store: str, revision: str, owner: str, mountpoint: str) -> None:
    linux.die_with_parent()  # If that is gone already, saying "ready" fails.
    logs.set_up("fuse")
    tree = Store(Path(store)).tree(int(revision))
    options = {"ro", "nosuid", "nodev", "fsname=deskhand", "subtype=deskhand"}
    pyfuse3.init(RevisionFileSystem(tree, int(owner)), mountpoint, options)
    os.write(1, b"ready\n")
    trio.run(pyfuse3.main, 1, 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
