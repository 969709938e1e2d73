"""What the router knows about a workspace's files: which the shell should not be sent to."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from isolates.git import suitability
from isolates.git.errors import GitError
from isolates.limits import MIB
from workspaces.store import DeskhandError, RevisionTree, paths
from workspaces.store.nodes import SYMLINK

LARGE_BYTES = 4 * MIB  # bashkit holds about 7 MB of one redirection or variable.
_GIT_FILE_BYTES = 64 * MIB  # Git holds a file whole, several times over.
_OUTSIDE, _TOO_LARGE = "leads outside /workspace", "is too large for the shell"
_MOST_KNOWN = 200
_GIT_NAMES = (b".git", b".gitattributes", b".gitmodules", b".mailmap")
_REMEMBERED_STORES = 1024

# For each store, the last revision that was looked at and the inodes found up to it.
_found: dict[Path, tuple[int, list[int]]] = {}
_lock = threading.Lock()


def _awkward_inodes(tree: RevisionTree) -> list[int]:
    """Costs what changed since the last time."""
    with _lock:
        seen, inodes = _found.pop(tree.db.path, (-1, []))
    if seen > tree.number or len(inodes) > _MOST_KNOWN:
        seen, inodes = -1, []
    if seen < tree.number:
        fresh = tree.large_or_absolute(LARGE_BYTES, born_after=seen, limit=_MOST_KNOWN + 1)
        inodes = [ino for ino in {*inodes, *fresh} if tree.parents(ino)]
    with _lock:
        _found[tree.db.path] = tree.number, inodes
        if len(_found) > _REMEMBERED_STORES:
            del _found[next(iter(_found))]
    return inodes


def _starts_like(text: str, pattern: str) -> bool:
    first, *rest = pattern.split("*")
    at = len(first) if text.startswith(first) else -1
    for piece in rest:
        at = found + len(piece) if at >= 0 and (found := text.find(piece, at)) >= 0 else -1
    return at >= 0


class Terrain:
    def __init__(self, tree: RevisionTree) -> None:
        self._tree = tree
        self.size, self.entries = tree.revision.size, tree.revision.entries
        self._git_objections: dict[tuple[str | None, bool], str] = {}

    @cached_property
    def _awkward(self) -> list[tuple[str, bool]]:
        """Large files, and links that lead outside, each with whether it is a link."""
        inodes = _awkward_inodes(self._tree)
        found = []
        for node in map(self._tree.node, inodes):
            is_link = node.kind == SYMLINK
            if paths.below_mount(node.data) is None if is_link else node.size > LARGE_BYTES:
                found += [(paths.absolute(p), is_link) for p in self._tree.paths_of(node.ino)]
        return found + [("", False)] * (len(inodes) > _MOST_KNOWN)

    def objection(self, path: str, is_read: bool) -> str:
        """`path` is absolute, in /workspace. A pattern's * matches slashes too."""
        if "*" not in path:
            try:
                node = self._tree.resolve(paths.below_mount(paths.raw(path)) or b"").node
            except DeskhandError as error:
                return f"{path} {_OUTSIDE}" if error.code == "EACCES" else ""
            if not (node and is_read and node.is_dir):
                is_large = node and is_read and node.size > LARGE_BYTES
                return f"{path} {_TOO_LARGE}" if is_large else ""
        for awkward, is_link in self._awkward:
            if not awkward:
                return "the workspace has many large files, or links that lead outside it"
            # Git's packs are read only by accident, and then as a stream.
            is_meant = "/.git/" not in awkward or ".git" in path
            is_matched = _starts_like(f"{awkward}/", f"{path.rstrip('/')}/")
            if is_meant and is_matched and (is_read or is_link):
                return f"{awkward} {_OUTSIDE if is_link else _TOO_LARGE}"
        return ""

    @cached_property
    def _git_files(self) -> list[tuple[bytes, bytes]]:
        """The directory and name of each .git, and of each file that steers git."""
        tree = self._tree
        rows = tree.entries_named(_GIT_NAMES, _MOST_KNOWN + 1)
        return [(next(tree.paths_of(parent), b""), name) for parent, name in rows]

    def git_objection(self, place: str | None, uses_network: bool) -> str:
        """To running git in a directory, or with None, in any."""
        if (key := (place, uses_network)) not in self._git_objections:
            try:
                self._git_objections[key] = next(filter(None, self._git_doubts(*key)), "")
            except GitError as error:
                self._git_objections[key] = str(error)
        return self._git_objections[key]

    def _git_doubts(self, place: str | None, uses_network: bool) -> Iterator[str]:
        if len(found := self._git_files) > _MOST_KNOWN:
            yield "the workspace has very many repositories or attribute files"
        top = b""
        if place is not None:
            here = paths.below_mount(paths.raw(place)) or b""
            with suppress(DeskhandError):
                here = self._tree.resolve(here).path
            if b".git" in paths.parts(here):
                yield "it runs git inside .git"
            above = (here, *paths.ancestors(here), b"")
            top = next((path for path in above if (path, b".git") in found), here)
            if self._tree.get(paths.join(here, b"HEAD")):
                yield "it may run git in a bare repository"
            found = [pair for pair in found if not top or (pair[0] + b"/").startswith(top + b"/")]
            if any(name == b".git" and directory != top for directory, name in found):
                yield "the repository has others inside it"
        for ino in _awkward_inodes(self._tree):
            if self._tree.node(ino).size > _GIT_FILE_BYTES:
                for path in self._tree.paths_of(ino):
                    if b".git/" not in path and (not top or path.startswith(top + b"/")):
                        yield f"{paths.absolute(path)} {_TOO_LARGE}"
        for directory, name in found:
            path = paths.join(directory, name)
            if name == b".git":
                yield suitability.doubt(self._tree, path, uses_network)
            elif name == b".gitattributes":
                yield suitability.attributes_doubt(suitability.small_text(self._tree, path))
            else:
                yield f"the shell's git does not read {name.decode()}"
