"""Changes as git shows them: with renames found, and as patches that `git apply` takes."""

import base64
import hashlib
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from primitives import paths
from workspaces.store import git_diff, lines, text
from workspaces.store.diff import Change, significant
from workspaces.store.ignores import Ignores
from workspaces.store.nodes import FILE, SYMLINK, Node
from workspaces.store.tree import Tree

TEXT_BYTES = 16 << 20  # A larger file is not compared line by line.
_MOST_LINES = 500_000
_EFFORT = 2_000_000  # So many steps of the search for the shortest diff take about a second.
_CONTEXT = 3
_LINE_BYTES = 52
_LENGTHS = b"?ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_AWKWARD = re.compile(r'[\x00-\x1f"\\\x7f\udc80-\udcff]')
_NOTHING = b"/dev/null"


class Difference(NamedTuple):
    path: bytes
    old: Node | None
    new: Node | None
    old_path: bytes | None = None  # Only a rename has one.
    ignored_at: bytes | None = None  # git ignores this, which is the path or lies above it.

    @property
    def change(self) -> str:
        if self.old and self.new:
            return "modified" if self.old_path is None else "renamed"
        return "added" if self.new else "deleted"


def is_gits_own(path: bytes) -> bool:
    """git refuses a whole patch that has such a path in it."""
    return b"/.git/" in b"/%s/" % path.lower()


def differences(changes: list[Change]) -> list[Difference]:
    """A rename keeps its inode, or else its contents."""
    found = {change.path: Difference(*change) for change in significant(changes)}
    keys: tuple[Callable[[bytes, Node], Hashable], ...] = (
        lambda path, node: node.ino > 0 and node.ino,
        lambda path, node: (node.kind, node.data, paths.split(path)[1]),
        lambda path, node: node.size and (node.kind, node.data),
    )
    for key in keys:
        movable = [d for d in found.values() if not is_gits_own(d.path)]
        gone: defaultdict[Hashable, list[bytes]] = defaultdict(list)
        for path, old, new, *_ in reversed(movable):
            if old and not new and not old.is_dir and (mark := key(path, old)):
                gone[mark].append(path)
        for path, old, new, *_ in movable if gone else ():
            if new and not old and (sources := gone.get(key(path, new))):
                source = found.pop(sources.pop())
                found[path] = Difference(path, source.old, new, source.path)
    return list(found.values())


def with_ignored(found: list[Difference], before: Tree, after: Tree) -> list[Difference]:
    """A path counts as ignored only if it is so on each side that has it. A change of the rules
    can then hide no change to a file that was shown before."""
    rules = Ignores(before), Ignores(after)

    def ignored_at(one: Difference) -> bytes | None:
        sides = zip(rules, (one.old_path or one.path, one.path), (one.old, one.new), strict=True)
        tops = [side.ignored_at(path, node.is_dir) for side, path, node in sides if node]
        return tops[-1] if all(tops) else None

    return [one._replace(ignored_at=top) if (top := ignored_at(one)) else one for one in found]


