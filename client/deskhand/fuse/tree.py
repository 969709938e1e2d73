"""The part of a workspace's tree that programs have looked at, kept up to date on demand."""

import asyncio
import errno
import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from deskhand.errors import DeskhandError, Expired, FileNotFound, NotADirectory, NotFound, error
from deskhand.files import Files
from deskhand.folders.trees import checked, item_of
from deskhand.records import Entry, Update, Updates
from deskhand.sync_async import Async

FRESH_SECONDS = 0.5
_ANSWER_SECONDS = 10
_ALL = 10**9  # This limit also gets the largest pages that the server gives.

_inodes = itertools.count(2)  # The kernel takes 1 for the root.


@dataclass(eq=False, slots=True)
class Node:
    """Another writer's new contents get a new node, so an open file never changes under its reader.
    A node that has left the tree remembers where it was."""

    parent: "Node | None"
    name: str
    kind: Literal["file", "directory", "symlink"]
    mode: int
    mtime_ns: int = 0
    size: int = 0
    hash: str = ""  # It is empty for a file that the server does not have yet.
    target: str = ""
    origin: tuple[str, int | None] = ("", None)  # This path had the contents at this revision.
    inode: int = field(default_factory=lambda: next(_inodes))
    children: "dict[str, Node]" = field(default_factory=dict)
    is_listed: bool = False
    is_dirty: bool = False  # It has writes that are not saved, so the server's state must wait.
    is_unlinked: bool = False  # A local program removed it.
    was_repository: bool = False

    @property
    def path(self) -> str:
        names, node = [], self
        while node.parent:
            names.append(node.name)
            node = node.parent
        return "/".join(reversed(names))

    @property
    def is_attached(self) -> bool:
        node = self
        while node.parent and node.parent.children.get(node.name) is node:
            node = node.parent
        return node.parent is None

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}" if self.parent else name

    def attach(self, parent: "Node", name: str) -> "Node":
        self.detach()
        self.parent, self.name = parent, name
        parent.children[name] = self
        names = parent.children
        parent.was_repository |= name == "HEAD" or ("objects" in names and "refs" in names)
        return self

    def detach(self) -> None:
        if self.parent and self.parent.children.get(self.name) is self:
            del self.parent.children[self.name]

    def take(self, entry: Entry, revision: int | None) -> "Node":
        """Takes the attributes of a reply."""
        item = item_of(entry)
        self.mode, self.hash, self.target = item.mode, item.hash, item.target
        self.size = item.size or len(raw(item.target))
        seconds = int(entry.mtime.replace(microsecond=0).timestamp())
        self.mtime_ns = seconds * 10**9 + int(entry.json["mtime"][-10:-1])
        self.origin = entry.path, revision
        return self

    def forget_listings(self) -> None:
        todo = [self]
        while todo:
            (node := todo.pop()).is_listed = False
            todo += [child for child in node.children.values() if child.kind == "directory"]


def raw(name: str) -> bytes:
    """The API spells names in UTF-8, whatever the locale is."""
    return name.encode(errors="surrogateescape")


def stale() -> OSError:
    """On this error the kernel looks the path up again, and repeats the call once."""
    return OSError(errno.ESTALE, "It has changed in the workspace")


