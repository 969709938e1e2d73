"""The file calls that an isolate may make, served from a draft. Paths are absolute text."""

import itertools
import marshal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from isolates.calls import Reply, call
from isolates.limits import PIECE_BYTES, Limits
from isolates.literal_prefilter import may_contain
from primitives import paths
from primitives.errors import DeskhandError, path_error
from workspaces.store import Draft, Store
from workspaces.store.diff import Change, diff_layers
from workspaces.store.layer import Layer
from workspaces.store.literal_prefilter import prefilter
from workspaces.store.nodes import FILE, ROOT, SYMLINK, Node, new_directory
from workspaces.store.tree import Entry

PAGE = 2000  # One reply holds at most this many names.
_SCANNED = 20_000  # One reply about several directories holds at most this many names.
OUTSIDE = "EOUTSIDE"  # The path is outside the workspace. Each runtime reports that in its own way.
HELD = "EHELD"  # The shell has yet to write what a block has printed for this file.
_USUAL_PATH_BYTES = 256
_SCRATCH = b"/tmp"


class _Scratch(Draft):
    """This tree backs /tmp. It starts empty and is never committed."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.tree(), store.staging())
        self._root = new_directory(0o1777)._replace(links=1)
        self.nodes[self._root.ino] = self._root

    def node(self, ino: int) -> Node:
        return super().node(self._root.ino if ino == ROOT else ino)


def _describe(node: Node) -> list[int]:
    return [node.kind, node.mode, node.mtime_ns, node.size, node.links, node.ino]


def _raw(text: str) -> bytes:
    try:
        return paths.raw(text)
    except UnicodeEncodeError:
        raise DeskhandError("EINVAL", "A path must be valid Unicode.") from None


def _outside(path: bytes) -> DeskhandError:
    return DeskhandError(OUTSIDE, f"{paths.text(path)} is outside /workspace.")


class Files:
    def __init__(self, draft: Draft, scratch: Draft | None, limits: Limits, writable: bool) -> None:
        self._draft = draft
        self._mounts = {paths.MOUNT: draft} | ({_SCRATCH: scratch} if scratch else {})
        self._limits = limits
        self._writable = writable
        self._written = 0
        self._moves = 0
        self._held: dict[str, int] = {}  # This maps each held path to its inode.

    def _locate(self, path: str, follow: bool = True) -> tuple[Draft, bytes, Node | None]:
        """Returns the tree, the resolved path in it, and the node there, if any."""
        whole = _raw(path)
        first, _, rest = whole.lstrip(b"/").partition(b"/")
        tree = self._mounts.get(b"/" + first)
        if tree is None:
            raise _outside(whole)
        wants_directory = whole.endswith(b"/")
        try:
            found = tree.resolve(rest, follow=follow or wants_directory)
        except DeskhandError as error:
            raise _outside(whole) if error.code == "EACCES" else error from None
        if wants_directory and found.node and not found.node.is_dir:
            raise path_error("ENOTDIR", rest)
        return tree, found.path, found.node

    def _find(self, path: str, follow: bool = True) -> tuple[Draft, bytes, Node]:
        tree, resolved, node = self._locate(path, follow)
        if node is None:
            raise path_error("ENOENT", resolved)
        return tree, resolved, node

    def _file(self, path: str) -> tuple[Draft, Node]:
        tree, resolved, node = self._find(path)
        if node.is_dir:
            raise path_error("EISDIR", resolved)
        self._check_not_held(node)
        return tree, node

    def _check_not_held(self, node: Node | None) -> None:
        if node and node.ino in self._held.values():
            raise DeskhandError(HELD, "A block's output for this file is still being held.")

    def _directory(self, path: str) -> tuple[Draft, Node]:
        tree, _, node = self._find(path + "/")
        return tree, node

    def _check_change(self, tree: Draft, size: int = 0) -> None:
        if tree is self._draft and not self._writable:
            raise DeskhandError("EROFS", "This backend is read-only.")
        # An append after a copy or a read stores a part of the file again.
        chunked = sum(tree.staging.chunked_bytes for tree in self._mounts.values())
        self._written += size
        self._limits.check("written_bytes", max(self._written, chunked))
        self._check_entries()

    def _check_entries(self, more: int = 0) -> None:
        held = sum(len(tree.nodes) for tree in self._mounts.values())
        self._limits.check("changed_entries", held + self._moves + more)

    def _check_write(self, path: str, size: int, follow: bool = True) -> tuple[Draft, bytes, bool]:
        """Checks a coming write. Returns the tree, the resolved path and whether it exists."""
        tree, resolved, node = self._locate(path, follow)
        if path.endswith("/"):
            raise path_error("EISDIR", resolved)
        self._check_not_held(node)
        self._check_change(tree, size)
        return tree, resolved, node is not None

    def changes(self) -> list[Change]:
        """Lists the draft's changes within limits, since a few moves can make very many paths."""
        listed = 0

        def admit(directory: Change, names: list[bytes]) -> None:
            nonlocal listed
            if directory.new:
                self._draft.limits.check_path(paths.join(directory.path, max(names, key=len)))
            listed += len(names) * (1 + len(directory.path) // _USUAL_PATH_BYTES)
            self._limits.check("changed_entries", listed // 2)

        return diff_layers(Layer(self._draft.base), self._draft, admit) if self._draft.nodes else []

    def has_plain_changes(self) -> bool:
        """Returns whether a container would have made the same changes. Linux inherits or clears
        set-id bits, and an overlay may split hard links."""
        nodes = self._draft.nodes.values()
        return not any(n.mode & 0o7000 or (n.links > 1 and not n.is_dir) for n in nodes)

    def size_of(self, path: str) -> int:
        return self._file(path)[1].size

    def read_whole(self, path: str) -> bytes:
        """Reads a file for the host. Isolates cannot call this."""
        tree, node = self._file(path)
        self._limits.check("memory_bytes", node.size)
        return b"".join(tree.read(node))

    @call
    def hold(self, path: str) -> None:
        """Until `release`, the file cannot be read or written under any name."""
        self._held[path] = self._find(path)[2].ino
        self._check_entries(len(self._held))

    @call
    def release(self, path: str) -> None:
        self._held.pop(path, None)

    @call
    def expect(self, size: int) -> None:
        """Refuses at once what would pass the limit only after much has been written."""
        self._limits.check("written_bytes", self._written + size)

    @call
    def stat(self, path: str, follow: bool) -> list[int]:
        return _describe(self._find(path, follow)[2])

    @call
    def scan(self, path: str, after: str) -> list[list[str | int]]:
        """Returns a page of a directory in byte order. After a full page there may be more."""
        tree, node = self._directory(path)
        children = tree.children(node.ino, _raw(after) + b"\0" if after else b"")
        return [[paths.text(n), *_describe(c)] for n, c in itertools.islice(children, PAGE)]

    @call
    def scan_many(self, top: str, directories: list[str], after: str) -> Reply:
        """Lists the inodes of many directories below `top`, following no link. The first listing
        starts after `after`. The reply's value says whether the last one was cut short."""
        tree, root = self._directory(top)
        listings: list[dict[str, tuple[object, ...]]] = []
        room, start = _SCANNED, _raw(after) + b"\0" if after else b""
        for directory in directories[:PAGE]:
            node: Node | None = root
            for name in paths.parts(_raw(directory)):
                node = tree.child(node.ino, name) if node and node.is_dir else None
            children = tree.children(node.ino, start) if node and node.is_dir else iter(())
            listings.append({paths.text(n): c[:6] for n, c in itertools.islice(children, room)})
            start = b""
            if not (room := room - len(listings[-1])):
                break
        # marshal is several times faster than JSON, and safe since only the isolate loads it.
        return Reply(not room, marshal.dumps(listings))

    @call
    def read(self, path: str, start: int) -> Reply:
        """Returns the size of the whole file, and one piece of it."""
        tree, node = self._file(path)
        start = max(start, 0)
        return Reply(node.size, b"".join(tree.read(node, start, start + PIECE_BYTES)))

    @call
    def read_small(self, directory: str, names: list[str]) -> Reply:
        """Returns the sizes and contents of as many files as fit one piece. -1 means unread."""
        tree, parent = self._directory(directory)
        pieces: list[bytes] = []
        sizes, room = [], PIECE_BYTES
        for name in names[:PAGE]:
            node = tree.child(parent.ino, _raw(name))
            if node is None or node.kind != FILE or node.size > PIECE_BYTES:
                sizes.append(-1)
                continue
            self._check_not_held(node)
            if (room := room - node.size) < 0:
                break
            sizes.append(node.size)
            pieces += tree.read(node)
        return Reply(sizes, b"".join(pieces))

    @call
    def containing(self, top: str, after: str, ignore_case: bool, data: bytes) -> list[str]:
        """Returns a page of the files below `top`, in order, without small ones that lack `data`.
        The last item is where the next page starts, and is empty on the last page."""
        tree, root = self._directory(top)
        walked = tree.walk(Entry(b"", root), _raw(after))
        page = list(itertools.islice(walked, PAGE + 1))
        rest = page.pop().path if len(page) > PAGE else b""
        found = prefilter(tree, iter(page), partial(may_contain, data, ignore_case))
        return [*(paths.text(entry.path) for entry in found), paths.text(rest)]

    @call
    def write(self, path: str, mode: int, exclusive: bool, data: bytes) -> None:
        """`mode` applies only if the file is new."""
        tree, resolved, exists = self._check_write(path, len(data), follow=not exclusive)
        if exists and exclusive:
            raise path_error("EEXIST", resolved)
        content = tree.staging.add((data,), resolved)
        tree.write(resolved, content, mode=None if exists else mode)

    @call
    def replace(self, path: str, mode: int, data: bytes) -> None:
        """Puts a new file in the place of a file or a link, in one step."""
        tree, resolved, exists = self._check_write(path, len(data), follow=False)
        content = tree.staging.add((data,), resolved)
        if exists:
            self.unlink(path)
        tree.write(resolved, content, mode=mode)

    @call
    def append(self, path: str, data: bytes) -> None:
        tree, resolved, exists = self._check_write(path, len(data))
        if data or not exists:
            tree.append(resolved, data)
        else:
            tree.find_file(resolved)  # A directory cannot be opened for this.

    @call
    def truncate(self, path: str, size: int) -> None:
        tree, resolved, node = self._find(path)
        size = max(size, 0)
        tree.limits.check_file(size, resolved)
        self._check_change(tree, size)
        gaps, piece = range(self._file(path)[1].size, size, PIECE_BYTES), bytes(PIECE_BYTES)
        zeros = (piece[: size - at] for at in gaps)
        tree.write(resolved, tree.staging.add(itertools.chain(tree.read(node, 0, size), zeros)))

    @call
    def copy(self, source: str, path: str, mode: int) -> None:
        """Shares the content within one tree. `mode` applies only if the file is new."""
        origin, node = self._file(source)
        tree, resolved, exists = self._check_write(path, 0)
        if tree is origin:
            tree.seal_file(node)
            content = node.content
        else:
            self._check_change(tree, node.size)
            content = tree.staging.add(origin.read(node), resolved)
        tree.write(resolved, content, mode=None if exists else mode)

    @call
    def mkdir(self, path: str, mode: int) -> None:
        tree, resolved, node = self._locate(path.rstrip("/"), follow=False)
        if node:
            raise path_error("EEXIST", resolved)
        self._check_change(tree)
        tree.mkdir(resolved, mode=mode)

    @call
    def unlink(self, path: str) -> None:
        tree, resolved, node = self._find(path, follow=False)
        if node.is_dir:
            raise path_error("EISDIR", resolved)
        self._check_change(tree)
        tree.remove(resolved)

    @call
    def rmdir(self, path: str, recursive: bool) -> None:
        tree, resolved, node = self._find(path.rstrip("/"), follow=False)
        if not node.is_dir:
            raise path_error("ENOTDIR", resolved)
        if paths.split(_raw(path.rstrip("/")))[1] in (b".", b".."):
            raise DeskhandError("EINVAL", "A path that ends in a dot cannot be removed.")
        self._check_change(tree)
        below, todo = 0, [node.ino] * recursive
        while todo:
            for _, child in tree.children(todo.pop()):
                self._check_entries(below := below + 1)
                todo += [child.ino] * child.is_dir
        tree.remove(resolved, recursive=recursive)

    @call
    def rename(self, source: str, path: str) -> None:
        origin, old, node = self._find(source.rstrip("/"), follow=False)
        tree, new, _ = self._locate(path.rstrip("/"), follow=False)
        if not node.is_dir and "/" in (source[-1], path[-1]):
            raise path_error("ENOTDIR", old)
        if tree is not origin:
            raise DeskhandError("EXDEV", "The two paths are on different file systems.")
        self._moves += 1
        self._check_change(tree)
        tree.move(old, new)

    @call
    def symlink(self, target: str, path: str) -> None:
        tree, resolved, _ = self._check_write(path, 0, follow=False)
        if tree is not self._draft and target.startswith("/"):
            raise _outside(_raw(path))  # Its tree would take /workspace for its own root.
        tree.symlink(resolved, _raw(target))

    @call
    def link(self, source: str, path: str) -> None:
        origin, old, _ = self._find(source, follow=False)
        tree, new, _ = self._check_write(path, 0, follow=False)
        if tree is not origin:
            raise DeskhandError("EXDEV", "The two paths are on different file systems.")
        self._moves += 1
        tree.link(old, new)

    @call
    def readlink(self, path: str) -> str:
        _, resolved, node = self._find(path, follow=False)
        if node.kind != SYMLINK:
            raise DeskhandError("EINVAL", "It is not a symbolic link.", resolved)
        return paths.text(node.data)

    @call
    def realpath(self, path: str) -> str:
        """The end of the path may be missing."""
        tree, resolved, _ = self._locate(path)
        return paths.text(paths.join(paths.MOUNT if tree is self._draft else _SCRATCH, resolved))

    @call
    def chmod(self, path: str, mode: int) -> None:
        tree, resolved, _ = self._find(path)
        self._check_change(tree)
        tree.chmod(resolved, mode)

    @call
    def utime(self, path: str, mtime_ns: int, follow: bool) -> None:
        tree, resolved, _ = self._find(path, follow)
        self._check_change(tree)
        tree.set_mtime(resolved, mtime_ns, follow=False)


@contextmanager
def opened(
    store: Store, limits: Limits, *, writable: bool, scratch: bool = False
) -> Iterator[tuple[Draft, Files]]:
    """With `scratch`, there is also a /tmp that starts empty and is thrown away."""
    with store.draft() as draft, ExitStack() as stack:
        private = _Scratch(store) if scratch else None
        if private:
            stack.enter_context(closing(private.staging))
        yield draft, Files(draft, private, limits, writable)
