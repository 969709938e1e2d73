"""Reading a git index, and telling one that was only refreshed from one that stages other files."""

import struct
from collections.abc import Iterator
from typing import Any

from workspaces.store.nodes import FILE, Node
from workspaces.store.tree import Tree

# An entry starts with ten numbers from `stat`, an object's id and its flags.
ENTRY = struct.Struct("!10I20sH")
MTIME, NANOSECONDS, DEVICE, INO, MODE, SIZE, OBJECT, FLAGS = 2, 3, 4, 5, 6, 9, 10, 11
EXTENDED = 0x4000
_MOST_BYTES = 64 << 20


class RequiredExtension(Exception):
    """The index is split or sparse, so its entries do not tell all that it stages."""


def read_entries(data: bytes) -> Iterator[tuple[bytes, tuple[Any, ...], int]]:
    """Yields each entry's path, fields and flags, with the extended flags as the upper 16 bits.
    It reads versions 2 to 4, and raises ValueError if the index is corrupt.

    dulwich's reader takes twice as long, and it misreads long paths in version 4.
    """
    try:
        signature, version, count = struct.unpack_from("!4sII", data)
        if signature != b"DIRC" or version not in (2, 3, 4):
            raise ValueError("not an index")
        at, name, unpack, room = 12, b"", ENTRY.unpack_from, 20 * len(data)
        for _ in range(count):
            fields = unpack(data, at)
            flags, start = fields[FLAGS], at + ENTRY.size
            if flags & EXTENDED:
                flags, start = flags | int.from_bytes(data[start : start + 2]) << 16, start + 2
            if version == 4:
                drop, start = data[start] & 127, start + 1
                while data[start - 1] & 128 and drop <= len(name):
                    drop, start = (drop + 1) << 7 | data[start] & 127, start + 1
                # Each path is spelt by the one before, so a small file could hold huge ones.
                if drop > len(name) or (room := room - len(name)) < 0:
                    raise ValueError("a path is too long")
                at = data.index(0, start) + 1
                name = name[: len(name) - drop] + data[start : at - 1]
            else:
                end = data.index(0, start)
                name, at = data[start:end], at + ((end - at + 8) & ~7)
            yield name, fields, flags
    except (struct.error, IndexError):
        raise ValueError("the index is cut short") from None
    while at < len(data) - 20:
        end = at + 8 + int.from_bytes(data[at + 4 : at + 8])
        if not data[at : at + 1].isupper():  # Those in capitals are caches, which git makes again.
            raise RequiredExtension(data[at:end])
        at = end


def repository_of(path: bytes) -> bytes | None:
    """Returns the .git that the path is, or is inside."""
    above, found, _ = (b"/%s/" % path).partition(b"/.git/")
    return (above + b"/.git")[1:] if found else None


class Indexes:
    """`git status` rewrites the times and inode numbers in an index, and nothing else.

    They are read under the write lock, so only so many bytes are. The rest count as different.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree, self._room = tree, _MOST_BYTES
        self._read: dict[bytes, list[object] | None] = {}

    def stage_the_same(self, path: bytes, first: Node | None, second: Node | None) -> bool:
        is_index = path.endswith(b"/index") and repository_of(path)  # A submodule's lies deeper.
        if not (is_index and first and second and first.kind == second.kind == FILE):
            return False
        for node in (first, second):
            if node.data not in self._read:
                self._room -= node.size
                self._read[node.data] = self._staged(node) if self._room >= 0 else None
        staged = self._read[first.data]
        return staged is not None and staged == self._read[second.data]

    def _staged(self, node: Node) -> list[object] | None:
        found: list[object] = []
        try:
            for name, fields, flags in read_entries(b"".join(self._tree.read(node))):
                found.append((name, fields[MODE], fields[OBJECT], flags))
        except RequiredExtension as extension:
            found.append(extension.args)
        except ValueError:
            return None
        return found
