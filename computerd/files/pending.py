"""Changes that a scan has seen and no revision holds yet, each with who may have made it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from primitives import paths
from workspaces.store import Tree
from workspaces.store.diff import Change
from workspaces.store.nodes import FILE, Content, Node, identical

# A writer is the name of an execution, `JOBS`, or what `background_writer` gives.
Writers = frozenset[str]
JOBS = ":jobs"  # No execution has this name.
NOBODY: Writers = frozenset()


def background_writer(execution: str) -> str:
    """Stands for a background execution or a terminal, whose work is committed as jobs' is."""
    return f"{JOBS} {execution}"


def in_background(writers: Writers) -> Writers:
    return frozenset(writer for writer in writers if writer.startswith(JOBS))


def executions_of(writers: Writers) -> list[str]:
    """Names the background executions and terminals among the writers."""
    return [writer.partition(" ")[2] for writer in in_background(writers) - {JOBS}]


class _Entry(NamedTuple):
    change: Change
    writers: Writers  # A directory's time has none, and goes with any revision.
    scan: int


def is_unread(node: Node | None) -> bool:
    return node is not None and node.kind == FILE and not node.data


class Pending:
    def __init__(self) -> None:
        self.superseded: set[bytes] = set()  # These staged hashes may now have no use.
        self._entries: dict[bytes, _Entry] = {}
        self._scans = 0

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, found: Collection[tuple[Change, Writers]], backdated: Collection[bytes]) -> None:
        """A directory's time is somebody's work only if it was set on purpose. Otherwise every `git
        status` would make a revision."""
        self._scans += 1
        removed = self._removed_work(found)
        for change, writers in found:
            if change.new and removed:
                writers = writers.union(*(owners for by, owners in removed.items() if by & writers))
            if earlier := self._entries.pop(change.path, None):
                if earlier.change.new and earlier.change.new.kind == FILE:
                    self.superseded.add(earlier.change.new.data)
                is_noise = change.is_directory_time and change.path not in backdated
                writers = earlier.writers if is_noise else earlier.writers | writers
                change = change._replace(old=earlier.change.old)
                if identical(change.old, change.new):
                    continue
            if change.is_directory_time and change.path not in backdated:
                writers = NOBODY
            self._entries[change.path] = _Entry(change, writers, self._scans)

    def _removed_work(self, found: Iterable[tuple[Change, Writers]]) -> dict[Writers, Writers]:
        """Finds who has removed whose uncommitted work. That may have been a move, so the work
        may be in any file that they wrote with it."""
        removed: dict[Writers, Writers] = {}
        for change, writers in found if self._entries else ():
            if not change.new and (owners := self.writers_of(change.path) - writers):
                removed[writers] = removed.get(writers, NOBODY) | owners
        return removed

    def move(self, source: bytes, destination: bytes) -> None:
        """The work in a directory goes with it when a push renames it."""
        for path in [path for path in self._entries if paths.is_within(path, source)]:
            entry = self._entries.pop(path)
            moved = paths.join(destination, paths.relative(path, source))
            self._entries[moved] = entry._replace(change=entry.change._replace(path=moved))

    def remove(self, removed_paths: Iterable[bytes]) -> None:
        for path in removed_paths:
            self._entries.pop(path, None)

    def writers_of(self, path: bytes) -> Writers:
        entry = self._entries.get(path)
        return entry.writers if entry else NOBODY

    def work(self) -> Iterator[tuple[Change, Writers]]:
        return ((entry.change, entry.writers) for entry in self._entries.values() if entry.writers)

    def writers(self) -> Writers:
        return NOBODY.union(*{entry.writers for entry in self._entries.values()})

    def contents(self) -> list[Content]:
        nodes = (change.new for change, _ in self.work())
        return [node.content for node in nodes if node and node.kind == FILE and node.data]

    def groups(self, holders: Mapping[bytes, Writers]) -> list[Writers]:
        """Writers that share a file must share a revision. Apart, one could get a database and
        the other its journal. `holders` have a path open for writing."""
        ties = {entry.writers for entry in self._entries.values()}
        ties |= {own | holders[path] for path in holders if (own := self.writers_of(path))}
        for change, writers in self.work() if len(ties - {NOBODY}) > 1 else ():
            # A directory cannot come or go without what is in it.
            above = self._entries.get(paths.split(change.path)[0])
            if above and not above.change.keeps_directory:
                ties.add(writers | above.writers)
        groups: list[Writers] = []
        for tie in ties - {NOBODY}:
            joined = tie.union(*(group for group in groups if group & tie))
            groups = [group for group in groups if not group & tie] + [joined]
        return groups

    def changes(self, tree: Tree, group: Writers | None = None) -> list[Change]:
        """Lists them in diff order, with the directories' times. `tree` is the last scan's."""
        found = []
        for change, writers, scan in self._entries.values():
            if group is None or not writers or writers & group:
                # A later scan may have found it under another inode, or with more links.
                now = change if scan == self._scans else change._replace(new=tree.get(change.path))
                if writers or now.is_directory_time:
                    found.append(now)
        return sorted(found, key=lambda change: paths.parts(change.path))
