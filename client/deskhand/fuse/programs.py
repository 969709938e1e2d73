"""Which version of each file each local program has seen.

An editor closes a file once it has read it, so a save's base cannot be kept with the open file. Nor
can it be kept with the path alone, because a `grep` that reads the newer version would move it.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from deskhand.fuse.tree import Node

ABSENT = ""  # This is the version of a file that does not exist.

_SAVE_SECONDS = 60  # Any later, a new file at the old name is no save of the renamed one.
_REPLACE_SECONDS = 2  # Any later, a new file at the name does not replace the removed one.
_SHELLS = frozenset("ash bash busybox csh dash fish ksh mksh nu tcsh zsh".split())


@dataclass(eq=False)
class Program:
    pid: int = 0
    handle: int | None = None  # Its folder in /proc, which empties even if the pid is used again.
    seen: dict[str, str] = field(default_factory=dict)  # It has a hash for each path.
    # It had not seen these files when they were renamed from these paths, at these times.
    moved_away: dict[str, tuple[Node, float]] = field(default_factory=dict)
    # It removed these versions, which nobody here had seen, at these times. Each has its base.
    removed_unseen: dict[str, tuple[Node, str, float]] = field(default_factory=dict)

    def has_lost(self, path: str) -> bool:
        """Says, once, that it last saw a file at this path, which is free now."""
        if was_there := bool(self.seen.get(path)):
            self.seen[path] = ABSENT
        return was_there

    @property
    def is_alive(self) -> bool:
        return self.handle is not None and os.access("status", os.F_OK, dir_fd=self.handle)

    @property
    def is_shell(self) -> bool:
        with suppress(OSError):
            return os.path.basename(os.readlink(f"/proc/{self.pid}/exe")) in _SHELLS
        return False

    def is_writing(self, path: bytes) -> bool:
        """Says whether it has a descriptor to write to this local path."""
        with suppress(OSError):
            for link in os.scandir(b"/proc/%d/fd" % self.pid):
                with suppress(OSError):
                    if os.readlink(link) == path and os.lstat(link).st_mode & 0o200:
                        return True
        return False


class Programs:
    def __init__(self) -> None:
        self._running: dict[int, Program] = {}
        self._anyone = Program()  # It has what any program saw last.

    def of(self, thread: int) -> Program:
        """A process that cannot be seen from here gets a record that lasts for one call."""
        if (known := self._running.get(thread)) and known.is_alive:
            return known
        try:
            status = Path(f"/proc/{thread}/status").read_bytes()
            pid = int(re.findall(rb"^Tgid:\s*(\d+)", status, re.MULTILINE)[0])
            if not ((known := self._running.get(pid)) and known.is_alive):
                self._forget_ended()
                known = self._running[pid] = Program(pid, os.open(f"/proc/{pid}", os.O_PATH))
        except OSError:
            return Program()
        return known

    def _forget_ended(self) -> None:
        for program in [one for one in self._running.values() if not one.is_alive]:
            os.close(self._running.pop(program.pid).handle or -1)
            program.handle = None

    def _all(self) -> Iterator[Program]:
        yield from (self._anyone, *self._running.values())

    def base(self, path: str, shown: str, *programs: Program | None) -> str:
        """Returns the version that a save by these programs was made from."""
        for program in programs:
            if program and path in program.seen:
                return program.seen[path]
        # Git writes files such as COMMIT_EDITMSG without reading them, and means to.
        return shown if ".git" in path.split("/") else self._anyone.seen.get(path, shown)

    def saw(self, program: Program | None, path: str, version: str) -> None:
        self._anyone.seen[path] = version
        if program:
            program.seen[path] = version

    def replaced(self, path: str, old: str, new: str) -> None:
        """Local programs overwrite each other as on any disk. One that was behind stays behind."""
        for program in self._all():
            if program.seen.get(path) == old:
                program.seen[path] = new

    def removed(self, path: str, old: str) -> None:
        self.replaced(path, old, ABSENT)
        self._anyone.seen.pop(path, None)

    def unlinked(self, program: Program, node: Node) -> None:
        if (base := self.base(path := node.path, node.hash, program)) not in (node.hash, ABSENT):
            program.removed_unseen[path] = node, base, time.monotonic()
        self.removed(path, node.hash)

    def replaces_unseen(self, program: Program, path: str) -> Node | None:
        """Returns the version that it has just removed unseen, as `mv` and `tar` do before they
        write. From then on the program counts as being behind."""
        node, base, removed_at = program.removed_unseen.pop(path, (None, ABSENT, 0.0))
        if not node or time.monotonic() > removed_at + _REPLACE_SECONDS:
            return None
        self.saw(program, path, base)
        return node

    def moved_directory(self, source: str, destination: str) -> None:
        for program in self._all():
            for path in [path for path in program.seen if path.startswith(f"{source}/")]:
                program.seen[destination + path[len(source) :]] = program.seen.pop(path)

    def moved_file(self, source: str, node: Node, old: str) -> None:
        """Notes that the node has taken the place of the version `old`."""
        destination = node.path
        for program in self._all():
            is_back = node in program.moved_away.pop(destination, ())
            seen = program.seen.get(source)
            if seen and seen != node.hash:
                program.seen[destination] = seen
                if not is_back:
                    program.moved_away[source] = node, time.monotonic()
            elif seen or program.seen.get(destination) == old:
                program.seen[destination] = node.hash
        self.removed(source, node.hash)

    def displaced(self, path: str, *programs: Program | None) -> Node | None:
        """Returns a version that was renamed away unseen, as some editors do before they save."""
        viewer = next((one for one in programs if one and one.seen.get(path)), self._anyone)
        node, moved_at = viewer.moved_away.get(path, (None, 0.0))
        is_unseen = node and node.is_attached and viewer.seen.get(node.path) != node.hash
        return node if is_unseen and time.monotonic() < moved_at + _SAVE_SECONDS else None

    def put_back(self, path: str) -> None:
        for program in self._all():
            if moved := program.moved_away.pop(path, None):
                program.seen[path] = program.seen.get(moved[0].path, ABSENT)
