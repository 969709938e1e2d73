"""What earlier scans have learned of a volume, and where the next one has to look."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from computerd.files.volume import Volume
from computerd.files.watch import LEAST_PATIENCE
from primitives import paths
from workspaces.store.nodes import Node

_SLACK = 10_000


class Known(NamedTuple):
    """A file that need not be read again. No command can set a ctime back, so a rewrite that
    keeps size and mtime still shows."""

    signature: tuple[int, int, int]
    node: Node
    # Who could write when it was read. A write through a mapping changes no time, so the file
    # is read again once one of them has ended.
    writers: frozenset[str]


@dataclass(slots=True)
class Doubt:
    """A path to look at, and those below it."""

    is_whole: bool = False  # It may be another directory altogether.
    below: dict[bytes, "Doubt"] = field(default_factory=dict)

    def add(self, path: bytes, *, is_whole: bool = False) -> None:
        doubt = self
        for name in paths.parts(path):
            doubt = doubt.below.get(name) or doubt.below.setdefault(name, Doubt())
        doubt.is_whole |= is_whole

    def covers(self, path: bytes) -> bool:
        doubt: Doubt | None = self
        for name in paths.parts(path):
            if doubt is None or doubt.is_whole:
                break
            doubt = doubt.below.get(name)
        return doubt is not None


class Survey:
    """All are by the disk's inode numbers."""

    def __init__(self, volume: Volume) -> None:
        self.known: dict[int, Known] = {}
        self._volume = volume
        self._doubt: Doubt | None = Doubt(is_whole=True)
        self._places: dict[int, Collection[bytes]] = {}
        self._read_beside: defaultdict[frozenset[str], set[int]] = defaultdict(set)
        self._credit = 0  # Names that are gone pile up, until a whole scan is worth its time.

    def doubts(self) -> Doubt | None:
        """They add up until a scan is adopted."""
        watch = self._volume.watch
        if (events := watch and watch.events()) is None:
            self.doubt(b"", is_whole=True)
        for ino, name in events or ():
            if ino in self.known and self.known[ino].writers:  # A mapping may have been closed.
                del self.known[ino]
            for path in self.places(ino):
                self.doubt(paths.join(path, name), is_whole=bool(name))
        return self._doubt

    def doubt(self, path: bytes, *, is_whole: bool = False) -> None:
        self._doubt = self._doubt or Doubt()
        self._doubt.add(path, is_whole=is_whole)

    def places(self, ino: int) -> Collection[bytes]:
        """Where it was last seen."""
        return self._places.get(ino, ())

    def forget(self, ino: int) -> None:
        self.known.pop(ino, None)
        for path in self.places(ino):
            self.doubt(path)

    def forget_contents(self, hashes: Collection[bytes]) -> None:
        """A file with these must be read again, even if it turns up under another name."""
        for ino in [i for i, k in self.known.items() if k.node.data in hashes] if hashes else ():
            self.forget(ino)

    def distrust(self, writers: frozenset[str]) -> None:
        """Files that were read while anyone but `writers` was running will be read again."""
        for earlier in [earlier for earlier in self._read_beside if not earlier <= writers]:
            for ino in self._read_beside.pop(earlier):
                self.forget(ino)

    def learn(
        self, known: dict[int, Known], places: dict[int, Collection[bytes]], is_whole: bool
    ) -> None:
        """Takes in the latest scan. Its files' contents must be staged by now."""
        if is_whole:
            self.known = known
            self._read_beside.clear()
        else:
            self.known.update(known)
        for ino, one in known.items():
            if one.writers:
                self._read_beside[one.writers].add(ino)
        self._doubt = None
        if (watch := self._volume.watch) is None:
            return
        if is_whole:
            self._places, self._credit = places, len(places) + _SLACK
        else:
            self._places.update(places)
            self._credit -= len(places)
        # Listening slows a command down. Past this, a whole scan costs about as much as its work.
        watch.patience = max(len(self._places) // 2, LEAST_PATIENCE)
        if self._credit < 0:
            self.doubt(b"", is_whole=True)
