"""Reading files, at the head or at any earlier revision."""

import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, Self, TypeVar, cast

from primitives import paths
from workspaces import mounting
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.store import Entry, RevisionTree, Tree, reads, search, text
from workspaces.store.archives.pack import pack
from workspaces.store.globs import Globs
from workspaces.store.nodes import FILE, Node
from workspaces.store.pins import Pins
from workspaces.store.touched import Touched, touched_since
from workspaces.stores import open_store

READ = Action("file.read", (Scope.READ,))
STAT = Action("file.stat", (Scope.READ,))
LIST = Action("file.list", (Scope.READ,))
FIND = Action("file.find", (Scope.READ,))
GREP = Action("file.grep", (Scope.READ,))
CHANGES = Action("file.changes", (Scope.READ,))
EXPORT = Action("archive.export", (Scope.READ,))

SEARCH_SECONDS = 20  # After this a page ends early, and its cursor carries on.
PAGE_BYTES = 8 << 20
SCANNED_BYTES = 64 << 20
MOST_CHANGES = 1000
_BATCH_BYTES = 4 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class Source:
    workspace: Workspace
    path: bytes
    revision: int | None = None

    def opened(self, actor: Actor, action: Action) -> AbstractContextManager[Tree]:
        """Runs a reading operation. A subclass may read some other tree than a revision."""
        return _reading(actor, action, self)


@dataclass
class Page(Generic[T]):
    revision: int
    results: list[T] = field(default_factory=list)
    cursor: bytes | None = None
    positions: list[bytes] = field(default_factory=list)  # Each result has a cursor here.
    guessed: list[bytes] = field(default_factory=list)  # These files had their encoding guessed.