class Tree:
    """Nothing is asked of the server while no program uses the folder."""

    def __init__(
        self, files: Files[Async], first: Updates, past: int | None, warn: Callable[[str], None]
    ) -> None:
        self.root = Node(None, "", "directory", 0o755, inode=1)
        self.past = past  # A mount of the past stays at this revision.
        # Whoever changes nodes by a reply holds it, so that replies apply in the server's order.
        self.lock = asyncio.Lock()
        self._files, self._warn = files, warn
        self._workspace_id, self._revision = first.workspace_id, first.revision
        self._fresh_until = 0.0
        self.has_written = False  # Local changes may be newer than the revision.
        self._problem: DeskhandError | None = None

    @property
    def revision(self) -> int:
        return self._revision if self.past is None else self.past

    async def refresh(self, *, at_once: bool = False) -> None:
        """Raises while the server is lost, since old answers would pass for current ones."""
        if at_once:
            self._expire()
        if (self.past is None or self._problem) and time.monotonic() > self._fresh_until:
            async with self.lock:
                if time.monotonic() > self._fresh_until:
                    await self._catch_up()
        self.require_server()

    def require_server(self) -> None:
        """Spares the calls that queue behind a silent server a timeout each."""
        if self._problem and time.monotonic() <= self._fresh_until:
            raise self._problem.with_traceback(None)

    def note_failure(self, problem: DeskhandError, *, spares_others: bool = True) -> None:
        """With `spares_others`, the next calls fail without asking the server."""
        if problem is self._problem:
            return
        if not self._problem or self._problem.status != problem.status:
            self._warn(f"{str(problem).rstrip('.')}. Until that is over, the folder gives errors.")
        self._problem = error("EUNAVAILABLE", problem.message, problem.status)
        self._fresh_until = time.monotonic() + FRESH_SECONDS if spares_others else 0

    async def _catch_up(self) -> None:
        try:
            updates = await self._updates()
        except DeskhandError as problem:
            self.note_failure(problem)
            return
        if self._problem:
            self._warn("The workspace is back.")
        if (paths := updates.paths if self.past is None else []) is None:
            self.root.forget_listings()
        for update in paths or ():
            self._apply(update, updates.revision)
        self._revision, self._problem, self.has_written = updates.revision, None, False
        self._fresh_until = time.monotonic() + FRESH_SECONDS

    async def _updates(self) -> Updates:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                updates = await self._files.changes(self._revision)
        except TimeoutError:
            raise error("ECONNRESET", f"The server was silent for {_ANSWER_SECONDS} s.") from None
        if updates.workspace_id != self._workspace_id:
            raise error("ENOENT", "Another workspace has taken the name of the mounted one.")
        return updates

    def _apply(self, update: Update, revision: int) -> None:
        if update.path == "/workspace":
            if update.entry:
                self.root.take(update.entry, revision)
            return
        *above, name = checked(update.path.removeprefix("/workspace/")).split("/")
        parent = self.root
        for step in above:
            if not (below := parent.children.get(step)) or below.kind != "directory":
                return
            parent = below
        if parent.is_listed or name in parent.children:
            node = self.place(parent, name, update.entry, revision)
            if node and update.replaced:
                node.forget_listings()

    def place(
        self, parent: Node, name: str, entry: Entry | None, revision: int | None
    ) -> Node | None:
        """Makes a name stand for what the server has there."""
        old = parent.children.get(name)
        if old and old.is_dirty:
            return old
        if not entry:
            parent.children.pop(name, None)
            return None
        same = entry.type, entry.hash or "", entry.target or ""
        if old and (old.kind, old.hash, old.target) == same:
            return old.take(entry, revision)
        return Node(parent, name, entry.type, 0).take(entry, revision).attach(parent, name)

    def replay_from(self, revision: int) -> None:
        """Has later changes sent again, since they were passed over for a node that was dirty."""
        self._revision, self.has_written = min(self._revision, revision), True

    def invalidate(self, node: Node) -> None:
        """Has a directory listed again, after a change in it that failed or may have."""
        node.is_listed = False
        self._expire()

    def _expire(self) -> None:
        if not self._problem:
            self._fresh_until = 0

    async def children(self, directory: Node) -> dict[str, Node]:
        if not directory.is_listed:
            async with self.lock:
                if not directory.is_listed:
                    await self._list(directory)
        return directory.children

    async def _entries(self, path: str, revision: int | None) -> dict[str, Entry]:
        listing = self._files.list(path, revision=revision, limit=_ALL)
        return {entry.name: entry async for entry in listing}

    async def _list(self, directory: Node) -> None:
        """Lists a known revision, from which each file can still be read after it has changed."""
        self.require_server()
        if self.has_written:
            await self._catch_up()
            self.require_server()
        if not directory.is_attached:
            raise stale()
        if self.past is not None:
            entries = await self._entries(directory.path, self.past)
        else:
            entries = {}
            with suppress(Expired, NotFound, NotADirectory):
                entries = await self._entries(directory.path, self._revision)
            try:
                # A mounted source is empty until a request for the head loads it.
                entries = entries or await self._entries(directory.path, None)
            except (FileNotFound, NotADirectory):
                self.invalidate(directory.parent or directory)
                raise stale() from None
        if any("/" in checked(name) for name in entries):
            raise error("EPROTO", f"The server's list of {directory.path!r} makes no sense.")
        for name in entries.keys() | directory.children.keys():
            self.place(directory, name, entries.get(name), self.revision)
        directory.is_listed = True
