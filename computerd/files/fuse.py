"""Serves one revision, read-only. Runs as a process of its own: one that waited on its own
mount could never be killed."""

import os
import stat
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from computerd import linux
from computerd.files.fuse_protocol import Server, Stat
from telemetry import logs
from workspaces.store import RevisionTree, Store
from workspaces.store.database import damaged
from workspaces.store.nodes import DIRECTORY, FILE, ROOT, SYMLINK, Node
from workspaces.store.schema import CHUNK_BYTES, HASH_BYTES

_TYPES = {FILE: stat.S_IFREG, DIRECTORY: stat.S_IFDIR, SYMLINK: stat.S_IFLNK}
_DIRECTORY_BYTES = 4096  # As on a disk, where `test -s` is true of a directory.


def _stat(node: Node) -> Stat:
    size = _DIRECTORY_BYTES if node.is_dir else node.size
    return Stat(node.ino, _TYPES[node.kind] | node.mode, size, node.links, node.mtime_ns)


class RevisionFiles:
    def __init__(self, tree: RevisionTree) -> None:
        self._tree = tree
        # The kernel asks for less than a chunk, or a directory, at a time.
        self._chunk = lru_cache(16)(tree.chunks.chunk)
        self._content = lru_cache(32)(self._find_content)
        self._listing = lru_cache(16)(self._list)

    def stat(self, ino: int) -> Stat:
        return _stat(self._tree.node(ino))

    def _parent(self, directory: int) -> int:
        return ROOT if directory == ROOT else self._tree.parents(directory)[0][0]

    def lookup(self, directory: int, name: bytes) -> Stat | None:
        if name in (b".", b".."):
            return self.stat(directory if name == b"." else self._parent(directory))
        node = self._tree.child(directory, name)
        return node and _stat(node)

    def _list(self, directory: int) -> list[tuple[bytes, Stat]]:
        dots = [(b".", self.stat(directory)), (b"..", self.stat(self._parent(directory)))]
        return dots + [(name, _stat(node)) for name, node in self._tree.children(directory)]

    def listing(self, directory: int, start: int) -> Iterator[tuple[bytes, Stat]]:
        entries = self._listing(directory)
        return (entries[index] for index in range(start, len(entries)))

    def target(self, ino: int) -> bytes:
        return self._tree.node(ino).data

    def _find_content(self, ino: int) -> tuple[int, bytes]:
        content = self._tree.node(ino).content
        return content.size, self._tree.chunks.hashes(content)

    def read(self, ino: int, start: int, size: int) -> bytes:
        length, hashes = self._content(ino)
        end, pieces = min(start + size, length), []
        for index in range(start // CHUNK_BYTES, -(-end // CHUNK_BYTES)):
            pieces.append(self._chunk(hashes[index * HASH_BYTES : (index + 1) * HASH_BYTES]))
        data = b"".join(pieces)[start % CHUNK_BYTES :][:size]
        if len(data) < end - start:  # The kernel would take that for the file's end.
            raise damaged(f"a chunk of inode {ino} has the wrong length")
        return data


def main(store: str, revision: str, owner: str, mountpoint: str) -> None:
    linux.die_with_parent()  # If that is gone already, saying "ready" fails.
    logs.set_up("fuse")
    server = Server(RevisionFiles(Store(Path(store)).tree(int(revision))), int(owner), mountpoint)
    os.write(1, b"ready\n")
    server.serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