@dataclass(frozen=True)
class Download:
    """A download takes a store from the pool only while it is read."""

    workspace: Workspace
    revision: int
    entry: Entry

    @classmethod
    def of(cls, workspace: Workspace, tree: RevisionTree, entry: Entry) -> Self:
        """Pins the revision, which then cannot expire for as long as the download lives."""
        download, pins = cls(workspace, tree.number, entry), Pins(tree.db.path)
        weakref.finalize(download, pins.close)
        pins.pin(tree.number)
        return download

    def read(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        with open_store(self.workspace, wait_replicated=False) as store:
            yield from store.tree(self.revision).read(self.entry.node, start, end)

    def encoding(
        self, chosen: text.Encoding | None = None, within: int = SCANNED_BYTES
    ) -> text.Encoding | None:
        """Returns None for a binary file. It is UTF-8 if its first `within` bytes are ASCII."""
        with closing(cast(Any, self.read(0, within))) as pieces:
            reader = text.Reader(pieces, chosen)
            for _ in reader:
                if reader.is_settled:
                    break
            return reader.encoding

    def pack(self) -> Iterator[bytes]:
        with open_store(self.workspace, wait_replicated=False) as store:
            yield from pack(store.tree(self.revision), self.entry)


@contextmanager
def _reading(actor: Actor, action: Action, source: Source, **detail: Any) -> Iterator[RevisionTree]:
    with operation(actor, action, source.workspace, source.path) as op:
        if source.revision is None:
            below = action in (FIND, GREP, EXPORT)
            mounting.load_for(actor.name, source.workspace, source.path, below=below)
        with open_store(source.workspace) as store:
            tree = store.tree(source.revision)
            op.detail = {"at_revision": tree.number, **detail}
            may_return = source.revision is not None or action in (LIST, FIND, GREP)
            if may_return and tree.revision.may_be_thinned:
                reads.note(store.db.path, tree.number)
            yield tree


def open_file(actor: Actor, source: Source) -> Download:
    with _reading(actor, READ, source) as tree:
        return Download.of(source.workspace, tree, tree.find_file(source.path))


def read_many(
    actor: Actor, source: Source, names: Sequence[bytes]
) -> tuple[int, dict[bytes, bytes]]:
    """Returns the revision, and the contents of those files in a directory that fit in a reply."""
    found: dict[bytes, bytes] = {}
    recorded: list[str] = []  # The event is written last, and names what was sent.
    with _reading(actor, READ, source, names=recorded) as tree:
        directory, room = tree.find_directory(source.path).node, _BATCH_BYTES
        for name in dict.fromkeys(names):
            node = tree.child(directory.ino, name)
            if node and node.kind == FILE and node.size <= room:
                found[name] = b"".join(tree.read(node))
                room -= node.size
        recorded += map(paths.text, found)
        return tree.number, found


def open_archive(actor: Actor, source: Source) -> Download:
    with _reading(actor, EXPORT, source) as tree:
        return Download.of(source.workspace, tree, tree.find(source.path))


def stat(actor: Actor, source: Source, *, follow: bool = False) -> Entry:
    with _reading(actor, STAT, source) as tree:
        return tree.find(source.path, follow=follow)


def changes(
    actor: Actor, workspace: Workspace, since: int | None
) -> tuple[int, list[Touched] | None]:
    """Returns the newest revision, and the paths written after `since` if they can be listed."""
    with operation(actor, CHANGES, workspace) as op, open_store(workspace) as store:
        tree = store.tree()
        if since == tree.number:
            op.is_recorded = True  # A client asks twice a second, and this reveals nothing.
            return tree.number, []
        op.detail = {"since": since, "at_revision": tree.number}
        if since is None or store.last_purge() > since:
            return tree.number, None
        return tree.number, touched_since(tree, since, MOST_CHANGES)


def list_directory(actor: Actor, source: Source, limit: int, cursor: bytes = b"") -> Page[Entry]:
    with source.opened(actor, LIST) as tree:
        return _listing(tree, tree.find_directory(source.path), limit, cursor)


def _listing(tree: Tree, top: Entry, limit: int, cursor: bytes = b"") -> Page[Entry]:
    found = list(islice(tree.children(top.node.ino, cursor), limit + 1))
    entries = [Entry(paths.join(top.path, name), node) for name, node in found[:limit]]
    names = [name for name, _ in found]
    return Page(tree.number, entries, names[limit] if names[limit:] else None, names[:limit])


@dataclass(frozen=True)
class EntryWithParents:
    revision: int
    entry: Entry
    listings: dict[bytes, Page[Entry]]  # Each directory that leads to it is listed here.


def stat_with_parents(actor: Actor, source: Source, limit: int, depth: int) -> EntryWithParents:
    """Returns an entry and its parents' listings. It does not follow a link at the path's end."""
    with _reading(actor, STAT, source) as tree:
        entry = tree.find(source.path, follow=False)
        above = [b"", *reversed(paths.ancestors(entry.path)), *[entry.path] * entry.node.is_dir]
        listings = {path: _listing(tree, tree.find(path), limit) for path in {*above[:depth]}}
        return EntryWithParents(tree.number, entry, listings)


def find(
    actor: Actor,
    source: Source,
    limit: int,
    cursor: bytes = b"",
    *,
    pattern: Sequence[bytes] = (),
    exclude: Sequence[bytes] = (),
    accept: Callable[[Node], bool] = lambda node: True,
    accept_path: Callable[[bytes], bool] = lambda relative: True,
) -> Page[Entry]:
    with source.opened(actor, FIND) as tree:
        page: Page[Entry] = Page(tree.number)
        for name, entry in _walk(tree, source.path, page, cursor, pattern, exclude):
            if accept(entry.node) and accept_path(name):
                if len(page.results) == limit:
                    page.cursor = name
                    break
                page.results.append(entry)
                page.positions.append(name)
        return page


def grep(
    actor: Actor,
    source: Source,
    limit: int,
    cursor: bytes = b"",
    *,
    query: bytes,
    regex: bool = False,
    ignore_case: bool = False,
    include: Sequence[bytes] = (),
    exclude: Sequence[bytes] = (),
    context: int = 0,
    encoding: text.Encoding | None = None,
) -> Page[tuple[bytes, search.Match]]:
    """A cursor is a relative path, then a NUL and a line number if it points into the file."""
    first_name, _, digits = cursor.partition(b"\0")
    first_line = int(digits) if digits.isdigit() and len(digits) < 20 else 0
    with source.opened(actor, GREP) as tree:
        compiled = search.compile_query(query, regex=regex, ignore_case=ignore_case)
        page: Page[tuple[bytes, search.Match]] = Page(tree.number)
        size = 0
        walked = _walk(tree, source.path, page, first_name, include, exclude)
        above = tree.find(source.path).base_directory
        for entry in search.candidates(tree, (entry for _, entry in walked), compiled, encoding):
            name = paths.relative(entry.path, above)
            skip = first_line if name == first_name else 0
            for match in search.grep_file(
                tree, entry, compiled, context, skip, encoding, page.guessed
            ):
                position = b"%s\0%d" % (name, match.line)
                if len(page.results) == limit or size > PAGE_BYTES:
                    page.cursor = position
                    return page
                page.positions.append(position)
                page.results.append((entry.path, match))
                size += sum(map(len, (match.text, *match.before, *match.after)))
        return page


def _walk(
    tree: Tree,
    path: bytes,
    page: Page[T],
    start: bytes,
    include: Sequence[bytes],
    exclude: Sequence[bytes],
) -> Iterator[tuple[bytes, Entry]]:
    """Yields entries with their relative paths, and sets the page's cursor when time runs out."""
    top = tree.find(path)
    above = top.base_directory
    prefix = paths.raw(paths.absolute(above)).rstrip(b"/") + b"/"
    wanted, unwanted = (
        Globs([b"/" + glob[len(prefix) :] if glob.startswith(prefix) else glob for glob in globs])
        for globs in (include, exclude)
    )

    def is_excluded(below: bytes) -> bool:
        return unwanted.match(paths.relative(below, above))

    deadline = time.monotonic() + SEARCH_SECONDS
    for entry in (
        tree.walk(top, start, is_excluded if unwanted else None) if top.node.is_dir else [top]
    ):
        name = paths.relative(entry.path, above)
        if time.monotonic() > deadline and name != start:
            page.cursor = name
            return
        if not wanted or wanted.match(name):
            yield name, entry
