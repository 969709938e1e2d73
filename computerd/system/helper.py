"""The host's end of `inside.system`. Nothing that it says is trusted."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from computerd.agent_connection import MESSAGE_BYTES, AgentConnection, as_socket
from computerd.inside.system import FILE, LINK
from computerd.system.layers import Entry, Member
from primitives import frames
from primitives.errors import DeskhandError

MOST_ENTRIES = 1_000_000
_SILENT_SECONDS = 60
_RESTORE_SECONDS = 600


class Seen(NamedTuple):
    entry: Entry
    inode: str = ""  # Only a file with several names has it.
    stamp: int = 0  # It changes with a file's contents, and with the owner of a touched directory.


def _seen(path: Any, kind: Any, *fields: Any) -> Seen:
    *numbers, target, inode, stamp = fields
    mode, uid, gid, mtime, size = map(int, numbers)
    entry = Entry(str(path)[:5000], str(kind)[:1], mode, uid, gid, mtime, size, str(target)[:5000])
    return Seen(entry, str(inode)[:50], int(stamp))


class _Exactly:
    """It reads no further than it is asked to, since a message follows the contents."""

    def __init__(self, peer: socket.socket) -> None:
        self._peer = peer

    def read(self, size: int) -> bytes:
        return frames.exactly(self._peer, size)


class Helper:
    def __init__(self, peer: socket.socket) -> None:
        self._peer = peer
        self.short: set[str] = set()  # These files could not be read to their end.

    def _receive(self) -> dict[str, Any]:
        return frames.receive(self._peer, 4 * MESSAGE_BYTES)[0]

    def packages(self) -> tuple[bool, bool]:
        """Says whether dpkg is at work, and whether it has left anything half done."""
        frames.send(self._peer, {"op": "packages"})
        reply = self._receive()
        return bool(reply["is_running"]), bool(reply["is_unfinished"])

    def stashed(self, local_paths: list[str]) -> tuple[dict[str, int], bool]:
        """Returns the kept local paths with their directories' times, and whether more is kept."""
        frames.send(self._peer, {"op": "stashed", "local_paths": local_paths})
        reply = self._receive()
        return {str(path): int(time) for path, time in reply["paths"]}, bool(reply["has_more"])

    def restore(self, places: dict[str, str]) -> None:
        self._peer.settimeout(_RESTORE_SECONDS)
        frames.send(self._peer, {"op": "restore", "places": places})
        self._receive()
        self._peer.settimeout(_SILENT_SECONDS)

    def scan(self, paths: Mapping[str, bool]) -> Iterator[Seen]:
        frames.send(self._peer, {"op": "scan", "paths": paths})
        count, reply = 0, dict[str, Any]()
        while not reply.get("done"):
            reply = self._receive()
            if (count := count + len(reply["rows"]) + 1) > MOST_ENTRIES:
                raise DeskhandError("EDQUOT", f"They are more than {MOST_ENTRIES} files.")
            yield from (_seen(*row) for row in reply["rows"])

    def members(self, wanted: list[Seen]) -> Iterator[Member]:
        entries, first_names = [], dict[str, str]()
        for entry, inode, _ in wanted:
            first = first_names.setdefault(inode, entry.path) if inode else entry.path
            linked = entry._replace(kind=LINK, size=0, target=first)
            entries.append(entry if first == entry.path else linked)
        files = [(entry.path, entry.size) for entry in entries if entry.kind == FILE]
        frames.send(self._peer, {"op": "read", "files": files})
        contents: Any = _Exactly(self._peer)
        for entry in entries:
            yield entry, contents if entry.kind == FILE else None
        self.short = set(map(str, self._receive()["short"]))


@contextmanager
def started(agent: AgentConnection) -> Iterator[Helper]:
    peer = agent.ask_for({"op": "system"}, lambda message: as_socket(message, socket.AF_UNIX))
    if peer is None:
        raise DeskhandError("EAGAIN", "The container is out of processes or memory.")
    with peer:
        peer.settimeout(_SILENT_SECONDS)
        try:
            yield Helper(peer)
        except (ConnectionError, TimeoutError, LookupError, TypeError, ValueError) as error:
            raise DeskhandError("EIO", "The container could not read or write them.") from error
        except OSError as error:
            raise DeskhandError("EIO", f"The server's disk failed: {error.strerror}.") from error