class Patch:
    """It is empty where git has no words: for a directory, a time, most of a mode, and .git.

    `as_text` makes it one to read and not to apply: it is in UTF-8, whatever the file is in.
    """

    def __init__(
        self, difference: Difference, before: Tree, after: Tree, as_text: bool = False
    ) -> None:
        self._as_text = as_text
        self._trees = before, after
        self._paths = difference.old_path or difference.path, difference.path
        self._old, self._new = (
            node if node and not node.is_dir else None for node in (difference.old, difference.new)
        )
        self._is_shown = not is_gits_own(difference.path)
        self.size = max((node.size for node in (self._old, self._new) if node), default=0)
        self.has_contents = self._is_shown and _contents(self._old) != _contents(self._new)
        self.is_binary = self.has_contents and any(
            self._is_binary(tree, node)
            for tree, node in ((before, self._old), (after, self._new))
            if node and node.kind == FILE
        )

    def _is_binary(self, tree: Tree, node: Node) -> bool:
        if self._as_text:
            return text.Reader(tree.read(node)).encoding is None
        return git_diff.is_binary(b"".join(tree.read(node, 0, git_diff.SNIFFED_BYTES)))

    def pieces(self, *, with_contents: bool = True) -> Iterator[bytes]:
        """Without contents, it says only that they differ, which `git apply` will not take."""
        old, new = self._old, self._new
        if not self._is_shown:
            return
        for pair in (
            ((old, None), (None, new)) if old and new and old.kind != new.kind else [(old, new)]
        ):
            yield from self._one(*pair, with_contents)

    def _one(self, old: Node | None, new: Node | None, with_contents: bool) -> Iterator[bytes]:
        names = [
            _quoted(side + path) for side, path in zip((b"a/", b"b/"), self._paths, strict=True)
        ]
        header, differs = self._header(old, new), _contents(old) != _contents(new)
        if header or differs:
            yield b"diff --git %s %s\n%s" % (*names, header)
        if not differs:
            return
        was, now = names[0] if old else _NOTHING, names[1] if new else _NOTHING
        sides = (self._trees[0], old), (self._trees[1], new)
        if not with_contents:
            kind = b"Binary files" if self.is_binary else b"Files"
            yield b"%s %s and %s differ\n" % (kind, was, now)
        elif (found := self._texts(sides)) is None:
            yield b"index %s..%s\nGIT binary patch\n" % tuple(_object_id(*side) for side in sides)
            yield from _literal(*sides[1])
        else:
            texts, note = found
            yield f"[{note}]\n".encode() if note else b""
            yield b"--- %s\n+++ %s\n" % (_ended(was), _ended(now))
            yield from lines.unified(*texts, lines.changes(*texts, _CONTEXT, _EFFORT), _CONTEXT)

    def _texts(
        self, sides: tuple[tuple[Tree, Node | None], ...]
    ) -> tuple[tuple[list[bytes], list[bytes]], str] | None:
        if self.is_binary or self.size > TEXT_BYTES:
            return None
        old, new = (b"".join(_read(*side)) for side in sides)
        note = ""
        if self._as_text and (found := text.comparable((old, new))):
            (old, new), note = found
        if max(old.count(b"\n"), new.count(b"\n")) > _MOST_LINES:
            return None
        return (lines.with_ends(old), lines.with_ends(new)), note

    def _header(self, old: Node | None, new: Node | None) -> bytes:
        if not (old and new):
            only = old or new
            verb = b"deleted" if old else b"new"
            return b"%s file mode %s\n" % (verb, _mode(only)) if only else b""
        header = b"old mode %s\nnew mode %s\n" % (_mode(old), _mode(new))
        header *= _mode(old) != _mode(new)
        if self._paths[0] != self._paths[1]:
            header += b"similarity index 100%\n" * (old.data == new.data)
            header += b"rename from %s\nrename to %s\n" % tuple(map(_quoted, self._paths))
        return header


def _contents(node: Node | None) -> tuple[int, bytes] | None:
    return (node.kind, node.data) if node and node.size else None


def _mode(node: Node) -> bytes:
    return b"120000" if node.kind == SYMLINK else b"100755" if node.mode & 0o100 else b"100644"


def _quoted(path: bytes) -> bytes:
    name, count = _AWKWARD.subn(lambda found: f"\\{ord(found[0]) & 255:03o}", paths.text(path))
    return f'"{name}"'.encode() if count or " /" in f"{name}/" else path


def _ended(name: bytes) -> bytes:
    return name + b"\t" * (b" " in name)


def _read(tree: Tree, node: Node | None) -> Iterator[bytes]:
    if node:
        yield from tree.read(node) if node.kind == FILE else [node.data]


def _object_id(tree: Tree, node: Node | None) -> bytes:
    if node is None:
        return b"0" * 40
    digest = hashlib.sha1(b"blob %d\0" % node.size, usedforsecurity=False)
    for piece in _read(tree, node):
        digest.update(piece)
    return digest.hexdigest().encode()


def _literal(tree: Tree, node: Node | None) -> Iterator[bytes]:
    def encoded(data: bytes) -> bytes:
        rows = (data[at : at + _LINE_BYTES] for at in range(0, len(data), _LINE_BYTES))
        return b"".join(b"%c%s\n" % (_LENGTHS[len(r)], base64.b85encode(r, pad=True)) for r in rows)

    yield b"literal %d\n" % (node.size if node else 0)
    packer = zlib.compressobj(1)
    for piece in _read(tree, node):
        yield encoded(packer.compress(piece))
    yield encoded(packer.flush()) + b"\n"
