"""Paths in the store are bytes, relative to the root, with no leading slash. The root is b""."""

import posixpath
from collections.abc import Collection

MOUNT = b"/workspace"


def absolute(path: bytes) -> str:
    """Gives the form that replies use. Bytes that are not UTF-8 become surrogate escapes."""
    if is_outside(path):
        return text(b"/" + path.lstrip(b"/"))
    return text(MOUNT + b"/" + path if path else MOUNT)


def is_outside(path: bytes) -> bool:
    """A path elsewhere in the container keeps its leading slash."""
    return path[:1] == b"/"


def text(path: bytes) -> str:
    return path.decode("utf-8", "surrogateescape")


def printable(name: bytes) -> str:
    """Gives a file's name in a form that a header can hold. It cannot be turned back."""
    return "".join(c if c.isprintable() else "_" for c in name.decode(errors="replace"))


def raw(escaped: str) -> bytes:
    return escaped.encode("utf-8", "surrogateescape")


def below_mount(path: bytes) -> bytes | None:
    """Gives the relative form of an absolute path, or None if it lies outside the mount."""
    first, _, rest = path.lstrip(b"/").partition(b"/")
    return rest.lstrip(b"/") if first == MOUNT[1:] else None


def from_absolute(shown: str) -> bytes:
    """Reverses `absolute`. A path outside the mount gives the root."""
    return below_mount(raw(shown)) or b""


def join(directory: bytes, name: bytes) -> bytes:
    return directory + b"/" + name if directory and name else directory or name


def split(path: bytes) -> tuple[bytes, bytes]:
    directory, _, name = path.rpartition(b"/")
    return directory, name


def parts(path: bytes) -> list[bytes]:
    """It is also the sort key that puts a directory straight before its contents."""
    return path.split(b"/") if path else []


def plain(path: bytes) -> bytes:
    """Removes empty and dot segments, by the text alone. A .. that would leave the root stays."""
    normal = posixpath.normpath(path.strip(b"/"))
    return b"" if normal == b"." else normal


def ancestors(path: bytes) -> list[bytes]:
    """Lists the directories above a path, nearest first, without the root."""
    found = []
    while path := split(path)[0]:
        found.append(path)
    return found


def is_within(path: bytes, directory: bytes) -> bool:
    return not directory or path == directory or path.startswith(directory + b"/")


def relative(path: bytes, directory: bytes) -> bytes:
    return path[len(directory) :].lstrip(b"/")


def summary(found: Collection[bytes], most: int = 100) -> list[str]:
    """Lists them in absolute form. If there are too many, directories stand for their contents."""
    depth = max(map(len, map(parts, found)), default=0)
    while len(found) > most:
        depth = min(depth - 1, 16)
        found = {b"/".join(parts(path)[:depth]) for path in found}
    return [absolute(path) for path in sorted(found)]
